"""`AutoBid-Channels-v0` as a `Problem`, and its preset."""

from collections.abc import Mapping
from operator import itemgetter

from autobid_env.base.features import Feature
from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.policy import Policy
from autobid_env.base.registry import EnvRegistration
from autobid_env.base.seats import SeatAssignment
from autobid_env.bidding.heuristics import CONSTANT, NO_HEURISTIC, RANDOM
from autobid_env.bidding.impression_policy import ImpressionPolicyAdapter
from autobid_env.bidding.problem import CampaignProblem
from autobid_env.channels.campaign.config import ChannelsConfig
from autobid_env.channels.campaign.observations import LAYOUT
from autobid_env.channels.campaign.oracle import compute_oracle_scores
from autobid_env.channels.campaign.policies import DEFAULT_RIVAL
from autobid_env.channels.campaign.simulator import ChannelsSimulator
from autobid_env.channels.campaign.state import HISTORY_DAYS, SEAT_CHANNEL
from autobid_env.channels.heuristics import get_heuristic_id
from autobid_env.channels.metrics import make_channel_panels, make_metrics
from autobid_env.utils.types import Array

_CAMPAIGN_PANELS = (
    Panel(Metric("Today's budget spent", itemgetter("spent_today"), itemgetter("budget"))),
    Panel(Metric("Spend", itemgetter("cost"))),
    Panel(
        Metric("Expected CPA", itemgetter("cost"), itemgetter("expected_conversions")),
        Metric("limit", itemgetter("cpa")),
    ),
    Panel(Metric("Conversions reported", itemgetter("reported"))),
)


class ChannelsProblem(ChannelsConfig, CampaignProblem):
    """A campaign sets one multiplier per channel in each tick, under a shared daily budget."""

    default_episodes = 96
    words = "campaign", "tick"
    arena_seats = 4

    @property
    def action_size(self) -> int:
        return len(self.channels)

    @property
    def steps(self) -> int:
        return self.days * self.ticks

    @property
    def stopping_budget(self) -> float:
        return 0.0

    @property
    def observations(self) -> Mapping[str, tuple[Feature, ...]]:
        return {"default": LAYOUT.make_features(self.names)}

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return make_metrics(self.names, "channel")

    @property
    def panels(self) -> tuple[Panel, ...]:
        return _CAMPAIGN_PANELS + make_channel_panels(self.names)

    def build(self, num_envs: int, thread_count: int) -> ChannelsSimulator:
        return ChannelsSimulator(self, num_envs, thread_count)

    def bytes_per_row(self) -> int:
        # Each step has int32 pending reports, a predicted value, and the oracle's multipliers.
        bytes_per_channel = 3 * SEAT_CHANNEL.itemsize + self.steps * (4 * HISTORY_DAYS + 40)
        return self.seats * len(self.channels) * bytes_per_channel

    def oracle(self, seeds: Array, seats: Array, others: SeatAssignment | None = None) -> Array:
        return compute_oracle_scores(self, seeds, seats, others, DEFAULT_RIVAL)

    def check_policy(self, policy: Policy) -> None:
        super().check_policy(policy)
        reads_market_features = get_heuristic_id(policy) not in (NO_HEURISTIC, CONSTANT, RANDOM)
        if reads_market_features or isinstance(policy, ImpressionPolicyAdapter):
            raise ValueError(f"{policy.name} bids in one market. On channels, try 'unified'")

    def default_rivals(self) -> tuple[str, ...]:
        return (DEFAULT_RIVAL,) if self.seats > 1 else ()


PRESETS = {
    "AutoBid-Channels-v0": EnvRegistration(
        "One campaign on several channels, with late conversions.", ChannelsProblem, {}
    )
}
