"""The feedback rules that turn a pacer's estimates into multipliers.

Each `_compute_*_factor` function returns the factor on the bid ratios that would meet one target.
Its `channels` are controlled together: they are all of the pacer's, or a slice of length 1.
"""

import numpy as np

from autobid_env.bidding.heuristics import MAX_BID_RATIO, MIN_BID_RATIO
from autobid_env.channels.campaign.pacing_estimates import BUDGET_EPSILON, divide_or_default
from autobid_env.channels.campaign.pacing_state import (
    AUTOMATIC_LEAD,
    BASE_OFFSET,
    PER_CHANNEL,
    UNIFIED,
)
from autobid_env.utils.jit import jit_function, jit_inline, jit_inline_ir, jit_kernel
from autobid_env.utils.types import Array, Record

MAX_CPA_CORRECTION = 0.3
"""The target CPA moves by at most this fraction of the limit, to offset the CPA so far."""


@jit_kernel
def write_pacer_multipliers(pacers: Array, all_channels: Array, rows: Array, out: Array) -> None:
    """Write the next multipliers of the pacers at `rows`, and move their spend models to them."""
    for i in range(rows.size):
        pacer, channels, multipliers = pacers[rows[i]], all_channels[rows[i]], out[i]
        _write_bid_ratios(pacer, channels, multipliers)
        for index in range(channels.size):
            channel, bid_ratio = channels[index], _clip_bid_ratio(multipliers[index])
            step_ratio, elasticity = bid_ratio / channel.bid_ratio, pacer.params.elasticity
            channel.cost_rate *= step_ratio**elasticity
            channel.predicted_worth_rate *= step_ratio ** (elasticity - 1)
            channel.bid_ratio, multipliers[index] = bid_ratio, bid_ratio * pacer.cpa


@jit_inline_ir
def _write_bid_ratios(pacer: Record, channels: Array, out: Array) -> None:
    rule_id = pacer.params.rule_id
    shared_factor = _compute_spend_factor(pacer, channels, pacer.budget_left)
    pooled_factor = _compute_goal_factor(pacer, channels, shared_factor)
    if rule_id == UNIFIED:
        for index in range(channels.size):
            out[index] = channels[index].bid_ratio * pooled_factor
    elif rule_id == PER_CHANNEL:
        _write_per_channel_ratios(pacer, channels, shared_factor, out)
    elif rule_id == BASE_OFFSET:
        _write_base_offset_ratios(pacer, channels, pooled_factor, out)
        _apply_spend_plan(pacer, channels, out)
    else:
        _write_lead_channel_ratios(pacer, channels, pooled_factor, out)


@jit_inline_ir
def _write_per_channel_ratios(
    pacer: Record, channels: Array, shared_factor: float, out: Array
) -> None:
    for index in range(channels.size):
        channel, selection = channels[index], channels[index : index + 1]
        if pacer.params.has_channel_budgets or pacer.has_cpa_cap:
            budget_factor = min(_compute_channel_budget_factor(pacer, selection), shared_factor)
        else:  # without a CPA limit, each channel's budget is its share of the traffic
            remaining_budget = channel.share - channel.spend_today
            budget_factor = _compute_spend_factor(pacer, selection, remaining_budget)
        out[index] = channel.bid_ratio * _compute_goal_factor(pacer, selection, budget_factor)


@jit_inline_ir
def _write_base_offset_ratios(
    pacer: Record, channels: Array, pooled_factor: float, out: Array
) -> None:
    pacer.base_ratio = _clip_bid_ratio(pacer.base_ratio * pooled_factor)
    for index in range(channels.size):
        channel, selection = channels[index], channels[index : index + 1]
        offset = channel.calibration / pacer.pooled_calibration * channel.shading
        out[index] = pacer.base_ratio * offset
        if pacer.params.has_channel_budgets:
            factor = _clip_factor(
                pacer, selection, _compute_channel_budget_factor(pacer, selection)
            )
            out[index] = min(out[index], channel.bid_ratio * factor)


@jit_inline_ir
def _apply_spend_plan(pacer: Record, channels: Array, bid_ratios: Array) -> None:
    """Pace SPB's planned budgets. Without any, apply the exploration factors to `bid_ratios`."""
    has_plan = False
    for index in range(channels.size):
        has_plan |= channels[index].planned_spend > 0
    for index in range(channels.size):
        channel, selection = channels[index], channels[index : index + 1]
        if has_plan:
            remaining_budget = channel.planned_spend - channel.spend_today
            factor = _compute_spend_factor(pacer, selection, remaining_budget)
            bid_ratios[index] = channel.bid_ratio * _clip_factor(pacer, selection, factor)
        else:
            bid_ratios[index] *= channel.exploration_factor ** (1 / pacer.params.elasticity)


