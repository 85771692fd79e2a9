"""`run_auctions`: ranking and pricing for the caller's bids, outside any environment."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autobid_env.auction.buffers import (
    CHUNK_SIZE,
    MAX_SLOTS,
    PRICINGS,
    AuctionBuffers,
    Pricing,
    apply_bid_limits,
    compute_exposure_probabilities,
    make_auction_buffers,
)
from autobid_env.auction.pricing import set_prices
from autobid_env.auction.ranking import rank_bids
from autobid_env.utils.jit import jit_function, jit_kernel
from autobid_env.utils.rng import Key, sample_permutation, split_key
from autobid_env.utils.types import Array, Record

MAX_BID = 1e308
"""A cap on weighted bids, since ranking needs finite ones."""


class AuctionResult(NamedTuple):
    winners: Array
    """Shape (auctions, slots): the column of each slot's winner, or -1 where it is unsold."""
    prices: Array
    """Shape (auctions, slots): what the winner pays if its ad is shown, or 0 where it is unsold."""


def run_auctions(
    bids: ArrayLike,
    slots: int = 3,
    reserve: ArrayLike = 1e-4,
    seed: int = 0,
    *,
    pricing: Pricing = "gsp",
    rank_weights: ArrayLike = 1.0,
    reach: ArrayLike | None = None,
) -> AuctionResult:
    """Rank and price one auction for each row of `bids`, with no budgets.

    Args:
        bids: Shape (auctions, bidders), finite and non-negative. 0 is no bid.
        slots: The number of winners per auction.
        reserve: The minimum winning bid and minimum price: a scalar, or one per bidder.
        seed: Determines how ties are broken.
        pricing: "gsp", "first-price" or "vcg".
        rank_weights: A scalar, or one per bidder. Bids are ranked by weight * bid.
        reach: Each slot's exposure probability. Only VCG prices depend on it.
    """
    bid_matrix = _parse_bid_matrix(bids)
    auction_count, bidder_count = bid_matrix.shape
    if not isinstance(slots, Integral) or not 1 <= slots <= MAX_SLOTS:
        raise ValueError(f"slots must be an integer from 1 to {MAX_SLOTS}, not {slots!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer, not {seed!r}")
    if pricing not in PRICINGS:
        raise ValueError(f"pricing must be one of {', '.join(PRICINGS)}, not {pricing!r}")
    # Reserves are rounded to the bids' dtype, so that a float32 bid of 1e-4 meets a 1e-4 reserve.
    reserves = _parse_per_bidder("reserve", reserve, bidder_count)
    reserves = reserves.astype(bid_matrix.dtype).astype(float)
    weights = _parse_per_bidder("rank_weights", rank_weights, bidder_count)
    if not weights.all():
        raise ValueError(f"rank_weights must be above 0, not {rank_weights!r}")
    reach_args = () if reach is None else (np.ravel(reach).tolist(),)
    exposures = compute_exposure_probabilities(slots, *reach_args)

    # 64-bit sort keys keep all of a float32 bid, and a float64 bid to a relative 1.5e-14.
    buffers = make_auction_buffers(bidder_count, exposures, pricing, reserves, weights, itemsize=8)
    winners, prices = np.empty((auction_count, slots), np.int64), np.empty((auction_count, slots))
    winners[:, bidder_count:], prices[:, bidder_count:] = -1, 0
    order, key = np.zeros(bidder_count, np.int64), np.uint64(int(seed) % 2**64)
    if not _run_chunks(
        bid_matrix, bid_matrix.ravel(), reserves, weights, key, order, buffers, winners, prices
    ):
        row, column = np.argwhere(~(np.isfinite(bid_matrix) & (bid_matrix >= 0)))[0]
        raise ValueError(
            "bids must be finite and not negative (0 is no bid), "
            f"but bids[{row}, {column}] is {str(bid_matrix[row, column]).replace('nan', 'NaN')}"
        )
    return AuctionResult(winners, prices)


def _parse_bid_matrix(bids: Any) -> Array:
    try:
        matrix = np.asarray(bids)
    except ValueError as error:
        raise ValueError("bids must have a bid for every bidder in every auction") from error
    if matrix.dtype.kind not in "fiu":
        raise ValueError(f"bids must be numbers, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(f"bids must have shape (auctions, bidders), not {matrix.shape}")
    return np.ascontiguousarray(matrix, np.float32 if matrix.dtype == np.float32 else np.float64)


def _parse_per_bidder(name: str, argument: Any, bidder_count: int) -> Array:
    values = np.asarray(argument)
    if values.shape not in ((), (bidder_count,)) or values.dtype.kind not in "fiu":
        raise ValueError(f"{name} must be one number or one for each of {bidder_count} bidders")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative, not {argument!r}")
    return np.full(bidder_count, values, float)


@jit_kernel
def _run_chunks(
    bids: Array,
    flat_bids: Array,
    reserves: Array,
    rank_weights: Array,
    key: Key,
    tie_break_order: Array,
    buffers: AuctionBuffers,
    winners: Array,
    prices: Array,
) -> bool:
    """Fill `winners` and `prices`. Return False at the first chunk that has an invalid bid."""
    context, bidders = buffers.context[0], buffers.bidders
    budget_states, ranked_slots = buffers.budget_states, buffers.ranked_slots
    for start in range(0, len(bids), CHUNK_SIZE):
        chunk, flat_start = bids[start : start + CHUNK_SIZE], start * tie_break_order.size
        if not _are_bids_valid(flat_bids[flat_start : flat_start + chunk.size]):
            return False
        sample_permutation(split_key(key, start), tie_break_order)
        for bidder_index, column in enumerate(tie_break_order):
            budget_state = budget_states[bidder_index]
            budget_state.rank_weight = rank_weights[column]
            budget_state.bid_floor = reserves[column] * rank_weights[column]
            _copy_bids(chunk, column, budget_state, bidders[bidder_index])
        rank_bids(context, bidders, ranked_slots)
        set_prices(context, budget_states, ranked_slots)
        for rank in range(ranked_slots.size - 1):
            slot = ranked_slots[rank]
            for i in range(len(chunk)):
                is_sold = slot.bid[i] > 0
                winners[start + i, rank] = tie_break_order[slot.bidder_index[i]] if is_sold else -1
                prices[start + i, rank] = slot.price[i] if is_sold else 0.0
    return True


@jit_function
def _are_bids_valid(bids: Array) -> bool:
    """Scan in memory order, which also loads the bids into the cache for `_copy_bids`."""
    has_invalid = np.int32(0)
    for i in range(bids.size):
        is_valid = (bids[i] >= 0) & (bids[i] < np.float32(np.inf))
        has_invalid = np.int32(has_invalid | np.int32(not is_valid))
    return bool(has_invalid == 0)


@jit_function
def _copy_bids(chunk: Array, column: int, budget_state: Record, bidder: Record) -> None:
    weight, floor = budget_state.rank_weight, budget_state.bid_floor
    for i in range(len(chunk)):
        bidder.bid[i] = chunk[i, np.uint64(column)]
    for i in range(CHUNK_SIZE):
        # abs() clears the sign bit of -0.0, which would otherwise sort below an empty key.
        bidder.bid[i] = apply_bid_limits(abs(bidder.bid[i]) * weight, MAX_BID, floor)
