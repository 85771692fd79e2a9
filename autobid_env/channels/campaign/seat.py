"""What one seat does on a channel, before and after a tick's auctions.

Each function takes one seat's records, so a loop over seats or one thread per seat can call it.
"""

import math

from autobid_env.auction.buffers import FIRST_PRICE
from autobid_env.auction.chunks import get_tick_key
from autobid_env.auction.settlement import reset_budget_state
from autobid_env.base.delays import schedule_reports
from autobid_env.bidding.actions import clip_multiplier, sample_exploration_factor
from autobid_env.bidding.heuristics import NO_HEURISTIC, compute_bid_ratio
from autobid_env.bidding.score import compute_score
from autobid_env.bidding.state import CONVERSIONS as CONVERSIONS_REWARD
from autobid_env.bidding.state import EXPECTED_SCORE
from autobid_env.channels.campaign.generator import (
    CONVERSION_STREAM,
    DELAY_STREAM,
    EXPLORATION_STREAM,
)
from autobid_env.channels.campaign.state import (
    CONVERSIONS,
    COST,
    EXPECTED_CONVERSIONS,
    HISTORY_DAYS,
    HISTORY_STAT_COUNT,
    REPORTED_CONVERSIONS,
    STAT_COUNT,
    VALUE,
    WEIGHTED_MARGINAL_COST,
    WINS,
)
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.rng import MAX_ABS_NORMAL, Key, sample_poisson, split_key
from autobid_env.utils.types import Array, Record


@jit_inline
def get_remaining_budget(seat: Record, seat_channel: Record) -> float:
    """Return what the seat may still spend on the channel today."""
    channel_remainder = seat_channel.budget - seat_channel.history[0, COST]
    return float(min(seat.budget - seat.spend_today, channel_remainder))


@jit_inline
def get_max_rate(params: Record, channel: Record) -> float:
    """Return an upper bound on any seat's true conversion rates on the channel."""
    return float(channel.rate * math.exp(MAX_ABS_NORMAL * params.affinity))


