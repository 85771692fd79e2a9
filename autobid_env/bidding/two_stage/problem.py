"""`AutoBid-TwoStage-v0` and `AutoBid-TwoStage-Frozen-v0`."""

import uuid
from typing import Any

from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.base.registry import EnvRegistration, make_policy
from autobid_env.base.runner import Runner
from autobid_env.base.simulator import Simulator
from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.bidding.policies import POLICIES
from autobid_env.bidding.two_stage.config import (
    DEFAULT_IMPRESSIONS,
    DEFAULT_SEATS,
    FrozenConfig,
    TwoStageConfig,
)
from autobid_env.bidding.two_stage.simulator import FrozenSimulator, TwoStageSimulator


class TwoStageProblem(TwoStageConfig, MarketProblem):
    def build(self, num_envs: int, thread_count: int) -> Simulator:
        return TwoStageSimulator(self, num_envs, thread_count)


class BehaviorMarketProblem(TwoStageProblem):
    """The live market that generates a frozen replay's log."""

    def build(self, num_envs: int, thread_count: int) -> Simulator:
        chunk_count = -(-self.max_tick_impressions // CHUNK_SIZE)
        return TwoStageSimulator(self, num_envs, thread_count, chunk_count)


class FrozenProblem(FrozenConfig, MarketProblem):
    def build(self, num_envs: int, thread_count: int) -> Simulator:
        try:
            logger = make_policy(self.logger)
        except ValueError as error:
            raise ValueError(f"bad setting logger: {error}") from error
        runner = Runner(self.make_behavior_market(), num_envs, [logger], self.seats, thread_count)
        return FrozenSimulator(self, num_envs, thread_count, runner)

    def make_behavior_market(self) -> BehaviorMarketProblem:
        """The logger has the player's campaign, but the default observation and no noise."""
        settings = {name: getattr(self.for_rivals(), name) for name in TwoStageConfig.model_fields}
        return BehaviorMarketProblem(**settings | {"noise": 0.0, "forecast": self.forecast})

    def bytes_per_row(self) -> int:
        log_bytes = (self.max_tick_impressions + CHUNK_SIZE) * self.seats * 4
        return 2 * super().bytes_per_row() + log_bytes

    @property
    def episode_settings(self) -> tuple[str, ...]:
        return ()

    @property
    def protocol_name(self) -> str:
        return "frozen"

    @property
    def notes(self) -> tuple[str, ...]:
        return ("Rivals do not react, and a seat bids only where its logger was shortlisted.",)

    def fingerprint(self) -> Any:
        """Only a heuristic's name determines its behavior, so other loggers get a unique value."""
        is_heuristic = isinstance(self.logger, str) and self.logger.partition(":")[0] in POLICIES
        return [super().fingerprint(), is_heuristic or uuid.uuid4().hex]


_SIZES = {"seats": DEFAULT_SEATS, "ticks": 96, "impressions": DEFAULT_IMPRESSIONS}
PRESETS = {
    "AutoBid-TwoStage-v0": EnvRegistration(
        "Noisy pre-ranking selects the seats that enter each auction.", TwoStageProblem, _SIZES
    ),
    "AutoBid-TwoStage-Frozen-v0": EnvRegistration(
        "That market's last-stage log, replayed with rivals frozen.", FrozenProblem, _SIZES
    ),
}
