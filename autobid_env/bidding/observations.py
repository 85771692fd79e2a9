"""The two observation sets, each computed from a campaign's statistics."""

from autobid_env.base.features import Feature, clip_features, get_feature_bounds
from autobid_env.bidding.score import LOWEST_COST, TARGET_COST
from autobid_env.bidding.statistics import (
    CONVERSION_RATE,
    CONVERSIONS,
    COST,
    IMPRESSIONS,
    MEAN_BID,
    MEAN_VALUE,
    PRICE,
    VALUE,
    WIN_RATE,
    WINDOW_SIZE,
    get_last_stat,
    sum_recent_stat,
)
from autobid_env.utils.jit import jit_function
from autobid_env.utils.numeric import clamped_log, safe_divide
from autobid_env.utils.types import Array, Record

# "Worth" is predicted conversions times the CPA limit: the cost that the limit allows for them.
DEFAULT = (
    Feature("time_left", 0, 1, "Share of the day's ticks left, this one included", exogenous=True),
    Feature(
        "traffic_left",
        0,
        1,
        "Share of an average day's impressions left, this tick included",
        exogenous=True,
    ),
    Feature(
        "traffic", 0, 1, "This tick's forecast impressions over an average day's", exogenous=True
    ),
    Feature("budget_left", 0, 1, "Share of the budget left"),
    Feature("budget_size", 0, 10, "log10(1 + budget left / CPA limit)"),
    Feature(
        "supply",
        0,
        10,
        "log10(1 + worth of an average day at this tick's mean value / budget)",
        exogenous=True,
    ),
    Feature("margin", -1, 10, "(Worth won - cost) / budget; below 0 the CPA limit is broken"),
    Feature("reported_margin", -1, 10, "The same with reported conversions for predicted ones"),
    Feature("cpa_ratio", 0, 20, "Cost / worth won: the predicted CPA over its limit"),
    Feature(
        "value_level",
        0,
        20,
        "This tick's mean value over that of all earlier ticks",
        exogenous=True,
    ),
    Feature("value_change", 0, 20, "This tick's mean value over the last tick's", exogenous=True),
    Feature("last_action", -10, 10, "log4(last multiplier / CPA limit)"),
    Feature("price", -10, 10, "log4(last tick's mean price to win / this tick's mean worth)"),
    Feature("price_trend", 0, 20, "Last tick's mean price to win over that of the last three"),
    Feature("last_traffic", 0, 1, "Last tick's impressions over an average day's", exogenous=True),
    Feature("last_pace", 0, 50, "Last tick's share of the budget spent / `last_traffic`"),
    Feature("last_cpa_ratio", 0, 20, "Last tick's cost / worth won"),
    Feature("last_win_rate", 0, 1, "Last tick's slots won per impression"),
    Feature("recent_pace", 0, 50, "`last_pace` over the last three ticks"),
    Feature("recent_cpa_ratio", 0, 20, "`last_cpa_ratio` over the last three ticks"),
    Feature("has_cpa_cap", 0, 1, "1 if a CPA above the limit is penalized"),
    Feature("has_cpa_floor", 0, 1, "1 if a CPA below the limit is penalized too"),
)
(
    TIME_LEFT, TRAFFIC_LEFT, TRAFFIC, BUDGET_LEFT, BUDGET_SIZE, SUPPLY, MARGIN, REPORTED_MARGIN,
    CPA_RATIO, VALUE_LEVEL, VALUE_CHANGE, LAST_ACTION, PRICE_GAP, PRICE_TREND, LAST_TRAFFIC,
    LAST_PACE, LAST_CPA_RATIO, LAST_WIN_RATE, RECENT_PACE, RECENT_CPA_RATIO, HAS_CPA_CAP,
    HAS_CPA_FLOOR,
) = range(len(DEFAULT))  # fmt: skip

_UNBOUNDED = 1e12
AUCTIONNET = (
    Feature("time_left", 0, 1, "Share of the day's ticks left"),
    Feature("budget_left", 0, 1, "Share of the budget left"),
    Feature("bid_all", 0, _UNBOUNDED, "Mean bid"),
    Feature("bid_last_3", 0, _UNBOUNDED, "Mean bid"),
    Feature("least_winning_cost_all", 0, _UNBOUNDED, "Mean price of the last slot"),
    Feature("value_all", 0, _UNBOUNDED, "Mean value"),
    Feature("conversion_rate_all", 0, _UNBOUNDED, "Conversions per impression"),
    Feature("win_rate_all", 0, 1, "Slots won per impression"),
    Feature("least_winning_cost_last_3", 0, _UNBOUNDED, "Mean price of the last slot"),
    Feature("value_last_3", 0, _UNBOUNDED, "Mean value"),
    Feature("conversion_rate_last_3", 0, _UNBOUNDED, "Conversions per impression"),
    Feature("win_rate_last_3", 0, 1, "Slots won per impression"),
    Feature("value", 0, _UNBOUNDED, "This tick's mean value"),
    Feature("impressions", 0, _UNBOUNDED, "This tick's impressions"),
    Feature("impressions_last_3", 0, _UNBOUNDED, "Impressions, summed"),
    Feature("impressions_all", 0, _UNBOUNDED, "Impressions, summed"),
)

