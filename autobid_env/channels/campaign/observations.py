"""A seat's observation: the campaign's features, then each channel's features and daily history.

In the descriptions, "worth" is conversions times the CPA limit, and "budget" is the daily budget.
"""

import math

import numpy as np

from autobid_env.base.delays import get_reported_fraction
from autobid_env.base.features import Feature, clip_features
from autobid_env.bidding.score import LOWEST_COST, TARGET_COST
from autobid_env.channels.campaign.generator import count_impressions
from autobid_env.channels.campaign.seat import get_remaining_budget
from autobid_env.channels.campaign.state import (
    COST,
    HISTORY_DAYS,
    REPORTED_CONVERSIONS,
    VALUE,
    WINS,
    ChannelsState,
)
from autobid_env.channels.features import FeatureLayout
from autobid_env.utils.jit import jit_function, jit_inline, jit_kernel
from autobid_env.utils.numeric import safe_divide
from autobid_env.utils.types import Array, ArrayTuple, Record

_MAX_RATIO = 1e4

CAMPAIGN_FEATURES = (
    Feature("time_left", 0, 1, "Share of today's ticks left, this one included", exogenous=True),
    Feature("days_left", 0, 1, "Share of the days left, today included", exogenous=True),
    Feature("warming_up", 0, 1, "1 on a day that is not scored", exogenous=True),
    Feature("budget_left", 0, 1, "Share of today's budget left"),
    Feature("budget_size", 0, 10, "log10(1 + budget / CPA limit)", exogenous=True),
    Feature("has_cpa_cap", 0, 1, "1 if a CPA above the limit is penalized"),
    Feature("has_cpa_floor", 0, 1, "1 if a CPA below the limit is penalized too"),
)
TIME_LEFT, DAYS_LEFT, WARMING_UP, BUDGET_LEFT, BUDGET_SIZE, HAS_CPA_CAP, HAS_CPA_FLOOR = range(7)

CHANNEL_FEATURES = (
    Feature("share", 0, 1, "The channel's share of a day's impressions", exogenous=True),
    Feature("supply", 0, 10, "log10(1 + a day's total predicted worth / budget)", exogenous=True),
    Feature("traffic_left", 0, 1, "Share of today's traffic from this tick on", exogenous=True),
    Feature("traffic", 0, 1, "This tick's share of a day's traffic", exogenous=True),
    Feature("last_traffic", 0, 1, "The last tick's share of a day's traffic", exogenous=True),
    Feature("room", 0, 1, "What the channel may still spend today / budget"),
    Feature("last_action", -10, 10, "log4(last multiplier / CPA limit)"),
    Feature("last_pace", 0, _MAX_RATIO, "Last tick's cost / budget / `last_traffic`"),
    Feature("last_worth", 0, _MAX_RATIO, "Last tick's predicted worth / budget / `last_traffic`"),
    Feature("last_win_rate", 0, 1, "Last tick's wins per impression"),
    Feature("scored_spend", 0, 1, "Cost on scored days / their total budget"),
    Feature("scored_worth", 0, _MAX_RATIO, "Predicted worth on scored days / their total budget"),
)
(
    SHARE, SUPPLY, TRAFFIC_LEFT, TRAFFIC, LAST_TRAFFIC, CHANNEL_BUDGET_LEFT, LAST_ACTION, LAST_PACE,
    LAST_WORTH, LAST_WIN_RATE, SCORED_SPEND, SCORED_WORTH,
) = range(len(CHANNEL_FEATURES))  # fmt: skip

HISTORY_FEATURES = (
    Feature("spend", 0, 1, "That day's cost / budget"),
    Feature("worth", 0, _MAX_RATIO, "That day's predicted worth / budget"),
    Feature("due", 0, _MAX_RATIO, "The part of `worth` that is expected to be reported by now"),
    Feature("reported", 0, _MAX_RATIO, "The worth of that day's reported conversions / budget"),
)
"""Each is repeated for the `HISTORY_DAYS` ages, with the age in days as a suffix."""
SPEND, PREDICTED_WORTH, DUE_WORTH, REPORTED_WORTH = range(len(HISTORY_FEATURES))

LAYOUT = FeatureLayout(
    CAMPAIGN_FEATURES,
    CHANNEL_FEATURES
    + tuple(
        feature._replace(name=f"{feature.name}_{age}")
        for feature in HISTORY_FEATURES
        for age in range(HISTORY_DAYS)
    ),
)
_CHANNELS_OFFSET, _CHANNEL_STRIDE = len(LAYOUT.campaign), len(LAYOUT.channel)
_HISTORY_OFFSET = len(CHANNEL_FEATURES)


def read_history(observation: Array) -> Array:
    """Return one observation's history as float64, with shape (features, channels, ages)."""
    _, channel = LAYOUT.split_observations(observation[None])
    return channel[_HISTORY_OFFSET:].reshape(len(HISTORY_FEATURES), HISTORY_DAYS, -1).swapaxes(1, 2)


@jit_inline
def get_block_offset(channel_index: int) -> int:
    """Return the index in an observation at which a channel's block of features starts."""
    return _CHANNELS_OFFSET + channel_index * _CHANNEL_STRIDE


