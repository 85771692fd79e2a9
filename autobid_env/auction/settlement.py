"""Expose ads, charge winners and sample conversions, in impression order and within budgets."""

import math
from typing import Any

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, apply_bid_limits
from autobid_env.auction.pricing import set_prices
from autobid_env.auction.ranking import rank_bids, verify_candidates
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.numeric import cast_like
from autobid_env.utils.rng import Key, sample_uniform32, split_key
from autobid_env.utils.simd import accumulate_four, transpose_four
from autobid_env.utils.types import Array, Record

EXPOSURE_STREAM, CONVERSION_STREAM = range(2)
DEFAULT_SLOT_COUNT = 3


@jit_inline
def reset_budget_state(
    context: Record,
    budget_state: Record,
    budget: float,
    max_bid: float,
    reserve: float,
    rank_weight: float,
) -> None:
    """Zero a bidder's totals and set its bid limits.

    The caller must multiply that bidder's bids by `rank_weight` and pass them through
    `apply_bid_limits`.
    """
    budget_state.spend = budget_state.expected_conversions = 0.0
    budget_state.wins = budget_state.conversions = 0.0
    budget_state.budget, budget_state.max_bid = budget, max_bid
    budget_state.rank_weight, budget_state.bid_floor = rank_weight, reserve * rank_weight
    update_bid_cap(context, budget_state)


@jit_inline
def update_bid_cap(context: Record, budget_state: Record) -> None:
    """Set `bid_cap` from the remaining budget, and the spend at which to recompute it."""
    remaining_budget = budget_state.budget - budget_state.spend
    if remaining_budget < context.min_budget or remaining_budget <= 0:
        budget_state.bid_cap, budget_state.recheck_spend_threshold = 0.0, math.inf
        return
    cap = remaining_budget * budget_state.rank_weight
    # Round down, so that no price exceeds the remaining budget.
    rounded_cap = cast_like(cap, context.reserve)
    if rounded_cap > cap:
        rounded_cap = cast_like(cap * (1 - 2.0**-24), context.reserve)
    budget_state.bid_cap = rounded_cap
    # An early recheck is harmless, so the margin allows for rounding errors.
    margin = max(budget_state.max_bid, context.min_budget) * 1.001 + budget_state.budget * 1e-15
    budget_state.recheck_spend_threshold = max(budget_state.spend, budget_state.budget - margin)


@jit_function
def run_auction_chunk(
    context: Record,
    bidders: Array,
    budget_states: Array,
    ranked_slots: Array,
    start: int,
    count: int,
    key: Key,
) -> int:
    """Auction a chunk's impressions `start` to `count`, and leave the outcomes in `ranked_slots`.

    The whole chunk is ranked at once. That ranking holds until a win leaves a bidder unable to
    pay for one of its later bids. Those bids are then capped, and the chunk is ranked again.

    Return `count`, or an earlier index from which to resume once all bidders have bids.
    """
    exposure_key = split_key(key, EXPOSURE_STREAM)
    for i in range(CHUNK_SIZE):
        context.exposure_draw[i] = sample_uniform32(exposure_key, i)
    settled_count, needs_ranking = start, True
    while settled_count < count:
        if needs_ranking:
            rank_bids(context, bidders, ranked_slots)
            if not verify_candidates(context, ranked_slots[ranked_slots.size - 1]):
                break
            set_prices(context, budget_states, ranked_slots)
            _sample_outcomes(context, ranked_slots, split_key(key, CONVERSION_STREAM))
        settled_count, needs_recheck = _charge_winners(
            context, budget_states, ranked_slots, settled_count, count
        )
        needs_ranking = needs_recheck and _cap_remaining_bids(
            context, bidders, budget_states, ranked_slots, settled_count
        )
    return settled_count


