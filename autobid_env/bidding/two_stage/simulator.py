"""The simulators of the live two-stage market and of its frozen replay."""

from typing import cast

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, UNLIMITED_BUDGET, make_auction_buffers
from autobid_env.base.policy import Policy
from autobid_env.base.runner import Runner
from autobid_env.base.seats import NO_SEAT
from autobid_env.bidding.market.simulator import MarketSimulator
from autobid_env.bidding.two_stage import kernels
from autobid_env.bidding.two_stage.config import (
    BUDGET_RANGE,
    DEFAULT_IMPRESSIONS,
    DEFAULT_SEATS,
    TwoStageConfig,
)
from autobid_env.bidding.two_stage.state import PreRankingState
from autobid_env.utils.rng import get_lognormal_table
from autobid_env.utils.types import Array


class TwoStageSimulator(MarketSimulator):
    base_impressions_per_seat = DEFAULT_IMPRESSIONS / DEFAULT_SEATS

    def __init__(
        self, config: TwoStageConfig, num_envs: int, thread_count: int, logged_chunk_count: int = 0
    ) -> None:
        """Log each tick's bids if `logged_chunk_count`, a tick's maximum chunk count, is not 0."""
        self._config = config
        shape = num_envs, logged_chunk_count, config.seats, CHUNK_SIZE
        self._logged_bids = np.zeros(shape, np.float32)
        super().__init__(config, num_envs, thread_count, self.make_pre_ranking_state)

    def make_pre_ranking_state(self) -> PreRankingState:
        config = self._config
        # Ranking for n slots also finds the highest losing bid, which is the shortlist's last.
        slot_count = min(config.shortlist, config.seats) - 1
        buffers = make_auction_buffers(config.seats, np.ones(slot_count))
        return PreRankingState(
            context=buffers.context,
            pre_ranking_bids=buffers.bidders,
            ranked_slots=buffers.ranked_slots,
            noise_table=get_lognormal_table(CHUNK_SIZE, config.rough_error),
            logged_bids=self._logged_bids,
            player_mask=np.zeros((0, 0), bool),
        )

    def get_base_budgets(self, table_budgets: Array) -> Array:
        return np.interp(
            table_budgets, (table_budgets.min(), table_budgets.max()), BUDGET_RANGE
        ).round()

    def step_envs(self, bid_buffer: Array) -> None:
        self.executor.run(kernels.step_envs, bid_buffer)


class FrozenSimulator(TwoStageSimulator):
    """Each step runs the live market under the behavior policy, and then replays its bids."""

    def __init__(
        self, config: TwoStageConfig, num_envs: int, thread_count: int, live_runner: Runner
    ) -> None:
        self._live_runner = live_runner
        self._player_mask = np.zeros((num_envs, config.seats), bool)
        super().__init__(config, num_envs, thread_count)
        rival_templates = self.seat_templates[0]
        rival_templates["stats"]["budget"] = UNLIMITED_BUDGET  # logged bids are already capped
        rival_templates["has_default_budget"] = False

    def make_pre_ranking_state(self) -> PreRankingState:
        live_simulator = cast(TwoStageSimulator, self._live_runner.simulator)
        return live_simulator.make_pre_ranking_state()._replace(player_mask=self._player_mask)

    def reset(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        self._player_mask[env_indices] = player_mask
        seats = np.where(player_mask, np.arange(player_mask.shape[1]), NO_SEAT)
        self._live_runner.reset(env_indices, seeds, seats[:, None])
        super().reset(env_indices, seeds, player_mask)

    def adopt(self, policy: Policy, seat_indices: Array, seeds: Array) -> bool:
        """Return True for rivals too. They act in the live market, so the runner skips them."""
        is_rival = not self._player_mask.take(seat_indices).any()
        return is_rival or super().adopt(policy, seat_indices, seeds)

    def step(self) -> None:
        self._live_runner.step()
        super().step()
