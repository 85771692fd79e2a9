"""Update a pacer's spend model and calibration from its observation."""

import numpy as np

from autobid_env.channels.campaign import observations as features
from autobid_env.channels.campaign.observations import get_block_offset, get_history_feature
from autobid_env.channels.campaign.state import HISTORY_DAYS
from autobid_env.utils.jit import jit_inline, jit_inline_ir, jit_kernel
from autobid_env.utils.types import Array, Record

BUDGET_EPSILON = 1e-4
"""A budget counts as exhausted when less than this fraction of it remains."""
SATURATION_THRESHOLD = 0.98
"""A win rate, or a used fraction of a budget, counts as 1 from this value on."""


@jit_inline
def divide_or_default(numerator: float, denominator: float, default: float) -> float:
    """Divide, or return `default` if `denominator` is negligible or negative."""
    return numerator / denominator if denominator > 1e-30 else default


@jit_kernel
def update_estimates(pacers: Array, all_channels: Array, rows: Array, observations: Array) -> None:
    """Update the pacers at `rows`, from one float64 row of `observations` each."""
    for i in range(rows.size):
        pacer, channels, observation = pacers[rows[i]], all_channels[rows[i]], observations[i]
        _read_campaign(pacer, observation)
        for index in range(channels.size):
            _read_channel(pacer, channels[index], observation[get_block_offset(index) :])
        _calibrate_channels(pacer, channels)


@jit_inline_ir
def _read_campaign(pacer: Record, observation: Array) -> None:
    pacer.days_left = np.rint(observation[features.DAYS_LEFT] * pacer.params.days)
    pacer.is_day_start = observation[features.TIME_LEFT] >= 1
    pacer.has_started = not pacer.is_day_start or pacer.days_left < pacer.params.days
    pacer.has_cpa_cap = observation[features.HAS_CPA_CAP] > 0
    pacer.has_cpa_floor = observation[features.HAS_CPA_FLOOR] > 0
    pacer.budget_left = observation[features.BUDGET_LEFT]
    pacer.conversions_per_budget = 10 ** observation[features.BUDGET_SIZE] - 1


@jit_inline_ir
def _read_channel(pacer: Record, channel: Record, block: Array) -> None:
    params = pacer.params
    channel.share, channel.supply = block[features.SHARE], block[features.SUPPLY]
    channel.traffic_left = block[features.TRAFFIC_LEFT]
    channel.spend_today = get_history_feature(block, features.SPEND, 0)
    channel.scored_cost = block[features.SCORED_SPEND] * params.scored_days
    channel.scored_worth = block[features.SCORED_WORTH] * params.scored_days

    impression_count = channel.share * params.daily_impressions
    bid = channel.bid_ratio * divide_or_default(10**channel.supply - 1, impression_count, np.inf)
    has_budget = block[features.CHANNEL_BUDGET_LEFT] > max(bid, BUDGET_EPSILON)
    channel.can_increase = has_budget and block[features.LAST_WIN_RATE] < SATURATION_THRESHOLD

    traffic, pace = block[features.LAST_TRAFFIC], block[features.LAST_PACE]
    # If the budget may have run out in the last tick, its pace is only a lower bound.
    if (has_budget and not pacer.is_day_start) or pace > channel.cost_rate:
        ema_weight = divide_or_default(traffic, traffic + params.ema_window, 0.0)
        ema_weight = ema_weight if channel.cost_rate > 0 else 1.0
        channel.cost_rate += ema_weight * (pace - channel.cost_rate)
        worth_error = block[features.LAST_WORTH] - channel.predicted_worth_rate
        channel.predicted_worth_rate += ema_weight * worth_error

    due_feature = features.DUE_WORTH if params.correct_for_delay else features.PREDICTED_WORTH
    reported_worth = due_worth = 0.0
    for age in range(HISTORY_DAYS):
        reported_worth += get_history_feature(block, features.REPORTED_WORTH, age)
        due_worth += get_history_feature(block, due_feature, age)
    channel.reported_conversions = reported_worth * pacer.conversions_per_budget
    channel.due_conversions = due_worth * pacer.conversions_per_budget


@jit_inline_ir
def _calibrate_channels(pacer: Record, channels: Array) -> None:
    prior, reported, due = pacer.params.prior_conversions, 0.0, 0.0
    for index in range(channels.size):
        reported += channels[index].reported_conversions
        due += channels[index].due_conversions
    pacer.pooled_calibration = (reported + prior) / (due + prior)
    for index in range(channels.size):
        channel = channels[index]
        channel.calibration = (channel.reported_conversions + prior * pacer.pooled_calibration) / (
            channel.due_conversions + prior
        )
        channel.worth_rate = channel.predicted_worth_rate * channel.calibration
        channel.scored_worth *= channel.calibration
