"""Generate a chunk's conversion rates and bids under the settings that act on each impression.

Those are `value_distribution`, `value_correlation`, `prediction_noise_std` and `outside_bids`.
"""

from typing import NamedTuple

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, apply_bid_limits
from autobid_env.auction.chunks import get_chunk_key
from autobid_env.bidding.market.params import compute_factor
from autobid_env.bidding.streams import (
    OUTSIDE_BID_STREAM,
    PREDICTION_NOISE_STREAM,
    SHARED_VALUE_STREAM,
    VALUE_STREAM,
)
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.numeric import fast_max, fast_min
from autobid_env.utils.rng import Key, sample_table_offset
from autobid_env.utils.types import Array, Record


class FactorTables(NamedTuple):
    """Entry i of lognormal table k is `compute_factor(normal_table[i], sigmas[k])`."""

    normal_table: Array
    sigmas: Array
    seat_factors: Array


class ChunkDraws(NamedTuple):
    """The keys from which one chunk's table offsets are sampled, by bidder index."""

    value_key: Key
    noise_key: Key
    outside_key: Key
    shared_offset: np.uint64
    """The table offset of the draws that all bidders share."""


@jit_inline
def make_chunk_draws(episode: Record, start: int) -> ChunkDraws:
    """Return the draws of the chunk that begins at impression `start` of the next tick."""
    key, tick = episode.key, episode.tick
    return ChunkDraws(
        get_chunk_key(key, VALUE_STREAM, tick, start),
        get_chunk_key(key, PREDICTION_NOISE_STREAM, tick, start),
        get_chunk_key(key, OUTSIDE_BID_STREAM, tick, start),
        _sample_offset(get_chunk_key(key, SHARED_VALUE_STREAM, tick, start), 0),
    )


@jit_inline
def _sample_offset(key: Key, bidder_index: int) -> np.uint64:
    return np.uint64(sample_table_offset(key, bidder_index))


@jit_inline
def write_shared_terms(
    draws: ChunkDraws, params: Record, tables: FactorTables, is_lognormal: bool, out: Array
) -> None:
    """Write the lognormal factor, or else the normal term, that all bidders share."""
    normal_table, offset = tables.normal_table, draws.shared_offset
    sigma, weight = tables.sigmas[params.shared_table], params.shared_weight
    if is_lognormal:
        for i in range(np.uint64(CHUNK_SIZE)):
            out[i] = compute_factor(normal_table[offset + i], sigma)
    else:
        for i in range(np.uint64(CHUNK_SIZE)):
            out[i] = weight * normal_table[offset + i]


@jit_inline
def write_conversion_rates(
    draws: ChunkDraws,
    params: Record,
    tables: FactorTables,
    bidder_index: int,
    mean: np.float32,
    std: np.float32,
    shared_terms: Array,
    out: Array,
) -> None:
    """Write one bidder's true conversion rates to the first `CHUNK_SIZE` entries of `out`."""
    normal_table, offset = tables.normal_table, _sample_offset(draws.value_key, bidder_index)
    if tables.seat_factors.size:
        seat_factors = tables.seat_factors
        for i in range(np.uint64(CHUNK_SIZE)):
            out[i] = fast_min(mean * seat_factors[offset + i] * shared_terms[i], np.float32(1))
        return
    if params.has_lognormal_values:
        sigma = tables.sigmas[params.independent_table]
        for i in range(np.uint64(CHUNK_SIZE)):
            seat_factor = compute_factor(normal_table[offset + i], sigma)
            out[i] = fast_min(mean * seat_factor * shared_terms[i], np.float32(1))
        return
    independent_weight = params.independent_weight
    for i in range(np.uint64(CHUNK_SIZE)):
        rate = mean + std * (independent_weight * normal_table[offset + i] + shared_terms[i])
        out[i] = fast_min(fast_max(rate, np.float32(0)), np.float32(1))


@jit_inline
def get_noise_source(
    draws: ChunkDraws, params: Record, tables: FactorTables, bidder_index: int
) -> tuple[np.uint64, np.float32]:
    """Return the table offset and the sigma of a player's prediction noise in the chunk."""
    return _sample_offset(draws.noise_key, bidder_index), tables.sigmas[params.noise_table]


@jit_function
def write_seat_bids(
    draws: ChunkDraws,
    params: Record,
    normal_table: Array,
    tables: FactorTables,
    all_bid_params: Array,
    budget_states: Array,
    bidders: Array,
) -> None:
    """Write each seat's conversion rates, and the bids that its multiplier makes of them."""
    shared_terms = bidders[all_bid_params.size - 1].bid  # these bids are written last
    write_shared_terms(draws, params, tables, params.has_lognormal_values, shared_terms)
    for index in range(all_bid_params.size):
        bidder, bid_params = bidders[index], all_bid_params[index]
        if bid_params.is_absent:
            for i in range(CHUNK_SIZE):
                bidder.bid[i] = bidder.conversion_rate[i] = 0
            continue
        mean, std, bid_scale = bid_params.rate_mean, bid_params.rate_std, bid_params.bid_scale
        budget_state, rates = budget_states[index], bidder.conversion_rate
        cap, floor = np.float32(budget_state.bid_cap), np.float32(budget_state.bid_floor)
        write_conversion_rates(draws, params, tables, index, mean, std, shared_terms, rates)
        if bid_params.has_prediction_noise:
            offset, sigma = get_noise_source(draws, params, tables, index)
            for i in range(np.uint64(CHUNK_SIZE)):
                noise = compute_factor(normal_table[offset + i], sigma)
                bidder.bid[i] = apply_bid_limits(bid_scale * (rates[i] * noise), cap, floor)
        else:
            for i in range(CHUNK_SIZE):
                bidder.bid[i] = apply_bid_limits(bid_scale * rates[i], cap, floor)


@jit_function
def write_outside_bids(
    draws: ChunkDraws,
    params: Record,
    tables: FactorTables,
    mean_bid: np.float32,
    reserve: np.float32,
    bidders: Array,
) -> None:
    """Write the bids of the outside bidders, which are the first entries of `bidders`."""
    normal_table, sigma = tables.normal_table, tables.sigmas[params.outside_table]
    shared_factors = bidders[0].conversion_rate  # it is zeroed again below
    write_shared_terms(draws, params, tables, True, shared_factors)
    for index in range(params.outside_bids):
        bidder, offset = bidders[index], _sample_offset(draws.outside_key, index)
        for i in range(np.uint64(CHUNK_SIZE)):
            bid = mean_bid * compute_factor(normal_table[offset + i], sigma) * shared_factors[i]
            bidder.bid[i] = bid if bid >= reserve else np.float32(0)
    for i in range(CHUNK_SIZE):
        shared_factors[i] = 0


@jit_function
def accumulate_noisy_values(
    draws: ChunkDraws,
    params: Record,
    tables: FactorTables,
    count: int,
    all_bid_params: Array,
    bidders: Array,
    ranked_slots: Array,
) -> None:
    """Add the exposed ads of a settled chunk to the sums of the seats with prediction noise."""
    for rank in range(ranked_slots.size - 1):
        slot = ranked_slots[rank]
        for i in range(count):
            index = np.int64(slot.bidder_index[i])
            if index < all_bid_params.size and all_bid_params[index].has_prediction_noise:
                rate = bidders[index].conversion_rate[i] * slot.exposed[i]
                offset, sigma = get_noise_source(draws, params, tables, int(index))
                noise = compute_factor(tables.normal_table[offset + np.uint64(i)], sigma)
                all_bid_params[index].exposed_rate_sum += rate
                all_bid_params[index].exposed_noisy_rate_sum += rate * noise
