"""The rule-based channel policies: four that use feedback alone, and two that also plan budgets.

The feedback rules are in `pacing_rules.py`, and the units are those of `pacing_state.py`.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from autobid_env.base.policy import Policy
from autobid_env.base.registry import PolicyConfig
from autobid_env.base.settings import make_unknown_name_error
from autobid_env.channels.campaign.config import ChannelsConfig
from autobid_env.channels.campaign.observations import (
    DUE_WORTH,
    PREDICTED_WORTH,
    REPORTED_WORTH,
    SPEND,
    read_history,
)
from autobid_env.channels.campaign.pacing import PacingConfig, PacingPolicy
from autobid_env.channels.campaign.pacing_estimates import SATURATION_THRESHOLD
from autobid_env.channels.campaign.pacing_state import (
    AUTOMATIC_LEAD,
    BASE_OFFSET,
    LEAD_CHANNEL,
    PER_CHANNEL,
    UNIFIED,
)
from autobid_env.channels.curves import (
    CostType,
    CurvePosterior,
    ResponseFunction,
    allocate_budget,
    fit_piecewise_curve,
)
from autobid_env.utils.types import Array, Record

# Every parameter is explicit, so that tuning a baseline's defaults never changes the market.
DEFAULT_RIVAL = (
    "base-offset:correct_for_delay=true,prior_conversions=20,ema_window=0.1,elasticity=3,"
    "max_step_ratio=1.3,shade=0.7"
)

MIN_HISTORY_DAYS = 2
"""The days of history that SPB needs to fit a curve."""
MIN_SPEND_FRACTION = 0.002
"""SPB's minimum budget, relative to the channels' mean peak spend, so that each yields data."""
EXTRAPOLATION_FACTOR = 1.5
"""A planned budget stays within this factor of the spends that its curve was fitted to."""
PREDICTED_DISPERSION = 0.01
"""Predicted conversions are sums over many wins, so they vary far less than a Poisson count."""


class UnifiedConfig(PacingConfig):
    """Channels: bids one multiplier on all of them, controlled by pooled spend and CPA."""

    rule_id = UNIFIED


class PerChannelConfig(PacingConfig):
    """Channels: paces each on its own data, to the CPA limit or to its own budget."""

    rule_id = PER_CHANNEL


class BaseOffsetConfig(PacingConfig):
    """Channels: bids one base multiplier from pooled data, corrected for each channel's bias."""

    rule_id = BASE_OFFSET

    shade: float = Field(0.7, gt=0, le=1)
    """The bid shading factor in first-price channels."""

    def get_first_price_shading(self) -> float:
        return self.shade


class LeadChannelConfig(PacingConfig):
    """Channels: paces the budget with one lead channel, whose CPA the others match."""

    rule_id = LEAD_CHANNEL

    lead: str | None = None
    """The lead channel's name. None selects the one with the most predicted conversions."""

    def find_lead_index(self, env_config: ChannelsConfig) -> int:
        if self.lead is None:
            return AUTOMATIC_LEAD
        if self.lead not in env_config.names:
            raise make_unknown_name_error("lead channel", self.lead, env_config.names)
        return env_config.names.index(self.lead)