@jit_inline
def get_history_feature(block: Array, feature: int, age: int) -> float:
    """Return one of `HISTORY_FEATURES` from a channel's block."""
    return float(block[_HISTORY_OFFSET + feature * HISTORY_DAYS + age])


@jit_kernel
def write_observations(
    state_arrays: ArrayTuple, seat_indices: Array, bounds: Array, out: Array
) -> None:
    """Write one row of `out` for each of the flat `seat_indices`, clipped to `bounds`."""
    state = ChannelsState(*state_arrays)
    params = state.params[0]
    for i in range(seat_indices.size):
        env_index, seat_index = divmod(seat_indices[i], state.seats.shape[1])
        seat, tick = state.seats[env_index, seat_index], state.episodes[env_index].tick
        day = min(tick // params.ticks, params.days - 1)  # a finished episode stays on its last day
        _write_campaign_features(seat, params, day, tick, out[i])
        for index in range(state.base_channels.size):
            seat_channel = state.seat_channels[env_index, seat_index, index]
            channel, traffic_cdf = state.channels[env_index, index], state.traffic_cdf[index]
            block = out[i, get_block_offset(index) :]
            _write_channel_features(
                seat, seat_channel, params, channel, traffic_cdf, day, tick, block
            )
            values = state.tick_values[env_index, seat_index, index]
            schedule, block = state.delay_schedules[index], block[_HISTORY_OFFSET:]
            _write_history_features(seat, seat_channel, params, schedule, values, day, tick, block)
        clip_features(out[i], bounds)


@jit_inline
def _write_campaign_features(seat: Record, params: Record, day: int, tick: int, out: Array) -> None:
    out[TIME_LEFT] = day + 1 - tick / params.ticks
    out[DAYS_LEFT], out[WARMING_UP] = 1 - day / params.days, day < params.warmup_days
    out[BUDGET_LEFT] = 1 - seat.spend_today / seat.budget
    out[BUDGET_SIZE] = math.log10(1 + seat.budget / seat.cpa)
    out[HAS_CPA_CAP], out[HAS_CPA_FLOOR] = seat.goal != LOWEST_COST, seat.goal == TARGET_COST


@jit_function
def _write_channel_features(
    seat: Record,
    seat_channel: Record,
    params: Record,
    channel: Record,
    traffic_cdf: Array,
    day: int,
    tick: int,
    out: Array,
) -> None:
    tick_of_day, daily_count = tick - day * params.ticks, params.impressions * channel.share
    last_count = count_impressions(params, channel, traffic_cdf, tick - 1) if tick else 0
    conversion_worth, scored_days = seat.cpa / seat.budget, params.days - params.warmup_days
    last_tick, scored_totals = seat_channel.last_tick, seat_channel.scored_totals
    last_ratio = max(seat_channel.applied_multiplier / seat.cpa, 1e-30)
    out[SHARE] = channel.share
    out[SUPPLY] = math.log10(1 + conversion_worth * daily_count * channel.rate * seat_channel.bias)
    out[TRAFFIC_LEFT] = 1 - traffic_cdf[tick_of_day]
    out[TRAFFIC] = traffic_cdf[min(tick_of_day + 1, params.ticks)] - traffic_cdf[tick_of_day]
    out[LAST_TRAFFIC] = safe_divide(last_count, daily_count)
    out[CHANNEL_BUDGET_LEFT] = get_remaining_budget(seat, seat_channel) / seat.budget
    out[LAST_ACTION] = math.log(last_ratio) / math.log(4) if tick else 0.0
    out[LAST_PACE] = safe_divide(last_tick[COST] / seat.budget * daily_count, last_count)
    out[LAST_WORTH] = safe_divide(last_tick[VALUE] * conversion_worth * daily_count, last_count)
    out[LAST_WIN_RATE] = safe_divide(last_tick[WINS], last_count)
    out[SCORED_SPEND] = scored_totals[COST] / seat.budget / scored_days
    out[SCORED_WORTH] = scored_totals[VALUE] * conversion_worth / scored_days


@jit_function
def _write_history_features(
    seat: Record,
    seat_channel: Record,
    params: Record,
    delay_schedule: Array,
    tick_values: Array,
    day: int,
    tick: int,
    out: Array,
) -> None:
    conversion_worth, history = seat.cpa / seat.budget, seat_channel.history
    for age in range(HISTORY_DAYS):
        first_tick, due_conversions = (day - age) * params.ticks, 0.0
        for past_tick in range(max(first_tick, 0), min(first_tick + params.ticks, tick)):
            reported_fraction = get_reported_fraction(delay_schedule, past_tick, tick - 1)
            # An unsigned index skips Numba's check for negative indices.
            due_conversions += tick_values[np.uint64(past_tick)] * reported_fraction
        reported_conversions = history[age, REPORTED_CONVERSIONS]
        out[SPEND * HISTORY_DAYS + age] = history[age, COST] / seat.budget
        out[PREDICTED_WORTH * HISTORY_DAYS + age] = history[age, VALUE] * conversion_worth
        out[DUE_WORTH * HISTORY_DAYS + age] = due_conversions * conversion_worth
        out[REPORTED_WORTH * HISTORY_DAYS + age] = reported_conversions * conversion_worth