@jit_inline_ir
def _write_lead_channel_ratios(
    pacer: Record, channels: Array, pooled_factor: float, out: Array
) -> None:
    lead_index = pacer.params.lead_index
    if lead_index == AUTOMATIC_LEAD:
        lead_index = 0
        for index in range(channels.size):
            if channels[index].supply > channels[lead_index].supply:
                lead_index = index
    lead = channels[lead_index]
    lead_cpa_ratio = divide_or_default(lead.cost_rate, lead.worth_rate, np.nan)
    for index in range(channels.size):
        selection, factor = channels[index : index + 1], pooled_factor
        # Until the lead channel has won an impression, there is no CPA to match.
        if index != lead_index and not np.isnan(lead_cpa_ratio):
            factor = _compute_cpa_factor(selection, lead_cpa_ratio * pooled_factor)
        factor = min(factor, _compute_channel_budget_factor(pacer, selection))
        out[index] = channels[index].bid_ratio * _clip_factor(pacer, selection, factor)


@jit_function
def _compute_spend_factor(pacer: Record, channels: Array, remaining_budget: float) -> float:
    """Target spending `remaining_budget` by midnight or, if it is 0, today's spend tomorrow."""
    spend_today = forecast_spend = cost_rate = 0.0
    for index in range(channels.size):
        channel = channels[index]
        spend_today += channel.spend_today
        forecast_spend += channel.cost_rate * channel.traffic_left
        cost_rate += channel.cost_rate
    if remaining_budget <= BUDGET_EPSILON * spend_today:
        spend_ratio = min(divide_or_default(spend_today, cost_rate, np.inf), 1.0)
    else:
        spend_ratio = divide_or_default(remaining_budget, forecast_spend, np.inf)
    return float(spend_ratio ** (1 / pacer.params.elasticity))


@jit_inline
def _compute_channel_budget_factor(pacer: Record, channels: Array) -> float:
    """Target spending one channel's budget by midnight. Without any, return infinity."""
    if not pacer.params.has_channel_budgets:
        return np.inf
    return _compute_spend_factor(pacer, channels, channels[0].budget - channels[0].spend_today)


@jit_function
def _compute_cpa_factor(channels: Array, target_ratio: float) -> float:
    """Target a CPA of `target_ratio` times the limit."""
    worth_rate = cost_rate = 0.0
    for index in range(channels.size):
        worth_rate += channels[index].worth_rate
        cost_rate += channels[index].cost_rate
    return divide_or_default(target_ratio * worth_rate, cost_rate, np.inf)


@jit_function
def _compute_goal_factor(pacer: Record, channels: Array, budget_factor: float) -> float:
    """Target the goal with a clipped factor. The CPA limit applies over all scored days."""
    slack = future_worth = 0.0
    for index in range(channels.size):
        channel = channels[index]
        slack += channel.scored_worth - channel.scored_cost
        future_worth += channel.worth_rate * (channel.traffic_left + pacer.days_left - 1)
    correction = divide_or_default(slack, future_worth, 0.0)
    correction = min(max(correction, -MAX_CPA_CORRECTION), MAX_CPA_CORRECTION)
    cpa_factor = _compute_cpa_factor(channels, 1 + correction)
    factor = min(budget_factor, cpa_factor) if pacer.has_cpa_cap else budget_factor
    return _clip_factor(pacer, channels, cpa_factor if pacer.has_cpa_floor else factor)


@jit_function
def _clip_factor(pacer: Record, channels: Array, factor: float) -> float:
    """Clip `factor` to [1 / `max_step_ratio`, `max_step_ratio`], or return 1 in the first tick.

    It is capped at 1 if every channel has a saturated win rate or an exhausted budget.
    """
    max_step_ratio, max_factor = pacer.params.max_step_ratio, 1.0
    for index in range(channels.size):
        max_factor = max_step_ratio if channels[index].can_increase else max_factor
    return min(max(factor, 1 / max_step_ratio), max_factor) if pacer.has_started else 1.0


@jit_inline
def _clip_bid_ratio(bid_ratio: float) -> float:
    return min(max(bid_ratio, MIN_BID_RATIO), MAX_BID_RATIO)
