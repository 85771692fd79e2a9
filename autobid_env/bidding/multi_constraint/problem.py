"""`AutoBid-MultiConstraint-v0`."""

from collections.abc import Mapping

from autobid_env.base.actions import ActionCodec
from autobid_env.base.features import Feature
from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.registry import EnvRegistration
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.simulator import Simulator
from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.bidding.multi_constraint.config import MultiConstraintConfig
from autobid_env.bidding.multi_constraint.constraints import SEAT_CONSTRAINTS
from autobid_env.bidding.multi_constraint.metrics import make_metrics, make_panels
from autobid_env.bidding.multi_constraint.observations import make_features
from autobid_env.bidding.multi_constraint.oracle import STRICT_GAMMA, compute_oracle_scores
from autobid_env.bidding.multi_constraint.simulator import MultiConstraintSimulator
from autobid_env.bidding.multi_constraint.standard_data import BEHAVIOR_POLICIES
from autobid_env.utils.types import Array


class MultiConstraintProblem(MultiConstraintConfig, MarketProblem):
    standard_data_overrides = {"policies": BEHAVIOR_POLICIES}  # noqa: RUF012

    def build(self, num_envs: int, thread_count: int) -> Simulator:
        return MultiConstraintSimulator(self, num_envs, thread_count)

    def bytes_per_row(self) -> int:
        return super().bytes_per_row() + self.seats * SEAT_CONSTRAINTS.itemsize * 2

    def oracle(self, seeds: Array, seats: Array, others: SeatAssignment | None = None) -> Array:
        return compute_oracle_scores(self, seeds, seats, others)

    @property
    def episode_settings(self) -> tuple[str, ...]:
        return ()

    @property
    def action_size(self) -> int:
        return 1 + len(self.limits)

    @property
    def action_codec(self) -> ActionCodec:
        """Only the first multiplier is on a log scale. A constraint's action is its multiplier."""
        return super().action_codec._replace(log_size=1)

    @property
    def observations(self) -> Mapping[str, tuple[Feature, ...]]:
        return {"default": make_features(self.limits)}

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return make_metrics(self.limits)

    @property
    def panels(self) -> tuple[Panel, ...]:
        return make_panels(self.limits)


PRESETS = {
    "AutoBid-MultiConstraint-v0": EnvRegistration(
        "A budget and several ratio limits, with a multiplier for each.",
        MultiConstraintProblem,
        {"slots": 1, "budget_scale": 0.55, "gamma": STRICT_GAMMA},
    )
}
