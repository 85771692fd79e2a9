"""`AutoBid-Platforms-v0` as a `Problem`, and its preset."""

from collections.abc import Mapping
from operator import itemgetter

from autobid_env.base.features import Feature
from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import EnvRegistration
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.bidding.heuristics import RANDOM
from autobid_env.bidding.impression_policy import ImpressionPolicyAdapter
from autobid_env.bidding.metrics import MARKET_METRICS
from autobid_env.channels.heuristics import get_heuristic_id
from autobid_env.channels.metrics import make_channel_panels, make_metrics
from autobid_env.channels.platforms.config import PlatformsConfig
from autobid_env.channels.platforms.observations import LAYOUT
from autobid_env.channels.platforms.oracle import compute_oracle_scores
from autobid_env.channels.platforms.simulator import PlatformsSimulator
from autobid_env.channels.platforms.state import PLATFORM_STATE
from autobid_env.utils.types import Array


def _compute_expected_worth(readings: Columns) -> Array:
    return readings["expected_conversions"] * readings["worth"]


_CAMPAIGN_PANELS = (
    Panel(Metric("Spend", itemgetter("cost")), Metric("budget", itemgetter("budget"))),
    Panel(
        Metric("Expected ROI", _compute_expected_worth, itemgetter("cost")),
        Metric("floor", itemgetter("roi")),
    ),
)


class PlatformsProblem(PlatformsConfig, Problem):
    """An advertiser sets each platform's daily budget or ROI target, under a total budget."""

    objective = "expected_score"
    market_metrics = MARKET_METRICS
    words = "campaign", "day"

    @property
    def action_size(self) -> int:
        return len(self.platforms) * (2 if self.action == "both" else 1)

    @property
    def steps(self) -> int:
        return self.days

    @property
    def observations(self) -> Mapping[str, tuple[Feature, ...]]:
        return {"default": LAYOUT.make_features(self.names)}

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return make_metrics(self.names, "platform")

    @property
    def panels(self) -> tuple[Panel, ...]:
        return _CAMPAIGN_PANELS + make_channel_panels(self.names)

    @property
    def reward_kind(self) -> str:
        return "expected-score"

    @property
    def episodes_per_job(self) -> int:
        return 240

    def build(self, num_envs: int, thread_count: int) -> PlatformsSimulator:
        return PlatformsSimulator(self, num_envs, thread_count)

    def bytes_per_row(self) -> int:
        return len(self.platforms) * (PLATFORM_STATE.itemsize + 200) + 500

    def oracle(self, seeds: Array, seats: Array, others: SeatAssignment | None = None) -> Array:
        return compute_oracle_scores(self, seeds)

    def check_policy(self, policy: Policy) -> None:
        is_bidder = policy.action_scale is not None or isinstance(policy, ImpressionPolicyAdapter)
        if is_bidder and get_heuristic_id(policy) != RANDOM:
            raise ValueError(
                f"{policy.name} is a bidder, but platforms take budgets or ROI targets "
                f"(action={self.action!r}). Try 'even-split'"
            )


PRESETS = {
    "AutoBid-Platforms-v0": EnvRegistration(
        "Daily budgets across platforms that bid for you.", PlatformsProblem, {}
    )
}
