"""The observations, metrics and oracle that all bidding environments share."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from functools import cache
from numbers import Real
from typing import Self

from autobid_env.base.actions import ActionCodec
from autobid_env.base.features import Feature
from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.policy import Policy
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.types import ActionScale
from autobid_env.bidding.actions import make_action_codec
from autobid_env.bidding.config import CampaignConfig
from autobid_env.bidding.metrics import MARKET_METRICS, METRICS, PANELS
from autobid_env.bidding.observations import OBSERVATIONS
from autobid_env.bidding.oracle import search_best_constant
from autobid_env.bidding.state import SEAT
from autobid_env.utils.types import Array


class CampaignProblem(CampaignConfig):
    objective = "expected_score"
    market_metrics = MARKET_METRICS

    @property
    @abstractmethod
    def stopping_budget(self) -> float:
        """The remaining budget below which a seat stops bidding."""

    @property
    def value_bias(self) -> float:
        """The ratio of predicted values to true conversion rates."""
        return 1.0

    @property
    def observations(self) -> Mapping[str, tuple[Feature, ...]]:
        return OBSERVATIONS

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return METRICS

    @property
    def panels(self) -> tuple[Panel, ...]:
        return PANELS

    @property
    def reward_kind(self) -> str:
        return self.reward

    @property
    def action_scale(self) -> ActionScale:
        return self.action_base

    @property
    def action_codec(self) -> ActionCodec:
        return make_action_codec(self.action_base)

    def check_policy(self, policy: Policy) -> None:
        scale = self.action_base if policy.action_scale is None else policy.action_scale
        if scale != "multiplier" and not (isinstance(scale, Real) and 1 < float(scale) <= 1e6):
            raise ValueError(f"action_scale must be 'multiplier' or a base above 1, not {scale!r}")
        new_rules = [rule for rule in self.pricing_rules if rule not in policy.pricing_rules]
        if policy.pricing_rules and new_rules:
            _warn_of_pricing(policy.name, " or ".join(policy.pricing_rules), " or ".join(new_rules))

    def for_rivals(self) -> Self:
        default_base = type(self).model_fields["action_base"].default
        return super().for_rivals().model_copy(update={"action_base": default_base})

    def for_training(self, sample_fraction: float) -> Self:
        if "sample" not in type(self).model_fields:
            return self
        return self.model_copy(update={"sample": sample_fraction})

    def for_evaluation(self) -> Self:
        if getattr(self, "sample", 1) == 1:  # a replay has no such setting
            return self
        logging.getLogger(__name__).warning("Evaluation plays every impression: sample=1.")
        return self.model_copy(update={"sample": 1.0})

    def bytes_per_row(self) -> int:
        # Each seat has its record, a copy of it during reset, an observation and several indices.
        return max(self.seats, 1) * SEAT.itemsize * 4 + self.steps * 64

    def oracle(self, seeds: Array, seats: Array, others: SeatAssignment | None = None) -> Array:
        return search_best_constant(self, self.stopping_budget, seeds, seats, others).scores


@cache  # every job of an evaluation checks its policies
def _warn_of_pricing(policy_name: str, trained_rules: str, played_rules: str) -> None:
    logging.getLogger(__name__).warning(
        "%s was trained with pricing=%s, and is playing with pricing=%s.",
        policy_name,
        trained_rules,
        played_rules,
    )
