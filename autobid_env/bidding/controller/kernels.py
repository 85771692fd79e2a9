"""Kernels that apply forecasts, reports and bounds to `CAMPAIGN` records."""

from autobid_env.bidding.actions import clip_multiplier
from autobid_env.bidding.controller.state import MAX_AMOUNT, UNKNOWN
from autobid_env.bidding.statistics import (
    CONVERSIONS,
    COST,
    FEEDBACK,
    IMPRESSIONS,
    MEAN_VALUE,
    PRICE,
    STAT_COUNT,
    VALUE,
    WINS,
    get_last_stat,
    record_tick,
    set_forecast,
)
from autobid_env.utils.jit import jit_function, jit_inline, jit_kernel
from autobid_env.utils.numeric import safe_divide
from autobid_env.utils.types import Array, Record

_FEEDBACK_STATS = tuple(FEEDBACK.values())
_FEEDBACK_CONVERSIONS = _FEEDBACK_STATS.index(CONVERSIONS)


@jit_kernel
def write_policy_inputs(campaigns: Array, settings: Array, traffic_fractions: Array) -> None:
    """Write the totals, limits, forecast and feedback from which the policy decides this tick."""
    for i in range(campaigns.size):
        campaign, stats = campaigns[i], campaigns[i].stats
        stats.budget, stats.cpa, stats.goal = settings[i].budget, settings[i].cpa, settings[i].goal
        stats.cumulative[COST] = min(campaign.cost, stats.budget)
        stats.cumulative[VALUE] = campaign.value
        stats.cumulative[CONVERSIONS] = campaign.conversions
        impressions, mean_value = campaign.requested_impressions, campaign.requested_mean_value
        if impressions == UNKNOWN:
            impressions = campaign.estimated_impressions * traffic_fractions[i]
        if mean_value <= 0:
            mean_value = campaign.estimated_mean_value
        set_forecast(stats, traffic_fractions[i], impressions, mean_value)
        for index, stat in enumerate(_FEEDBACK_STATS):
            campaign.feedback[index] = get_last_stat(stats, stat)
        # A policy estimates the bias as its summed conversions over its summed value, so it must
        # not receive the conversions of value that it did not receive.
        withheld = campaign.conversions * safe_divide(campaign.unobserved_value, campaign.value)
        campaign.feedback[_FEEDBACK_CONVERSIONS] = max(campaign.conversion_backlog - withheld, 0.0)


@jit_kernel
def write_bounded_multipliers(
    campaigns: Array, settings: Array, multipliers: Array, factors: Array
) -> None:
    """Write the `multipliers` to bid, and the `factors` by which limits changed the policy's.

    Without budget the multiplier is 0, and the factor holds the policy at its last multiplier.
    """
    for i in range(campaigns.size):
        campaign, limits = campaigns[i], settings[i]
        multiplier = requested = clip_multiplier(campaign.multiplier)
        last, remaining_budget = campaign.last_positive_multiplier, limits.budget - campaign.cost
        if last > 0 and limits.max_step_ratio < MAX_AMOUNT:
            multiplier = max(multiplier, last / limits.max_step_ratio)
            multiplier = min(multiplier, last * limits.max_step_ratio)
        multiplier = max(limits.min_multiplier, min(multiplier, limits.max_multiplier))
        multipliers[i] = multiplier
        if remaining_budget < limits.min_budget or remaining_budget <= 0:
            multipliers[i] = 0.0
        target = multiplier if multipliers[i] > 0 else last
        factors[i] = target / requested if target > 0 and requested > 0 else 1.0


@jit_kernel
def complete_tick(campaigns: Array, reports: Array) -> None:
    """Add each campaign's report of the current tick. Only `price` can be UNKNOWN."""
    for i in range(campaigns.size):
        campaign, stats, report = campaigns[i], campaigns[i].stats, reports[i]
        campaign.conversion_backlog -= campaign.feedback[_FEEDBACK_CONVERSIONS]
        _add_totals(campaign, report)
        _update_estimates(campaign, report, stats.tick, stats.tick_traffic_fraction)
        mean_value = report.mean_value or stats.forecast_mean_value
        set_forecast(stats, stats.tick_traffic_fraction, report.impressions, mean_value)
        price, conversions = _get_price(stats, report), report.conversions
        record_tick(
            stats, report.multiplier, report.wins, report.cost, report.value, conversions, price
        )
        campaign.issued_multiplier = report.multiplier
        if report.multiplier > 0:
            campaign.last_positive_multiplier = report.multiplier
        campaign.requested_impressions = campaign.requested_mean_value = UNKNOWN


