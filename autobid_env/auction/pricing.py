"""Compute the price that each winner pays if its ad is exposed."""

from typing import Any

from autobid_env.auction.buffers import CHUNK_SIZE, FIRST_PRICE, GSP
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.numeric import fast_max, fast_min
from autobid_env.utils.types import Array, Record


@jit_function
def set_prices(context: Record, budget_states: Array, ranked_slots: Array) -> None:
    """Set each slot's `price` from the ranked bids. An unsold slot gets the lowest reserve."""
    reserve, slot_count = context.reserve, ranked_slots.size - 1
    for rank in range(slot_count):
        slot = ranked_slots[rank]
        if context.pricing == GSP and not context.has_per_bidder_pricing:  # the common case
            next_slot = ranked_slots[rank + 1]
            for i in range(CHUNK_SIZE):
                slot.price[i] = fast_max(_get_lower_bid(slot, next_slot, i), reserve)
            continue
        for i in range(CHUNK_SIZE):
            context.winner_reserve[i], slot.price[i] = reserve, slot.bid[i]
        if context.has_per_bidder_pricing:  # this gather is most of the work, so it is optional
            for i in range(CHUNK_SIZE):
                context.winner_reserve[i] = budget_states[slot.bidder_index[i]].bid_floor
        if context.pricing != FIRST_PRICE:
            end = rank + 1 if context.pricing == GSP else slot_count
            _set_threshold_prices(context, ranked_slots, rank, end)
        for i in range(CHUNK_SIZE):
            slot.price[i] = fast_min(slot.price[i], slot.bid[i]) if slot.bid[i] > 0 else reserve
        if context.has_per_bidder_pricing:
            for i in range(CHUNK_SIZE):
                price = slot.price[i] / budget_states[slot.bidder_index[i]].rank_weight
                slot.price[i] = price if slot.bid[i] > 0 else reserve


@jit_inline
def _get_lower_bid(slot: Record, lower_slot: Record, i: int) -> Any:
    """Return `lower_slot`'s bid, capped at `slot`'s: ranking ignores a bid's lowest bits."""
    return fast_min(lower_slot.bid[i], slot.bid[i])


@jit_inline
def _set_threshold_prices(context: Record, ranked_slots: Array, rank: int, end: int) -> None:
    """Set the price at `rank` to a weighted sum of max(bid[r], reserve) over r in (rank, end].

    The weight of r is (exposure[r - 1] - exposure[r]) / exposure[rank], with exposure[end] = 0.
    `end = rank + 1` gives GSP, and `end = slot count` gives VCG.
    """
    slot = ranked_slots[rank]
    for i in range(CHUNK_SIZE):
        slot.price[i] = 0
    for lower_rank in range(rank + 1, end + 1):
        lower_slot = ranked_slots[lower_rank]
        lower_exposure = lower_slot.exposure_probability if lower_rank < end else 0.0
        exposure_drop = ranked_slots[lower_rank - 1].exposure_probability - lower_exposure
        weight = exposure_drop / slot.exposure_probability
        for i in range(CHUNK_SIZE):
            threshold = fast_max(_get_lower_bid(slot, lower_slot, i), context.winner_reserve[i])
            slot.price[i] += weight * threshold
