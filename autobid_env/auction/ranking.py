"""Find the highest bids on every impression of a chunk.

A bid and its bidder's index share one integer sort key, at the cost of the bid's lowest 6 bits.
Keeping the top four keys then needs only min and max. More slots take further passes, and more
than `BIDDER_GROUP_SIZE` bidders are ranked in groups whose results are merged.
"""

from typing import Any

import numpy as np

from autobid_env.auction.buffers import BIDDER_GROUP_SIZE, BIDDER_UNROLL, CHUNK_SIZE
from autobid_env.utils.jit import jit_function, jit_inline, jit_inline_ir
from autobid_env.utils.simd import order_keys
from autobid_env.utils.types import Array, Record

BIDDER_INDEX_MASK = BIDDER_GROUP_SIZE - 1
EMPTY_KEY_32, EMPTY_KEY_64 = -(1 << 30), -(1 << 62)
"""The bits of -2.0, which sorts below every bid both as an integer and as a float."""


@jit_function
def rank_bids(context: Record, bidders: Array, ranked_slots: Array) -> None:
    """Set each slot's `bidder_index`, `bid` and `conversion_rate`, in descending order of bid."""
    _rank_keys(context, bidders, ranked_slots)
    for rank in range(ranked_slots.size):
        slot = ranked_slots[rank]
        if rank == ranked_slots.size - 1:  # the highest losing bid has no conversions
            for i in range(CHUNK_SIZE):
                slot.bid[i] = bidders[slot.bidder_index[i]].bid[i]
            return
        for i in range(CHUNK_SIZE):
            bidder = bidders[slot.bidder_index[i]]
            slot.bid[i], slot.conversion_rate[i] = bidder.bid[i], bidder.conversion_rate[i]


@jit_inline
def clear_candidates(context: Record) -> None:
    """Make all bidders candidates again."""
    for index in range(BIDDER_GROUP_SIZE):
        context.candidates[index] = index
    context.candidate_count, context.threshold_key, context.lowest_key = BIDDER_GROUP_SIZE, 0, 0


@jit_inline
def verify_candidates(context: Record, last_slot: Record) -> bool:
    """Return whether the ranking is that of all bidders. If not, clear the candidates."""
    lowest_key = last_slot.sort_key[0]
    for i in range(CHUNK_SIZE):
        lowest_key = min(lowest_key, last_slot.sort_key[i])
    context.lowest_key = lowest_key
    if lowest_key < context.threshold_key:
        clear_candidates(context)
        return False
    return True


@jit_function
def filter_top_k(context: Record, scores: Array, ranked_slots: Array, bidders: Array) -> None:
    """Zero each bid in `bidders` whose entry in `scores` is not in the top `ranked_slots.size`."""
    _rank_keys(context, scores, ranked_slots)
    last = ranked_slots[ranked_slots.size - 1]
    int_type, float_type = type(last.sort_key[0]), type(last.bid[0])
    for index in range(min(scores.size, bidders.size)):
        score, bidder, bidder_index = scores[index], bidders[index], np.uint32(index)
        for i in range(CHUNK_SIZE):
            key = int_type(score.bid_bits[i] & int_type(~BIDDER_INDEX_MASK))
            wins_tie = (key == last.sort_key[i]) & (bidder_index >= last.bidder_index[i])
            bidder.bid[i] = bidder.bid[i] if (key > last.sort_key[i]) | wins_tie else float_type(0)


@jit_inline_ir
def _rank_keys(context: Record, bidders: Array, ranked_slots: Array) -> None:
    """Set each slot's `sort_key` and `bidder_index`."""
    for start in range(0, bidders.size, BIDDER_GROUP_SIZE):
        stop = min(start + BIDDER_GROUP_SIZE, bidders.size)
        for rank in range(ranked_slots.size):
            if rank == 0:
                _find_top_four(context, bidders, start, stop, False)
            elif rank % 4 == 0:
                _find_next_four(context, bidders, start, stop)
            if start == 0:
                slot = ranked_slots[rank]
                _unpack_keys(context, rank % 4, start, slot.sort_key, slot.bidder_index)
            else:
                _unpack_keys(context, rank % 4, start, context.merge_key, context.merge_bidder)
                _merge_keys(context, ranked_slots, rank)


