"""What several constraints change in a tick: clicks, the bid formula and the score."""

import math
from typing import Any, NamedTuple

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, apply_bid_limits
from autobid_env.auction.chunks import get_chunk_key, get_tick_key
from autobid_env.auction.settlement import reset_budget_state
from autobid_env.base.compiled_simulator import update_cumulative_reward
from autobid_env.bidding import statistics
from autobid_env.bidding.market import kernels as market
from autobid_env.bidding.market.kernels import StepContext
from autobid_env.bidding.multi_constraint.constraints import (
    ALLOWED,
    CLICKS,
    COST,
    EXPOSURES,
    SIGNAL_COUNT,
    USED,
    VALUE,
    compute_constrained_objective,
)
from autobid_env.bidding.multi_constraint.state import (
    LOGGED_CLICK_RATE,
    LOGGED_PRICES,
    LOGGED_RATE,
    ConstraintState,
    ImpressionLog,
)
from autobid_env.bidding.seat import get_remaining_budget, sample_seat_noise
from autobid_env.bidding.streams import CLICK_RATE_STREAM, CLICK_STREAM, CONSTRAINT_NOISE_STREAM
from autobid_env.utils.jit import jit_function, jit_inline, jit_inline_ir, jit_kernel
from autobid_env.utils.numeric import fast_max, fast_min
from autobid_env.utils.rng import (
    MAX_ABS_NORMAL,
    Key,
    sample_poisson,
    sample_table_offset,
    split_key,
)
from autobid_env.utils.types import Array, ArrayTuple, Record

CLICK_NOISE_STD = 0.5
"""The standard deviation of the logarithm of a click rate, at a given conversion rate."""
_MAX_CLICK_NOISE = math.exp(CLICK_NOISE_STD * MAX_ABS_NORMAL)


class MultiConstraintVariant(NamedTuple):
    state: ConstraintState
    log: ImpressionLog


@jit_kernel
def step_envs(
    env_indices: Array,
    state_arrays: ArrayTuple,
    auction_arrays: ArrayTuple,
    workspace_arrays: ArrayTuple,
    constraint_arrays: ArrayTuple,
    bid_buffer: Array,
    log_arrays: ArrayTuple,
) -> None:
    """Simulate one tick of each environment."""
    variant = MultiConstraintVariant(
        ConstraintState(*constraint_arrays), ImpressionLog(*log_arrays)
    )
    market.step_markets(
        variant, env_indices, state_arrays, auction_arrays, workspace_arrays, bid_buffer
    )


@jit_inline
def compute_mean_click_rate(seat: Record, constraints: Record, bias: float) -> float:
    """Return the seat's mean click rate in the next tick."""
    mean_rate = seat.stats.forecast_mean_value / bias
    return constraints.clicks_per_conversion * (mean_rate + seat.value_distribution.rate_mean) / 2


@market.on_tick_begin.register
def _begin_tick(variant: MultiConstraintVariant, step: StepContext) -> None:
    noise_key = split_key(step.episode.key, CONSTRAINT_NOISE_STREAM)
    for index in range(step.tie_break_order.size):
        seat_index = step.tie_break_order[index]
        _set_bid_weights(
            step.seats[seat_index],
            variant.state.constraints[step.env_index, seat_index],
            split_key(noise_key, seat_index),
            step.params.bias,
            step.buffers.context[0],
            step.buffers.budget_states[index],
            step.bid_params[index],
            variant.state.bidder_signals[index],
        )


