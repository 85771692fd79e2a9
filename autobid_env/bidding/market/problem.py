"""`AutoBid-v0`, `AutoBid-Dense-v0` and `AutoBid-Randomized-v0`."""

import math
from typing import Any, Self

from pydantic import PrivateAttr, model_validator

from autobid_env.auction.buffers import get_ranked_slot_count
from autobid_env.base.policy import Policy
from autobid_env.base.registry import EnvRegistration
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.simulator import Simulator
from autobid_env.bidding.impression_policy import ImpressionPolicyAdapter
from autobid_env.bidding.market.config import MarketConfig, parse_episode_setting
from autobid_env.bidding.market.oracle import compute_oracle_scores
from autobid_env.bidding.market.params import (
    make_daily_profile,
    make_day_fractions,
)
from autobid_env.bidding.market.preset import add_preset_distributions
from autobid_env.bidding.market.randomization import EPISODE_SETTINGS, IMPRESSION_SETTINGS
from autobid_env.bidding.market.simulator import MarketSimulator
from autobid_env.bidding.market.traffic import (
    MAX_RANDOM_PEAK_RATIO,
    MIN_VOLUME_FACTOR,
    VOLUME_FACTOR_RANGE,
)
from autobid_env.bidding.policies import DEFAULT_RIVALS
from autobid_env.bidding.problem import CampaignProblem
from autobid_env.utils.imports import import_optional
from autobid_env.utils.types import Array

MAX_CUDA_BIDDERS, MAX_CUDA_SLOTS = 256, 32
"""A CUDA thread block has a thread for each bidder, and shared memory for each slot."""
CUDA_EPISODES_PER_JOB = 4096


class MarketProblem(MarketConfig, CampaignProblem):
    _device: str = PrivateAttr("cpu")

    def build(self, num_envs: int, thread_count: int) -> Simulator:
        if self._device == "cpu":
            return MarketSimulator(self, num_envs, thread_count)
        from autobid_env.bidding.market.cuda.simulator import CudaMarketSimulator

        return CudaMarketSimulator(self, num_envs, self._device)

    def to_device(self, device: str) -> Self:
        if device == "cpu" or type(self).build is not MarketProblem.build:
            return super().to_device(device)
        slot_count = get_ranked_slot_count(self.slots, self.bidder_count)
        if self.bidder_count > MAX_CUDA_BIDDERS or slot_count > MAX_CUDA_SLOTS:
            raise ValueError(
                f"device={device!r} supports seats + outside_bids up to {MAX_CUDA_BIDDERS} and "
                f"slots up to {MAX_CUDA_SLOTS}, not {self.bidder_count} and {self.slots}"
            )
        import_optional("autobid_env.utils.device_arrays", extra="cuda").resolve_device(device)
        config = self.model_copy()
        config._device = device
        return config

    @property
    def episodes_per_job(self) -> int:
        return super().episodes_per_job if self._device == "cpu" else CUDA_EPISODES_PER_JOB

    def fingerprint(self) -> Any:
        """A GPU rounds differently, so its results are cached separately."""
        return super().fingerprint() + ["cuda"] * (self._device != "cpu")

    @property
    def max_tick_impressions(self) -> int:
        """An upper bound on the impressions that any one tick simulates."""
        if self.traffic_profile == "random":
            peak_fraction = MAX_RANDOM_PEAK_RATIO / self.ticks
        else:
            peak_fraction = make_daily_profile(self).max()
        peak_fraction *= (MIN_VOLUME_FACTOR + VOLUME_FACTOR_RANGE) / MIN_VOLUME_FACTOR
        day_total = (
            max(self.get_possible_values("impressions"))
            * self.days
            * make_day_fractions(self).max()
        )
        peak_count = (min(peak_fraction, 1) * day_total + 2) * self.max_shock_factor
        return math.ceil(peak_count * self.sample) + 2

    @property
    def stopping_budget(self) -> float:
        return self.min_budget

    @property
    def value_bias(self) -> float:
        return self.bias

    @property
    def pricing_rules(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.get_possible_values("pricing")))

    def check_policy(self, policy: Policy) -> None:
        super().check_policy(policy)
        if isinstance(policy, ImpressionPolicyAdapter) and self._device != "cpu":
            raise ValueError(f"{policy.name} bids on each impression, so it needs device='cpu'")
        if isinstance(policy, ImpressionPolicyAdapter) and self.sample < 1:
            raise ValueError(f"{policy.name} bids on each impression, so it needs sample=1")
        if isinstance(policy, ImpressionPolicyAdapter) and self.delay:
            raise ValueError(
                f"{policy.name} observes each impression's outcome immediately, so it takes no "
                f"delay, but delay={self.delay!r}"
            )
        if isinstance(policy, ImpressionPolicyAdapter):
            reason = f"does not apply to {policy.name}, which sees each impression before it bids"
            self.require_defaults(("forecast",), reason)

    def for_rivals(self) -> Self:
        randomize = {name: d for name, d in (self.randomize or {}).items() if name != "forecast"}
        update = {"forecast": "exact", "randomize": randomize or None}
        return super().for_rivals().model_copy(update=update)

    @property
    def episode_settings(self) -> tuple[str, ...]:
        return EPISODE_SETTINGS

    def parse_episode_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        settings = {name: parse_episode_setting(name, value) for name, value in settings.items()}
        distributions = self.randomize or {}
        for name in settings:
            if name in IMPRESSION_SETTINGS and name not in distributions:
                raise ValueError(f"the reset option {name} needs an entry in randomize")
        if settings.get("outside_bids", 0) > (max_count := self.bidder_count - self.seats):
            raise ValueError(f"outside_bids must be at most {max_count}, its maximum in randomize")
        fixed_values = {name: (value,) for name, value in settings.items()}
        self.model_copy(update={"randomize": distributions | fixed_values}).check_limits()
        all_values = {n: (*self.get_possible_values(n), value) for n, value in settings.items()}
        self.model_copy(update={"randomize": distributions | all_values}).check_dependent_settings()
        return settings

    def bytes_per_row(self) -> int:
        delay_bytes = bool(self.delay) * self.seats * self.steps * 8
        return super().bytes_per_row() + delay_bytes

    def default_rivals(self) -> tuple[str, ...]:
        return DEFAULT_RIVALS

    def oracle(self, seeds: Array, seats: Array, others: SeatAssignment | None = None) -> Array:
        # The search on sampled days edits the host's state, and a GPU has no need of it.
        return compute_oracle_scores(self, seeds, seats, others, self._device == "cpu")


class RandomizedProblem(MarketProblem):
    @model_validator(mode="before")
    @classmethod
    def _add_distributions(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return add_preset_distributions(settings)


PRESETS = {
    "AutoBid-v0": EnvRegistration(
        "AuctionNet's market, with sparse conversions.", MarketProblem, {}
    ),
    "AutoBid-Dense-v0": EnvRegistration(
        "Ten times the conversions, at a tenth of the CPA.", MarketProblem, {"density": 10}
    ),
    "AutoBid-Randomized-v0": EnvRegistration(
        "Each episode samples its values, prices, rivals, size and campaign.",
        RandomizedProblem,
        {"traffic_profile": "random"},
    ),
}
