"""The buffers that hold one chunk of impressions through ranking, pricing and settlement.

A chunk with 48 bidders fits in the L1 cache. Every array field has a fixed length and offset, so
loops over impressions vectorize with no remainder loop.

`CHUNK_SIZE` and `BIDDER_GROUP_SIZE` are part of each environment's definition: RNG keys are
derived per chunk, and ranking replaces a bid's lowest bits with the bidder's index in its group.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from autobid_env.utils.jit import jit_inline
from autobid_env.utils.numeric import cast_like, fast_min
from autobid_env.utils.records import (
    CACHE_LINE,
    add_alias_field,
    allocate_packed,
    make_record_dtype,
)
from autobid_env.utils.types import Array

CHUNK_SIZE = 64
"""Impressions per chunk."""
BIDDER_GROUP_SIZE = 64
"""Bidders whose indices fit in the low bits of one sort key."""
BIDDER_UNROLL = 4
"""Bidders ranked per pass over a chunk. The bidder count is padded to a multiple of this."""
MAX_SLOTS = 1000
UNLIMITED_BUDGET = 1e30
"""The budget of a bidder whose bids must never be capped. It is finite in float32."""

type Pricing = Literal["gsp", "first-price", "vcg"]
PRICINGS: tuple[str, ...] = get_args(Pricing.__value__)
GSP, FIRST_PRICE, VCG = range(3)

_BUDGET_FIELDS = make_record_dtype(
    spend="f8",
    expected_conversions="f8",
    wins="f8",
    conversions="f8",
    recheck_spend_threshold="f8",  # above this spend, `bid_cap` must be recomputed
    budget="f8",  # the remaining budget at the last `reset_budget_state`
    max_bid="f8",  # an upper bound on the bidder's unweighted bids
    rank_weight="f8",
    bid_cap="f8",  # the highest weighted bid that the remaining budget covers
    bid_floor="f8",  # the weighted reserve price
)
BUDGET_STATE = add_alias_field(_BUDGET_FIELDS, "totals", ("f8", 4), itemsize=96)
"""One bidder's bid limits and running totals. `totals` aliases the first four fields."""


class AuctionBuffers(NamedTuple):
    context: Array
    """Shape (1,): the auction's parameters and temporary arrays."""
    bidders: Array
    """Shape (bidders,): weighted bids (0 is no bid) and true conversion rates. Of two equal bids,
    the one with the higher bidder index wins."""
    budget_states: Array
    """Shape (bidders,), dtype `BUDGET_STATE`."""
    ranked_slots: Array
    """Shape (slots + 1,): the outcome in each slot, followed by the highest losing bid."""


def compute_exposure_probabilities(
    slot_count: int, reach: Sequence[float] = (1.0, 0.8, 0.48)
) -> Array:
    """Return each slot's exposure probability. Past `reach`, each is 0.6 of the previous one."""
    if not (len(reach) and reach[0] <= 1 and reach[-1] > 0 and (np.diff(reach) <= 0).all()):
        raise ValueError(f"reach must be non-increasing probabilities in (0, 1], not {list(reach)}")
    extrapolated = reach[-1] * 0.6 ** np.arange(1, slot_count - len(reach) + 1)
    return np.concatenate([reach[:slot_count], extrapolated])


def get_ranked_slot_count(slot_count: int, bidder_count: int) -> int:
    """Return the slot count to simulate, with at most one unfilled slot past `bidder_count`."""
    return min(slot_count, bidder_count + 1)