@jit_inline_ir
def _set_bid_weights(
    seat: Record,
    constraints: Record,
    noise_key: Key,
    bias: float,
    context: Record,
    budget_state: Record,
    bid_params: Record,
    signals: Record,
) -> None:
    """Set one seat's bid = λ_0 value + Σ λ_j (allowed_j - used_j). `used` excludes the cost."""
    weights, bids_on_value_only = signals.weights, True
    for signal in range(SIGNAL_COUNT):
        weights[signal] = signals.sums[signal] = 0.0
    signals.nonconverting_clicks, signals.click_scale = 0.0, constraints.clicks_per_conversion / 2
    weights[VALUE] = constraints.applied_multipliers[0] = seat.multiplier
    for j in range(constraints.count):
        multiplier = constraints.requested_multipliers[j] if budget_state.bid_cap > 0 else 0.0
        if multiplier > 0:
            multiplier *= sample_seat_noise(seat, split_key(noise_key, j))
            multiplier *= seat.bid_factor
            bids_on_value_only = False
        constraints.applied_multipliers[1 + j] = multiplier
        weights[constraints.signals[j, ALLOWED]] += multiplier * constraints.factors[j, ALLOWED]
        weights[constraints.signals[j, USED]] -= multiplier * constraints.factors[j, USED]
    if bids_on_value_only:
        return
    bid_scale, max_rate = weights[VALUE] * bias, seat.value_distribution.max_rate
    max_clicks = fast_max(max_rate, constraints.clicks_per_conversion * max_rate * _MAX_CLICK_NOISE)
    max_bid = (
        bid_scale * max_rate + weights[CLICKS] * max_clicks + fast_max(weights[EXPOSURES], 0.0)
    )
    budget = get_remaining_budget(seat)
    reset_budget_state(context, budget_state, budget, max_bid, seat.reserve, seat.rank_weight)
    bid_params.bid_scale = bid_scale * seat.rank_weight
    # The statistics store a single multiplier: the mean bid divided by the mean value.
    mean_click_rate = compute_mean_click_rate(seat, constraints, bias)
    other_terms = weights[CLICKS] * mean_click_rate + weights[EXPOSURES]
    seat.multiplier = fast_max(weights[VALUE] + other_terms / seat.stats.forecast_mean_value, 0.0)


@jit_inline
def _compute_click_rate(rate: Any, rate_mean: Any, click_scale: Any, noise: Any) -> Any:
    """Return a click rate that is proportional to `rate + rate_mean`, and at least `rate`."""
    return fast_min(fast_max(click_scale * (rate + rate_mean) * noise, rate), np.float32(1))


@jit_inline
def _get_click_rate(state: ConstraintState, step: StepContext, bidder_index: Any, i: Any) -> Any:
    signals = state.bidder_signals[bidder_index]
    noise = state.click_noise_table[np.uint64(signals.table_offset) + np.uint64(i)]
    rate = step.buffers.bidders[bidder_index].conversion_rate[i]
    rate_mean = step.bid_params[bidder_index].rate_mean
    return _compute_click_rate(rate, rate_mean, signals.click_scale, noise)


@market.on_chunk_bids.register
def _add_signal_terms(variant: MultiConstraintVariant, step: StepContext, start: int) -> None:
    key = get_chunk_key(step.episode.key, CLICK_RATE_STREAM, step.episode.tick, start)
    state, buffers = variant.state, step.buffers
    _write_weighted_bids(
        key,
        state.click_noise_table,
        state.bidder_signals,
        step.bid_params,
        buffers.budget_states,
        buffers.bidders,
    )


@jit_function
def _write_weighted_bids(
    key: Key,
    noise_table: Array,
    bidder_signals: Array,
    bid_params: Array,
    budget_states: Array,
    bidders: Array,
) -> None:
    """Overwrite the bids of each bidder that puts a weight on clicks or exposures."""
    for index in range(bid_params.size):
        bidder, budget_state, signals = bidders[index], budget_states[index], bidder_signals[index]
        signals.table_offset = sample_table_offset(key, index)
        if signals.weights[CLICKS] == 0 and signals.weights[EXPOSURES] == 0:
            continue
        bid_scale, rate_mean = bid_params[index].bid_scale, bid_params[index].rate_mean
        per_click = np.float32(signals.weights[CLICKS] * budget_state.rank_weight)
        per_exposure = np.float32(signals.weights[EXPOSURES] * budget_state.rank_weight)
        cap, floor = np.float32(budget_state.bid_cap), np.float32(budget_state.bid_floor)
        table_offset, click_scale = np.uint64(signals.table_offset), signals.click_scale
        for i in range(CHUNK_SIZE):
            rate, noise = bidder.conversion_rate[i], noise_table[table_offset + np.uint64(i)]
            click_rate = _compute_click_rate(rate, rate_mean, click_scale, noise)
            bid = bid_scale * rate + per_click * click_rate + per_exposure
            bidder.bid[i] = apply_bid_limits(bid, cap, floor)


