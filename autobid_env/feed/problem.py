"""AutoBid-Feed-v0 as a `Problem`, and its preset."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import model_validator

from autobid_env.base.features import Feature
from autobid_env.base.metrics import Metric, MetricTarget, Panel
from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import EnvRegistration
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.simulator import Simulator
from autobid_env.base.types import Columns
from autobid_env.feed.config import SHARE_TOLERANCE, FeedConfig
from autobid_env.feed.metrics import METRICS, PANELS
from autobid_env.feed.observations import ObservationLayout, make_features
from autobid_env.feed.oracle import compute_upper_bound
from autobid_env.feed.patterns import make_patterns, make_slot_weights
from autobid_env.feed.rendering import render_screens
from autobid_env.feed.simulator import FeedSimulator
from autobid_env.feed.state import ITEM
from autobid_env.utils.types import Array


class FeedProblem(FeedConfig, Problem):
    """The platform chooses which slots of each screen show ads, at a target ad share."""

    objective = "expected_reward"
    market_metrics = {"ad_revenue": METRICS["ad_revenue"]}  # noqa: RUF012
    default_episodes = 20_000
    words = "visit", "screen"

    @model_validator(mode="after")
    def _validate_single_seat(self) -> Self:
        if self.seats != 1 or self.rivals is not None:
            raise ValueError(
                "a feed takes no seats or rivals: it needs seats=1 and rivals=None, "
                f"not seats={self.seats} and rivals={self.rivals!r}"
            )
        return self

    @property
    def layout(self) -> ObservationLayout:
        return ObservationLayout.from_config(self)

    @property
    def patterns(self) -> Array:
        """The bits of each action, with 1 for an ad, shape (2 ** slots, slots)."""
        return make_patterns(self.slots)

    @property
    def slot_weights(self) -> Array:
        """The weight of each slot in the ad share, shape (slots,)."""
        return make_slot_weights(self.position_weights, self.slots)

    @property
    def observations(self) -> Mapping[str, tuple[Feature, ...]]:
        return {"default": make_features(self.layout)}

    @property
    def choices(self) -> int:
        return 1 << self.slots

    @property
    def steps(self) -> int:
        return self.screens

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return METRICS

    @property
    def limit(self) -> MetricTarget:
        return MetricTarget("pae", self.target_share, SHARE_TOLERANCE)

    @property
    def panels(self) -> tuple[Panel, ...]:
        return PANELS

    @property
    def reward_kind(self) -> str:
        return "reward"

    @property
    def notes(self) -> tuple[str, ...]:
        return ("The users are synthetic.",)

    @property
    def episodes_per_job(self) -> int:
        return 2000

    def build(self, num_envs: int, threads: int) -> Simulator:
        return FeedSimulator(self, num_envs, threads)

    def bytes_per_row(self) -> int:
        return 2 * self.slots * self.screens * ITEM.itemsize + 16 * len(self.features()) + 1000

    def oracle(self, seeds: Array, seats: Array, others: SeatAssignment | None = None) -> Array:
        return compute_upper_bound(self, seeds)

    def check_policy(self, policy: Policy) -> None:
        if policy.action_scale is not None:
            raise ValueError(
                f"{policy.name} is a bidder (action_scale={policy.action_scale!r}), "
                "but the actions of a feed are slot patterns"
            )

    def render(self, history: Sequence[Columns]) -> Array:
        return render_screens(history, self.patterns, self.screens)


PRESETS = {
    "AutoBid-Feed-v0": EnvRegistration(
        "Which slots of a feed show ads, at a target share.", FeedProblem, {}
    )
}
