"""Select the bidders that can reach a slot in a chunk, so that the others need no bids.

The threshold is a guess from earlier chunks. `run_auction_chunk` verifies it, and a chunk whose
lowest ranked bid falls below it is run again with all bidders. So no result depends on it.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autobid_env.auction.buffers import (
    BIDDER_GROUP_SIZE,
    BIDDER_UNROLL,
    CHUNK_SIZE,
    AuctionBuffers,
)
from autobid_env.auction.ranking import clear_candidates
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.rng import Key, get_normal_table, sample_table_offset
from autobid_env.utils.types import Array

INTERCEPT, SLOPE, MAX_NORMAL = range(3)
OFFSETS_PER_MAXIMUM = 16
KEY_MARGIN = 3 << 19
"""Subtracted from a float32's bits, this lowers it by about an eighth."""
MIN_THRESHOLD_KEY = 1 << 23
"""The bits of the lowest normal float32."""
MIN_BIDDERS_PER_RANK = 6
"""With fewer bidders, too few can be skipped, and the lowest ranked bid varies too much."""


@cache
def get_chunk_maxima() -> Array:
    """Return upper bounds on a chunk's normal draws, by table offset // `OFFSETS_PER_MAXIMUM`."""
    maxima = get_normal_table(CHUNK_SIZE).reshape(-1, OFFSETS_PER_MAXIMUM).max(axis=1)
    windows = sliding_window_view(maxima, CHUNK_SIZE // OFFSETS_PER_MAXIMUM + 1)
    return np.asarray(windows.max(axis=1))


@jit_function
def select_candidates(
    key: Key, chunk_maxima: Array, bid_params: Array, buffers: AuctionBuffers
) -> None:
    """Set the context's `candidates`, for seats whose rates are independent and normal."""
    context, rank_count, seat_count = buffers.context[0], buffers.ranked_slots.size, bid_params.size
    if not MIN_BIDDERS_PER_RANK * rank_count <= seat_count <= BIDDER_GROUP_SIZE:
        return
    threshold, bounds = context.lowest_key - KEY_MARGIN, context.bid_bounds
    if threshold < MIN_THRESHOLD_KEY:
        _write_bid_bounds(bid_params, buffers.budget_states, bounds)
        return clear_candidates(context)
    if context.threshold_key:  # a moving average
        threshold = (threshold + 3 * context.threshold_key) >> 2
    context.threshold_key = threshold
    selection, min_bid = (
        context.selected_indices,
        np.int32(threshold - BIDDER_GROUP_SIZE).view(np.float32),
    )
    for index in range(BIDDER_GROUP_SIZE):
        selection[index] = sample_table_offset(key, index) // np.uint32(OFFSETS_PER_MAXIMUM)
    for index in range(np.uint64(seat_count)):
        bounds[MAX_NORMAL, index] = chunk_maxima[selection[index]]
    for index in range(BIDDER_GROUP_SIZE):
        max_bid = bounds[INTERCEPT, index] + bounds[SLOPE, index] * bounds[MAX_NORMAL, index]
        selection[index] = max_bid >= min_bid
    count = np.uint64(0)
    for index in range(np.uint64(seat_count)):
        context.candidates[count] = index
        count += selection[index]
    # Ranking needs a bidder for each rank, and a whole number of unrolled passes.
    padding_index = 0
    while np.int64(count) < rank_count or count % np.uint64(BIDDER_UNROLL):
        context.candidates[count] = padding_index
        count += np.uint64(padding_index >= seat_count or not selection[padding_index])
        padding_index += 1
    context.candidate_count = count


@jit_inline
def _write_bid_bounds(bid_params: Array, budget_states: Array, out: Array) -> None:
    """Bound each seat's bid by a linear function of its normal draw, allowing for rounding."""
    for index in range(bid_params.size):
        params = bid_params[index]
        scale = params.bid_scale * 1.0001 * (budget_states[index].bid_cap > 0)
        out[INTERCEPT, index], out[SLOPE, index] = scale * params.rate_mean, scale * params.rate_std