@market.on_chunk_settled.register
def _count_clicks(
    variant: MultiConstraintVariant, step: StepContext, start: int, count: int
) -> None:
    """One draw decides both the click and the conversion, so every conversion has a click."""
    state, ranked_slots = variant.state, step.buffers.ranked_slots
    exposed_indices, seat_count = step.buffers.context[0].selected_indices, step.seats.size
    for rank in range(ranked_slots.size - 1):
        slot, exposed_count = ranked_slots[rank], np.uint64(0)
        for candidate in range(np.uint64(count)):  # branch-free, since exposure is unpredictable
            exposed_indices[exposed_count] = candidate
            is_seat = slot.bidder_index[candidate] < seat_count  # otherwise, an outside bidder
            exposed_count += np.uint64((slot.exposed[candidate] > 0) & is_seat)
        for position in range(exposed_count):
            i = exposed_indices[position]
            bidder_index, draw = slot.bidder_index[i], slot.conversion_draw[i]
            rate = step.buffers.bidders[bidder_index].conversion_rate[i]
            click_rate = _get_click_rate(state, step, bidder_index, i)
            signals = state.bidder_signals[bidder_index]
            signals.sums[EXPOSURES] += 1
            signals.sums[CLICKS] += click_rate
            signals.sums[VALUE] += rate
            signals.nonconverting_clicks += (rate <= draw) & (draw < click_rate)
    if variant.log.values.size:
        _log_impressions(variant, step, count)


@jit_function
def _log_impressions(variant: MultiConstraintVariant, step: StepContext, count: int) -> None:
    """Log each slot's price as the bid of the rival that the seat would displace from it."""
    cursor, ranked_slots, index = variant.log.cursors[step.env_index], step.buffers.ranked_slots, 0
    while step.tie_break_order[index] != cursor.seat_index:
        index += 1
    log = variant.log.values[step.env_index, :, cursor.impression_count :]
    budget_state = step.buffers.budget_states[index]
    for i in range(count):
        log[LOGGED_RATE, i] = step.buffers.bidders[index].conversion_rate[i]
        log[LOGGED_CLICK_RATE, i] = _get_click_rate(variant.state, step, index, i)
        skipped_count = 0
        for rank in range(ranked_slots.size - 1):
            skipped_count += ranked_slots[rank].bidder_index[i] == index
            rival_bid = np.float64(ranked_slots[rank + skipped_count].bid[i])
            price = fast_max(rival_bid, budget_state.bid_floor) / budget_state.rank_weight
            log[LOGGED_PRICES + rank, i] = price
    cursor.impression_count += count


@market.on_tick_end.register
def _end_tick(variant: MultiConstraintVariant, step: StepContext) -> None:
    click_key = get_tick_key(step.episode.key, CLICK_STREAM, step.episode.tick)
    for index in range(step.tie_break_order.size):
        seat_index = step.tie_break_order[index]
        step.rewards[seat_index] = _record_signals(
            step.seats[seat_index],
            variant.state.constraints[step.env_index, seat_index],
            split_key(click_key, index),
            step.params.sample,
            step.buffers.context[0].sample_weight,
            step.buffers.budget_states[index],
            variant.state.bidder_signals[index],
        )


@jit_inline_ir
def _record_signals(
    seat: Record,
    constraints: Record,
    click_key: Key,
    sample_fraction: float,
    sample_weight: float,
    budget_state: Record,
    signals: Record,
) -> float:
    """Add one seat's signals of this tick to `constraints`, and return its reward."""
    sums, last_tick = signals.sums, constraints.last_tick
    # In a sampled tick, the seat may have paid for only a fraction of its last win.
    paid_fraction = budget_state.expected_conversions / sums[VALUE] if sums[VALUE] > 0 else 1.0
    weight = sample_weight * paid_fraction
    last_tick[COST] = budget_state.spend
    last_tick[VALUE] = statistics.get_last_stat(seat.stats, statistics.VALUE)
    last_tick[EXPOSURES], last_tick[CLICKS] = weight * sums[EXPOSURES], weight * sums[CLICKS]
    for signal in range(SIGNAL_COUNT):
        constraints.cumulative[signal] += last_tick[signal]
    if sample_fraction < 1:
        mean = weight * (sums[CLICKS] - sums[VALUE])
        signals.nonconverting_clicks = sample_poisson(click_key, mean)
    constraints.nonconverting_clicks += signals.nonconverting_clicks
    objective = compute_constrained_objective(seat, constraints, seat.reward_type)
    return update_cumulative_reward(constraints, objective)