def make_auction_buffers(
    bidder_count: int,
    exposure_probabilities: Array,
    pricing: Pricing = "gsp",
    reserves: Any = 0.0,
    rank_weights: Any = 1.0,
    *,
    min_budget: float = 0.0,
    itemsize: int = 4,
) -> AuctionBuffers:
    """Allocate buffers whose bids are floats of `itemsize` bytes.

    `reserves` and `rank_weights` are scalars, or have one entry per bidder.
    """
    context_dtype, bidder_dtype, slot_dtype = get_buffer_dtypes(itemsize)
    slot_count = get_ranked_slot_count(len(exposure_probabilities), bidder_count)
    padded_count = -(-max(bidder_count, slot_count + 1) // BIDDER_UNROLL) * BIDDER_UNROLL
    context, bidders, budget_states, ranked_slots = allocate_packed(
        (1, context_dtype),
        (padded_count, bidder_dtype),
        (padded_count, BUDGET_STATE),
        (slot_count + 1, slot_dtype),
    )
    context["pricing"] = PRICINGS.index(pricing)
    context["reserve"] = np.min(reserves)
    context["has_per_bidder_pricing"] = np.ptp(reserves) > 0 or np.not_equal(rank_weights, 1).any()
    context["min_budget"] = min_budget
    context["candidates"], context["candidate_count"] = range(BIDDER_GROUP_SIZE), BIDDER_GROUP_SIZE
    budget_states["rank_weight"] = 1
    ranked_slots["exposure_probability"][:-1] = exposure_probabilities[:slot_count]
    return AuctionBuffers(context, bidders, budget_states, ranked_slots)


@cache
def get_buffer_dtypes(itemsize: int) -> tuple[np.dtype[Any], np.dtype[Any], np.dtype[Any]]:
    """Return the dtypes of `context`, `bidders` and `ranked_slots`."""
    float_type, int_type = f"f{itemsize}", f"i{itemsize}"
    float_chunk, int_chunk = np.dtype((float_type, CHUNK_SIZE)), np.dtype((int_type, CHUNK_SIZE))
    context_dtype = make_record_dtype(
        top_keys=(int_type, (4, CHUNK_SIZE)),
        key_upper_bound=int_chunk,
        merge_key=int_chunk,
        merge_bidder=("u4", CHUNK_SIZE),
        winner_reserve=float_chunk,
        outcome_columns=(float_type, (4, CHUNK_SIZE)),
        exposure_draw=("f4", CHUNK_SIZE),
        selected_indices=("u4", CHUNK_SIZE),  # for callers that filter a chunk's impressions
        candidates=("u4", BIDDER_GROUP_SIZE),  # the indices within a group that are ranked
        bid_bounds=("f4", (3, BIDDER_GROUP_SIZE)),  # for callers that select the candidates
        candidate_count="i8",  # a multiple of BIDDER_UNROLL
        threshold_key="i8",  # every bidder that is no candidate has lower sort keys than this
        lowest_key="i8",  # the lowest ranked key of the last chunk, or 0 if that is unknown
        sample_weight="f8",  # real impressions per simulated impression
        clearing_price_sum="f8",  # the last slot's price, summed over settled impressions
        min_budget="f8",
        reserve=float_type,  # the lowest of the bidders' reserves
        pricing="i4",
        has_per_bidder_pricing="?",  # reserves differ, or a rank weight is not 1
    )
    # `bid_bits` aliases `bid`: non-negative floats sort in the order of their bit patterns.
    bidder_fields = make_record_dtype(bid=float_chunk, conversion_rate=float_chunk)
    bidder_dtype = add_alias_field(bidder_fields, "bid_bits", int_chunk)
    slot_dtype = make_record_dtype(
        sort_key=int_chunk,
        bidder_index=("u4", CHUNK_SIZE),
        bid=float_chunk,  # weighted, and 0 where the slot is unsold
        conversion_rate=float_chunk,
        price=float_chunk,
        exposed=float_chunk,  # 0 or 1
        conversion_draw=("f4", CHUNK_SIZE),  # an exposed ad converts if this is below its rate
        outcomes=(float_type, (CHUNK_SIZE, 4)),  # the terms of the winner's `totals`
        exposure_probability="f8",
        padding=("u1", CACHE_LINE - 8),
    )
    return context_dtype, bidder_dtype, slot_dtype


@jit_inline
def apply_bid_limits(bid: Any, bid_cap: Any, bid_floor: Any) -> Any:
    """Return `min(bid, bid_cap)`, or 0 (no bid) if that is below `bid_floor`."""
    bid = fast_min(bid, bid_cap)
    return bid if bid >= bid_floor else cast_like(0, bid)