@jit_inline
def select_multiplier(
    seat: Record,
    seat_channel: Record,
    seat_index: int,
    params: Record,
    channel_key: Key,
    tick: int,
    empty_observation: Array,
) -> float:
    """Return the submitted multiplier, or that of the seat's heuristic, with exploration noise."""
    multiplier = seat_channel.multiplier
    if seat.heuristic.heuristic_id != NO_HEURISTIC:
        multiplier = seat.cpa * compute_bid_ratio(seat.heuristic, empty_observation)
    if seat.noise_std > 0:
        key = split_key(split_key(channel_key, EXPLORATION_STREAM), seat_index)
        day_key, tick_key = split_key(key, 2 * (tick // params.ticks)), split_key(key, 2 * tick + 1)
        multiplier *= sample_exploration_factor(seat.noise_std, day_key, tick_key)
    return clip_multiplier(multiplier)


@jit_inline
def begin_seat_tick(
    seat: Record,
    seat_channel: Record,
    multiplier: float,
    max_rate: float,
    context: Record,
    budget_state: Record,
) -> None:
    """Set the seat's `budget_state` and applied multiplier for the channel's auctions."""
    budget = get_remaining_budget(seat, seat_channel)
    max_bid = multiplier * seat_channel.bias * max_rate
    reset_budget_state(context, budget_state, budget, max_bid, 0.0, 1.0)
    seat_channel.applied_multiplier = multiplier if budget_state.bid_cap > 0 else 0.0


@jit_function
def end_seat_tick(
    seat: Record,
    seat_channel: Record,
    seat_index: int,
    params: Record,
    channel: Record,
    channel_key: Key,
    tick: int,
    sample_weight: float,
    budget_state: Record,
) -> None:
    """Record the totals of the channel's auctions from `budget_state`."""
    stats, history, spend = seat_channel.last_tick, seat_channel.history, budget_state.spend
    stats[COST], stats[WINS] = spend, budget_state.wins * sample_weight
    stats[EXPECTED_CONVERSIONS] = budget_state.expected_conversions * sample_weight
    stats[CONVERSIONS] = budget_state.conversions
    if params.sample < 1:  # resample the conversions for all the impressions that were skipped
        key = split_key(get_tick_key(channel_key, CONVERSION_STREAM, tick), seat_index)
        stats[CONVERSIONS] = sample_poisson(key, stats[EXPECTED_CONVERSIONS])
    stats[VALUE] = stats[EXPECTED_CONVERSIONS] * seat_channel.bias
    stats[REPORTED_CONVERSIONS] = stats[WEIGHTED_MARGINAL_COST] = 0.0
    if spend > 0:
        bid = seat_channel.applied_multiplier * seat_channel.bias
        stats[WEIGHTED_MARGINAL_COST] = spend * _compute_marginal_cost(channel, bid)
    # Rounding can take these sums just above their budgets.
    seat.spend_today = min(seat.spend_today + spend, seat.budget)
    history[0, COST] = min(history[0, COST] + spend, seat_channel.budget)
    history[0, VALUE] += stats[VALUE]
    if tick // params.ticks >= params.warmup_days:
        for stat in range(STAT_COUNT):
            seat_channel.scored_totals[stat] += stats[stat]


@jit_inline
def _compute_marginal_cost(channel: Record, bid: float) -> float:
    """Return the cost of one more true conversion, at `bid` per true conversion.

    At first price, a higher bid also pays more for the impressions that it already wins, which
    adds the CDF of the lognormal price divided by its density.
    """
    if channel.pricing != FIRST_PRICE:
        return bid
    z = max(-8.0, min(math.log(bid / channel.price) / channel.spread, 8.0))
    cdf, pdf = math.erfc(-z / math.sqrt(2)) / 2, math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return float(bid * (1 + channel.spread * cdf / pdf))


@jit_function
def report_conversions(
    seat_channel: Record,
    seat_index: int,
    params: Record,
    channel_key: Key,
    tick: int,
    delay_schedule: Array,
    pending_reports: Array,
) -> None:
    """Schedule the reports of the tick's conversions, and record the reports that are due."""
    stats = seat_channel.last_tick
    key = split_key(get_tick_key(channel_key, DELAY_STREAM, tick), seat_index)
    schedule_reports(delay_schedule, tick, params.ticks, key, stats[CONVERSIONS], pending_reports)
    for age in range(HISTORY_DAYS + 1):
        stats[REPORTED_CONVERSIONS] += pending_reports[tick, age]
        if age < HISTORY_DAYS:
            seat_channel.history[age, REPORTED_CONVERSIONS] += pending_reports[tick, age]


@jit_function
def begin_seat_day(seat: Record, seat_channels: Array) -> None:
    """Reset the daily budget, and shift each channel's history by one day."""
    seat.spend_today = 0.0
    for channel_index in range(seat_channels.size):
        history = seat_channels[channel_index].history
        for age in range(HISTORY_DAYS - 1, -1, -1):
            for stat in range(HISTORY_STAT_COUNT):
                history[age, stat] = history[age - 1, stat] if age else 0.0


@jit_function
def compute_cumulative_objective(
    seat: Record, seat_channels: Array, params: Record, reward_type: int
) -> float:
    """Return the seat's expected score, score or conversions over the scored ticks so far."""
    conversion_stat = EXPECTED_CONVERSIONS if reward_type == EXPECTED_SCORE else CONVERSIONS
    cost = conversions = 0.0
    for channel_index in range(seat_channels.size):
        cost += seat_channels[channel_index].scored_totals[COST]
        conversions += seat_channels[channel_index].scored_totals[conversion_stat]
    if reward_type == CONVERSIONS_REWARD:
        return conversions
    return compute_score(conversions, cost, seat.cpa, seat.goal, params.gamma)