@jit_inline
def _find_top_four(
    context: Record, bidders: Array, start: int, stop: int, has_upper_bound: bool
) -> None:
    """Set `top_keys` from `bidders[start:stop]`, optionally below `key_upper_bound` only."""
    top, group = context.top_keys, bidders[start:]
    int_type = type(top[0, 0])
    empty_key = int_type(EMPTY_KEY_32 if top.itemsize == 4 else EMPTY_KEY_64)
    for i in range(CHUNK_SIZE):
        top[0, i] = top[1, i] = top[2, i] = top[3, i] = empty_key
    for position in range(0, min(context.candidate_count, stop - start), BIDDER_UNROLL):
        a, b = context.candidates[position], context.candidates[position + 1]
        c, d = context.candidates[position + 2], context.candidates[position + 3]
        for i in range(CHUNK_SIZE):
            keys = top[0, i], top[1, i], top[2, i], top[3, i]
            bound = has_upper_bound, context.key_upper_bound[i], empty_key
            keys = _insert_bid(keys, group[a].bid_bits[i], a, bound)
            keys = _insert_bid(keys, group[b].bid_bits[i], b, bound)
            keys = _insert_bid(keys, group[c].bid_bits[i], c, bound)
            keys = _insert_bid(keys, group[d].bid_bits[i], d, bound)
            top[0, i], top[1, i], top[2, i], top[3, i] = keys


@jit_inline
def _insert_bid(
    keys: tuple[Any, ...], bid_bits: Any, index: np.uint32, bound: tuple[bool, Any, Any]
) -> tuple[Any, ...]:
    """Return the four highest of `keys` and a bidder's key, unless `bound` excludes it."""
    int_type = type(bid_bits)
    key = int_type(int_type(bid_bits & int_type(~BIDDER_INDEX_MASK)) | int_type(index))
    has_upper_bound, upper_bound, empty_key = bound
    if has_upper_bound and key >= upper_bound:
        key = empty_key
    first, key = order_keys(keys[0], key)
    second, key = order_keys(keys[1], key)
    third, key = order_keys(keys[2], key)
    return first, second, third, order_keys(keys[3], key)[0]


@jit_function
def _find_next_four(context: Record, bidders: Array, start: int, stop: int) -> None:
    for i in range(CHUNK_SIZE):
        context.key_upper_bound[i] = context.top_keys[3, i]
    _find_top_four(context, bidders, start, stop, True)


@jit_inline
def _unpack_keys(
    context: Record, row: int, group_start: int, sort_keys: Array, bidder_indices: Array
) -> None:
    """Split `top_keys[row]` into its bid bits and its bidder indices."""
    for i in range(CHUNK_SIZE):
        key = context.top_keys[np.uint64(row), i]
        sort_keys[i] = key & ~BIDDER_INDEX_MASK
        bidder_indices[i] = group_start + (key & BIDDER_INDEX_MASK)


@jit_function
def _merge_keys(context: Record, ranked_slots: Array, min_rank: int) -> None:
    """Insert `merge_key` and `merge_bidder` into `ranked_slots`, at `min_rank` or lower."""
    for rank in range(min_rank, ranked_slots.size):
        slot = ranked_slots[rank]
        for i in range(CHUNK_SIZE):
            new_key, new_bidder = context.merge_key[i], context.merge_bidder[i]
            old_key, old_bidder = slot.sort_key[i], slot.bidder_index[i]
            is_higher = (new_key > old_key) | ((new_key == old_key) & (new_bidder > old_bidder))
            slot.sort_key[i], context.merge_key[i] = max(new_key, old_key), min(new_key, old_key)
            slot.bidder_index[i] = new_bidder if is_higher else old_bidder
            context.merge_bidder[i] = old_bidder if is_higher else new_bidder