@jit_kernel
def amend_tick(
    campaigns: Array,
    indices: Array,
    increments: Array,
    is_first_report: Array,
    tick: int,
    traffic_fractions: Array,
) -> None:
    """Add `increments`, with dtype `REPORT`, to the completed `tick` of the selected campaigns.

    A policy reads only the last tick, so a first report of any tick is merged into that one.
    """
    for i in range(indices.size):
        campaign, increment = campaigns[indices[i]], increments[i]
        _add_totals(campaign, increment)
        if is_first_report[i]:
            _update_estimates(campaign, increment, tick, traffic_fractions[indices[i]])
        elif tick < campaign.stats.tick - 1:
            campaign.unobserved_value += increment.value
            increment.cost = increment.value = 0.0
        if is_first_report[i] or increment.cost or increment.value or increment.conversions:
            _merge_into_last_tick(campaign.stats, increment)


@jit_inline
def _add_totals(campaign: Record, report: Record) -> None:
    """A restatement to 0 can round a total below 0, so the totals are clamped."""
    campaign.cost = max(campaign.cost + report.cost, 0.0)
    campaign.value = max(campaign.value + report.value, 0.0)
    campaign.conversions = max(campaign.conversions + report.conversions, 0.0)
    campaign.conversion_backlog += report.conversions


@jit_inline
def _update_estimates(campaign: Record, report: Record, tick: int, traffic_fraction: float) -> None:
    """Extrapolate the latest non-empty tick along the traffic profile."""
    is_empty = report.impressions == 0 or report.mean_value == 0 or traffic_fraction == 0
    if not is_empty and tick >= campaign.estimate_tick:
        campaign.estimated_impressions = report.impressions / traffic_fraction
        campaign.estimated_mean_value, campaign.estimate_tick = report.mean_value, tick


@jit_inline
def _get_price(stats: Record, report: Record) -> float:
    """An unknown price is the last cost per win, as in a market without price feedback."""
    if report.price > 0:
        return float(report.price)
    if report.cost > 0 and report.wins > 0:
        return float(report.cost / report.wins)
    return get_last_stat(stats, PRICE)


@jit_function
def _merge_into_last_tick(stats: Record, increment: Record) -> None:
    """Undo the last `record_tick`, and repeat it with the sum of that tick and `increment`."""
    impressions = get_last_stat(stats, IMPRESSIONS) + increment.impressions
    wins = get_last_stat(stats, WINS) + increment.wins
    cost = max(get_last_stat(stats, COST) + increment.cost, 0.0)
    value = max(get_last_stat(stats, VALUE) + increment.value, 0.0)
    conversions = max(get_last_stat(stats, CONVERSIONS) + increment.conversions, 0.0)
    mean_value, price = get_last_stat(stats, MEAN_VALUE), get_last_stat(stats, PRICE)
    multiplier = stats.last_multiplier
    if increment.impressions > 0:
        weight = increment.impressions / impressions
        mean_value = _interpolate(mean_value, increment.mean_value or mean_value, weight)
        price = _interpolate(price, _get_price(stats, increment), weight)
        # Weighting by value preserves cost / (multiplier * value), which reveals the pricing rule.
        weight = increment.value / value if value > 0 else weight
        multiplier = _interpolate(multiplier, increment.multiplier, weight)
    for stat in range(STAT_COUNT):
        stats.cumulative[stat] -= get_last_stat(stats, stat)
    stats.tick -= 1
    set_forecast(stats, 0.0, impressions, mean_value)  # its traffic fraction has already elapsed
    record_tick(stats, multiplier, wins, cost, value, conversions, price)


@jit_inline
def _interpolate(start: float, end: float, weight: float) -> float:
    return (1 - weight) * start + weight * end