OBSERVATIONS = {"default": DEFAULT, "auctionnet": AUCTIONNET}

_AUCTIONNET_STATS = PRICE, MEAN_VALUE, CONVERSION_RATE, WIN_RATE
_AUCTIONNET_STAT_COUNT = len(_AUCTIONNET_STATS)
_DEFAULT_BOUNDS, _AUCTIONNET_BOUNDS = get_feature_bounds(DEFAULT), get_feature_bounds(AUCTIONNET)


@jit_function
def write_default_observation(stats: Record, out: Array) -> None:
    """Write the `DEFAULT` features. Undefined ratios and features of past ticks start at 0."""
    cpa, cumulative, mean_value = stats.cpa, stats.cumulative, stats.forecast_mean_value
    daily_impressions, has_history = stats.expected_daily_impressions, stats.tick > 0
    per_budget, per_day = 1 / stats.budget, 1 / daily_impressions
    remaining_budget = stats.budget - cumulative[COST]
    last_price, last_cost = get_last_stat(stats, PRICE), get_last_stat(stats, COST)
    last_traffic = get_last_stat(stats, IMPRESSIONS) * per_day
    recent_cost = sum_recent_stat(stats, COST)
    recent_traffic = sum_recent_stat(stats, IMPRESSIONS) * per_day
    recent_count = min(stats.tick, WINDOW_SIZE)
    out[TIME_LEFT] = 1 - stats.tick / stats.tick_count
    out[TRAFFIC_LEFT] = 1 - stats.elapsed_traffic_fraction
    out[TRAFFIC] = stats.forecast_impressions * per_day
    out[BUDGET_LEFT] = remaining_budget * per_budget
    out[BUDGET_SIZE] = clamped_log(1 + remaining_budget / cpa, 10)
    out[SUPPLY] = clamped_log(1 + cpa * mean_value * daily_impressions * per_budget, 10)
    out[MARGIN] = (cpa * cumulative[VALUE] - cumulative[COST]) * per_budget
    out[REPORTED_MARGIN] = (cpa * cumulative[CONVERSIONS] - cumulative[COST]) * per_budget
    out[CPA_RATIO] = safe_divide(cumulative[COST], cpa * cumulative[VALUE])
    out[VALUE_LEVEL] = safe_divide(mean_value * stats.tick, cumulative[MEAN_VALUE])
    out[VALUE_CHANGE] = safe_divide(mean_value, get_last_stat(stats, MEAN_VALUE))
    out[LAST_ACTION] = clamped_log(stats.last_multiplier / cpa, 4) if has_history else 0.0
    has_price = has_history and mean_value > 0
    out[PRICE_GAP] = clamped_log(last_price / (cpa * mean_value), 4) if has_price else 0.0
    out[PRICE_TREND] = safe_divide(last_price * recent_count, sum_recent_stat(stats, PRICE))
    out[LAST_TRAFFIC] = last_traffic
    out[LAST_PACE] = safe_divide(last_cost * per_budget, last_traffic)
    out[LAST_CPA_RATIO] = safe_divide(last_cost, cpa * get_last_stat(stats, VALUE))
    out[LAST_WIN_RATE] = get_last_stat(stats, WIN_RATE)
    out[RECENT_PACE] = safe_divide(recent_cost * per_budget, recent_traffic)
    out[RECENT_CPA_RATIO] = safe_divide(recent_cost, cpa * sum_recent_stat(stats, VALUE))
    out[HAS_CPA_CAP] = stats.goal != LOWEST_COST
    out[HAS_CPA_FLOOR] = stats.goal == TARGET_COST
    clip_features(out, _DEFAULT_BOUNDS)


@jit_function
def write_auctionnet_observation(stats: Record, out: Array) -> None:
    """Write the `AUCTIONNET` features, in that order.

    As in AuctionNet's converter, "all" and "last 3" are means of per-tick means.
    """
    cumulative, tick_count = stats.cumulative, max(stats.tick, 1)
    recent_count = min(tick_count, WINDOW_SIZE)
    out[0] = 1 - stats.tick / stats.tick_count
    out[1] = 1 - cumulative[COST] / stats.budget
    out[2] = cumulative[MEAN_BID] / tick_count
    out[3] = sum_recent_stat(stats, MEAN_BID) / recent_count
    for i in range(_AUCTIONNET_STAT_COUNT):
        stat = _AUCTIONNET_STATS[i]
        out[4 + i] = cumulative[stat] / tick_count
        out[8 + i] = sum_recent_stat(stats, stat) / recent_count
    out[12] = stats.forecast_mean_value
    out[13] = stats.forecast_impressions
    out[14] = sum_recent_stat(stats, IMPRESSIONS)
    out[15] = cumulative[IMPRESSIONS]
    clip_features(out, _AUCTIONNET_BOUNDS)