@jit_function
def _sample_outcomes(context: Record, ranked_slots: Array, key: Key) -> None:
    """Sample exposure flags and conversion draws, and write each slot's `outcomes`.

    A conversion draw is keyed by (bidder index, impression index), so other bids cannot change it.
    """
    float_type = type(context.reserve)
    for rank in range(ranked_slots.size - 1):
        slot = ranked_slots[rank]
        probability, columns = np.float32(slot.exposure_probability), context.outcome_columns
        for i in range(CHUNK_SIZE):
            slot.exposed[i] = (context.exposure_draw[i] < probability) & (slot.bid[i] > 0)
            slot.conversion_draw[i] = sample_uniform32(key, slot.bidder_index[i] * CHUNK_SIZE + i)
        for i in range(CHUNK_SIZE):
            rate = slot.conversion_rate[i] * slot.exposed[i]
            columns[0, i], columns[1, i] = slot.price[i] * slot.exposed[i], rate
            columns[2, i] = float_type(slot.bid[i] > 0)
            columns[3, i] = float_type(slot.conversion_draw[i] < rate)
        transpose_four(columns, slot.outcomes)


@jit_function
def _charge_winners(
    context: Record, budget_states: Array, ranked_slots: Array, start: int, stop: int
) -> tuple[int, bool]:
    """Settle impressions `start` to `stop`, or until a bidder passes its recheck threshold.

    Returns the index of the next impression, and whether a threshold was passed.
    """
    slot_count, sample_weight = ranked_slots.size - 1, context.sample_weight
    clearing_price_sum, needs_recheck = context.clearing_price_sum, False
    i = np.uint64(start)
    while i < np.uint64(stop) and not needs_recheck:
        if slot_count == DEFAULT_SLOT_COUNT:  # a constant count lets LLVM unroll the loop
            needs_recheck = _charge_slots(
                budget_states, ranked_slots, DEFAULT_SLOT_COUNT, i, sample_weight
            )
        else:
            needs_recheck = _charge_slots(budget_states, ranked_slots, slot_count, i, sample_weight)
        clearing_price_sum += ranked_slots[np.uint64(slot_count - 1)].price[i]
        i += np.uint64(1)
    context.clearing_price_sum = clearing_price_sum
    return int(np.int64(i)), needs_recheck


@jit_inline
def _charge_slots(
    budget_states: Array, ranked_slots: Array, slot_count: int, i: Any, sample_weight: float
) -> bool:
    """Settle impression `i`. An unsold slot adds zeros to some bidder's totals."""
    needs_recheck = False
    for rank in range(slot_count):
        slot = ranked_slots[rank]
        budget_state = budget_states[slot.bidder_index[i]]
        accumulate_four(budget_state.totals, slot.outcomes[i], sample_weight)
        needs_recheck |= budget_state.spend > budget_state.recheck_spend_threshold
    return needs_recheck


@jit_inline
def refund_overspend(
    context: Record, budget_state: Record, price: float, conversion_rate: float
) -> None:
    """Limit `spend` to the budget, after a win with this `price` and `conversion_rate`.

    A sampled impression stands for `sample_weight` real ones, so a bidder that cannot pay for all
    of them keeps the fraction that it can afford.
    """
    overspend = budget_state.spend - budget_state.budget
    if overspend > 0 and context.sample_weight > 1:
        unpaid_fraction = overspend / (context.sample_weight * price)
        expected = budget_state.expected_conversions - unpaid_fraction * conversion_rate
        budget_state.expected_conversions = max(0.0, expected)
        budget_state.wins = max(0.0, budget_state.wins - unpaid_fraction)
    budget_state.spend = min(budget_state.spend, budget_state.budget)


@jit_function
def _cap_remaining_bids(
    context: Record, bidders: Array, budget_states: Array, ranked_slots: Array, start: int
) -> bool:
    """Recheck the winners of impression `start - 1`, and return whether a later bid changed."""
    float_type, has_changed, last = type(context.reserve), False, start - 1
    for rank in range(ranked_slots.size - 1):
        slot = ranked_slots[rank]
        bidder_index = slot.bidder_index[last]
        bidder, budget_state = bidders[bidder_index], budget_states[bidder_index]
        if budget_state.spend <= budget_state.recheck_spend_threshold:
            continue
        refund_overspend(context, budget_state, slot.price[last], slot.conversion_rate[last])
        update_bid_cap(context, budget_state)
        cap, floor = float_type(budget_state.bid_cap), float_type(budget_state.bid_floor)
        for i in range(CHUNK_SIZE):
            bid = apply_bid_limits(bidder.bid[i], cap, floor) if i >= start else bidder.bid[i]
            has_changed |= bid != bidder.bid[i]
            bidder.bid[i] = bid
    return bool(has_changed)