class SpbConfig(BaseOffsetConfig):
    """Channels: fits response curves, plans daily budgets at an equal CPA, and paces them."""

    equalize: ClassVar[CostType] = "average"

    fit_to: Literal["predicted", "reported"] = "predicted"
    """The conversions to fit: predicted (calibrated by the week's reports) or reported."""
    exploration_fraction: float = Field(0.15, ge=0, le=0.9)
    """The fraction by which a channel's spend alternates daily, to identify its curve's slope."""
    min_conversions: float = Field(30, ge=0)
    """The reported conversions needed to plan. Until then it explores around base-offset's bids."""

    def build(self) -> Policy:
        return SpbPolicy(self)

    def plan_day(self, pacer: Record, channels: Array, history: Array, gamma: float) -> None:
        """Write today's plan into `channels`. `history` has shape (features, channels, ages)."""
        day = pacer.params.days - pacer.days_left
        signs = (-1) ** (day + np.arange(len(channels))) * (pacer.days_left > 1)
        channels["exploration_factor"] = 1 + self.exploration_fraction * signs
        conversions = history[REPORTED_WORTH].sum(axis=1).sum() * pacer.conversions_per_budget
        can_plan = day >= MIN_HISTORY_DAYS and conversions >= self.min_conversions
        channels["planned_spend"] = (
            self._plan_budgets(pacer, channels, history, gamma) if can_plan else 0
        )

    def _plan_budgets(self, pacer: Record, channels: Array, history: Array, gamma: float) -> Array:
        """Return each channel's budget for today, or all zeros to bid as base-offset does."""
        spends, days_left = history[SPEND, :, 1:], pacer.days_left
        day_count = min(int(pacer.params.days - days_left), spends.shape[1])
        min_spends, max_spends = spends[:, :day_count].min(axis=1), spends.max(axis=1)
        spend_ranges = np.c_[min_spends / EXTRAPOLATION_FACTOR, max_spends * EXTRAPOLATION_FACTOR]
        spend_ranges = np.maximum(spend_ranges, MIN_SPEND_FRACTION * max_spends.mean())
        channel_budgets, has_cpa_cap = channels["budget"], pacer.has_cpa_cap
        scored_totals = np.array([channels["scored_cost"], channels["scored_worth"]]).sum(axis=1)
        budgets = allocate_budget(
            [
                self._fit_worth_curve(history[:, index], calibration, pacer.conversions_per_budget)
                for index, calibration in enumerate(channels["calibration"])
            ],
            np.minimum(spend_ranges, channel_budgets[:, None]),
            budget=1,
            cpa=1 if has_cpa_cap else None,
            equalize=self.equalize,
            gamma=gamma,
            initial_totals=scored_totals / days_left,
            segment_count=200,
        )
        demand = max(budgets.sum(), spends[:, 0].sum())  # today's plan, or yesterday's spend
        is_budget_tight = demand >= SATURATION_THRESHOLD * min(channel_budgets.sum(), 1)
        if pacer.has_cpa_floor and is_budget_tight:
            return np.zeros_like(budgets)  # pacing that budget would keep the CPA below its target
        budgets = channels["exploration_factor"] * budgets
        # The sum is scaled to exactly 1 without a CPA limit, and to at most 1 with one.
        return np.minimum(budgets / max(budgets.sum(), has_cpa_cap), channel_budgets)

    def _fit_worth_curve(
        self, history: Array, calibration: float, scale: float
    ) -> ResponseFunction:
        """Return one channel's worth by spend. `scale` converts worth to conversion counts."""
        history = history[:, 1:] * scale
        spends, predicted = history[SPEND], history[PREDICTED_WORTH]
        if self.fit_to == "reported":
            due = history[DUE_WORTH] if self.correct_for_delay else predicted
            counts, min_dispersion = history[REPORTED_WORTH], 1.0
            fractions = due / np.maximum(predicted, 1e-30)
        else:
            counts, min_dispersion = predicted * calibration, PREDICTED_DISPERSION
            fractions = np.ones_like(predicted)
        is_valid = (spends > 0) & (fractions > 0)
        spends, counts, fractions = spends[is_valid], counts[is_valid], fractions[is_valid]
        if not counts.any():
            return np.zeros_like
        curve = self._fit_curve(spends, counts, fractions, min_dispersion)
        return lambda spend: curve(spend * scale) / scale

    def _fit_curve(
        self, spends: Array, conversions: Array, reported_fractions: Array, min_dispersion: float
    ) -> ResponseFunction:
        return CurvePosterior(spends, conversions, reported_fractions, min_dispersion).curve


class SpbPolicy(PacingPolicy):
    config: SpbConfig

    def plan_days(self, observations: Array, rows: Array) -> None:
        pacers, channels = self.batch.pacers, self.batch.channels
        for index in np.flatnonzero(pacers["is_day_start"][rows]):
            row, history = rows[index], read_history(observations[index])
            self.config.plan_day(pacers[row], channels[row], history, self.gamma)


class SpbMarginalConfig(SpbConfig):
    """Channels: fits response curves, plans budgets at an equal marginal cost, and paces them."""

    equalize = "marginal"

    curve: Literal["spb", "piecewise"] = "spb"
    """The response curve: spb (a linear marginal cost) or piecewise (linear and concave)."""

    def _fit_curve(
        self, spends: Array, conversions: Array, reported_fractions: Array, min_dispersion: float
    ) -> ResponseFunction:
        if self.curve == "piecewise":
            return fit_piecewise_curve(spends, conversions, reported_fractions)
        return super()._fit_curve(spends, conversions, reported_fractions, min_dispersion)


POLICIES: dict[str, type[PolicyConfig]] = {
    "unified": UnifiedConfig,
    "per-channel": PerChannelConfig,
    "base-offset": BaseOffsetConfig,
    "lead-channel": LeadChannelConfig,
    "spb": SpbConfig,
    "spb-marginal": SpbMarginalConfig,
}
