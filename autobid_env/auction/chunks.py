"""The loop that auctions a tick's impressions, one chunk at a time.

An environment describes its tick as a named tuple, the bid source, and registers implementations
of `write_chunk_bids` and `read_chunk_results` for that type.
"""

from typing import Any

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, AuctionBuffers
from autobid_env.auction.ranking import clear_candidates
from autobid_env.auction.settlement import run_auction_chunk
from autobid_env.utils.jit import compile_time_dispatch, jit_inline, jit_inline_ir
from autobid_env.utils.rng import Key, split_key
from autobid_env.utils.types import Record


@compile_time_dispatch
def write_chunk_bids(source: Any, start: int, count: int) -> None:
    """Write the bids and conversion rates of impressions `start` to `start + count`."""


@compile_time_dispatch
def read_chunk_results(source: Any, start: int, count: int) -> None:
    """Read the outcomes of impressions `start` to `start + count` from `ranked_slots`."""


@jit_inline
def begin_auctions(context: Record, impression_count: int, sample_fraction: float) -> int:
    """Reset `context` for a tick, and return how many of its impressions to simulate."""
    sampled_count = min(impression_count, max(1, round(impression_count * sample_fraction)))
    context.sample_weight = impression_count / sampled_count if sampled_count else 1.0
    context.clearing_price_sum = 0.0
    return sampled_count


@jit_inline_ir
def run_auction_chunks(
    source: Any, buffers: AuctionBuffers, sampled_count: int, key: Key, stream: int, tick: int
) -> None:
    """Auction `sampled_count` impressions. Settlement draws from `stream` of `key` at `tick`."""
    context, bidders = buffers.context[0], buffers.bidders
    budget_states, ranked_slots = buffers.budget_states, buffers.ranked_slots
    clear_candidates(context)
    for start in range(0, sampled_count, CHUNK_SIZE):
        count = min(CHUNK_SIZE, sampled_count - start)
        chunk_key = get_chunk_key(key, stream, tick, start)
        settled_count: Any = np.int64(0)  # a literal 0 would compile the callee twice
        while settled_count < count:  # this repeats only if the source skipped too many bidders
            write_chunk_bids(source, start, count)
            settled_count = run_auction_chunk(
                context, bidders, budget_states, ranked_slots, settled_count, count, chunk_key
            )
        read_chunk_results(source, start, count)


@jit_inline
def get_tick_key(key: Key, stream: int, tick: int) -> Key:
    """Return the key of one tick in one of an episode's streams."""
    return split_key(split_key(key, stream), tick)


@jit_inline
def get_chunk_key(key: Key, stream: int, tick: int, start: int) -> Key:
    """Return the key of the chunk that begins at impression `start` of `tick`."""
    return split_key(get_tick_key(key, stream, tick), start // CHUNK_SIZE)
