"""The CUDA kernel that runs one tick's auctions, with one thread block per market.

In each chunk, thread i first ranks and prices impression i. Thread b then settles the wins of
bidder b in impression order. If a bidder passes its recheck threshold, the chunk is committed only
up to that impression, and the rest is ranked again under the new cap. So budgets bind as on the
CPU, and no sum depends on the order in which threads run.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, FIRST_PRICE, GSP, apply_bid_limits
from autobid_env.auction.chunks import get_chunk_key
from autobid_env.auction.ranking import BIDDER_INDEX_MASK
from autobid_env.auction.settlement import (
    CONVERSION_STREAM,
    EXPOSURE_STREAM,
    refund_overspend,
    update_bid_cap,
)
from autobid_env.bidding.market.params import compute_factor
from autobid_env.bidding.market.traffic import PRICE_SHOCK
from autobid_env.bidding.streams import (
    OUTSIDE_BID_STREAM,
    PREDICTION_NOISE_STREAM,
    SETTLEMENT_STREAM,
    SHARED_VALUE_STREAM,
    VALUE_STREAM,
)
from autobid_env.utils.cuda import cuda, get_float_bits
from autobid_env.utils.numeric import fast_max, fast_min
from autobid_env.utils.rng import sample_table_offset, sample_uniform32, split_key
from autobid_env.utils.types import Array

MEAN, STD, SCALE, CAP, FLOOR, RANK_WEIGHT = range(BID_FIELD_COUNT := 6)
VALUE_OFFSET, NOISE_OFFSET = range(2)
NO_NOISE = -1
WARP_SIZE = 32
MASK_WORD_COUNT = CHUNK_SIZE // WARP_SIZE
"""A shape must hold only constants. An expression would need dynamic shared memory."""
f32, i32, u32 = np.float32, np.int32, np.uint32


def get_block_size(bidder_count: int) -> int:
    return -(-bidder_count // CHUNK_SIZE) * CHUNK_SIZE


def sample_factor(tables: Any, table_index: Any, position: Any) -> np.float32:
    """Return an entry of the CPU's factor table `table_index`."""
    _, _, normal_table, table_sigmas = tables
    return f32(compute_factor(normal_table[position], table_sigmas[table_index]))


@cache
def make_auction_kernel(block_size: int, slot_count: int, has_effects: bool) -> Callable[..., None]:
    """Specialize the kernel, so that a thread's ranking stays in registers.

    `has_effects` is false if no market has impression effects or outside bids.
    """
    rank_count, is_wide = slot_count + 1, block_size > CHUNK_SIZE
    key_type: Any = np.int64 if is_wide else np.int32
    index_shift, index_mask = (16, 0xFFFF) if is_wide else (0, BIDDER_INDEX_MASK)

    def sample_bid(market: Any, tables: Any, bidder: Any, i: Any) -> tuple[Any, Any]:
        """Return a bidder's weighted bid and conversion rate on impression `i` of the chunk."""
        params, seat_count, shared_draw, shared_factor = market
        bid_fields, offsets, normal_table, _ = tables
        mean, std = bid_fields[bidder, MEAN], bid_fields[bidder, STD]
        position = u32(offsets[bidder, VALUE_OFFSET] + i)
        if not has_effects:
            value = rate = fast_max(mean + std * normal_table[position], f32(0))
        elif bidder >= seat_count:
            value, rate = (
                mean * sample_factor(tables, params.outside_table, position) * shared_factor,
                f32(0),
            )
        else:
            if params.has_lognormal_values:
                rate = (
                    mean * sample_factor(tables, params.independent_table, position) * shared_factor
                )
            else:
                rate = mean + std * (
                    params.independent_weight * normal_table[position] + shared_draw
                )
            value = rate = fast_min(fast_max(rate, f32(0)), f32(1))
            if offsets[bidder, NOISE_OFFSET] != NO_NOISE:
                value *= sample_factor(
                    tables, params.noise_table, offsets[bidder, NOISE_OFFSET] + i
                )
        bid = bid_fields[bidder, SCALE] * value
        return apply_bid_limits(bid, bid_fields[bidder, CAP], bid_fields[bidder, FLOOR]), rate

    def rank_bids(market: Any, tables: Any, bidder_count: int, i: Any, top_keys: Array) -> None:
        """Write the highest sort keys, which order bids as `auction.ranking` does."""
        for rank in range(rank_count):
            top_keys[rank] = -1
        for index in range(bidder_count):
            bidder = u32(index)  # an unsigned index needs no test for wraparound
            bits = get_float_bits(sample_bid(market, tables, bidder, i)[0]) & ~BIDDER_INDEX_MASK
            key = key_type(key_type(bits) << index_shift | bidder)
            for rank in range(rank_count):
                top_keys[rank], key = max(top_keys[rank], key), min(top_keys[rank], key)

    def compute_price(
        pricing: int, bids: Array, rank: int, floor: np.float32, exposures: Array
    ) -> np.float32:
        """Return the weighted price of a sold slot, by the formulas of `auction.pricing`."""
        bid = bids[rank]
        if pricing == FIRST_PRICE:
            return f32(bid)
        if pricing == GSP:
            return f32(fast_max(fast_min(bids[rank + 1], bid), floor))
        price = f32(0)
        for lower in range(rank + 1, rank_count):
            drop = exposures[lower - 1] - (exposures[lower] if lower < slot_count else 0.0)
            threshold = fast_max(fast_min(bids[lower], bid), floor)
            price = f32(price + drop / exposures[rank] * threshold)
        return f32(fast_min(price, bid))

    def run_auctions(
        keys: Array,
        params: Array,
        contexts: Array,
        budget_states: Array,
        bid_params: Array,
        tie_break_order: Array,
        shock_factors: Array,
        normal_table: Array,
        table_sigmas: Array,
        exposure_probabilities: Array,
    ) -> None:
        bid_fields = cuda.shared.array((block_size, BID_FIELD_COUNT), f32)
        offsets = cuda.shared.array((block_size, 2), i32)
        win_masks = cuda.shared.array((MASK_WORD_COUNT, block_size), u32)
        winners = cuda.shared.array((slot_count, CHUNK_SIZE), i32)
        costs = cuda.shared.array((slot_count, CHUNK_SIZE), f32)
        rates = cuda.shared.array((slot_count, CHUNK_SIZE), f32)
        price_sums = cuda.shared.array(CHUNK_SIZE, np.float64)
        first_stop = cuda.shared.array(1, i32)
        top_keys, top_bids = (
            cuda.local.array(rank_count, key_type),
            cuda.local.array(rank_count, f32),
        )

        env, thread = cuda.blockIdx.x, i32(cuda.threadIdx.x)
        env_params, context, key = params[env], contexts[env], keys[env]
        tick, seat_count = context.tick, tie_break_order.shape[1]
        if tick == shock_factors.shape[1]:
            return
        bidder_count, is_seat = seat_count + env_params.outside_bids, thread < seat_count
        flat_index = env * seat_count + (thread if is_seat else 0)
        budget_state, seat_params = budget_states[flat_index], bid_params[flat_index]
        has_noise = has_effects and is_seat and seat_params.has_prediction_noise
        if is_seat:
            bid_fields[thread, MEAN] = seat_params.rate_mean
            bid_fields[thread, STD] = seat_params.rate_std
            bid_fields[thread, SCALE] = seat_params.bid_scale
            bid_fields[thread, CAP] = budget_state.bid_cap
            bid_fields[thread, FLOOR] = budget_state.bid_floor
            bid_fields[thread, RANK_WEIGHT] = budget_state.rank_weight
        else:
            shock_factor = shock_factors[env, tick, PRICE_SHOCK]
            bid_fields[thread, MEAN] = env_params.outside_mean_bid * shock_factor
            bid_fields[thread, SCALE] = bid_fields[thread, RANK_WEIGHT] = 1
            bid_fields[thread, CAP], bid_fields[thread, FLOOR] = np.inf, context.reserve
        tables = bid_fields, offsets, normal_table, table_sigmas
        weight, threshold = context.sample_weight, budget_state.recheck_spend_threshold
        spend = rate_sum = wins = conversions = price_sum = raw_rate_sum = noisy_rate_sum = 0.0

        for chunk_start in range(0, context.sampled_count, CHUNK_SIZE):
            count, start = i32(min(CHUNK_SIZE, context.sampled_count - chunk_start)), i32(0)
            stream = VALUE_STREAM if is_seat else OUTSIDE_BID_STREAM
            value_key = get_chunk_key(key, stream, tick, chunk_start)
            counter = thread if is_seat else thread - seat_count
            offsets[thread, VALUE_OFFSET] = sample_table_offset(value_key, counter)
            offsets[thread, NOISE_OFFSET] = NO_NOISE
            if has_noise:
                noise_key = get_chunk_key(key, PREDICTION_NOISE_STREAM, tick, chunk_start)
                offsets[thread, NOISE_OFFSET] = sample_table_offset(noise_key, thread)
            shared_draw, shared_factor = f32(0), f32(1)
            if has_effects and thread < CHUNK_SIZE:
                shared_key = get_chunk_key(key, SHARED_VALUE_STREAM, tick, chunk_start)
                position = sample_table_offset(shared_key, 0) + thread
                shared_draw = env_params.shared_weight * normal_table[position]
                shared_factor = sample_factor(tables, env_params.shared_table, position)
            market = env_params, seat_count, shared_draw, shared_factor
            settlement_key = get_chunk_key(key, SETTLEMENT_STREAM, tick, chunk_start)
            exposure_draw = sample_uniform32(split_key(settlement_key, EXPOSURE_STREAM), thread)
            conversion_key = split_key(settlement_key, CONVERSION_STREAM)

            while start < count:
                win_masks[0, thread] = win_masks[1, thread] = 0
                cuda.syncthreads()
                if thread == 0:
                    first_stop[0] = count
                price, is_ranking = context.reserve, start <= thread < count
                if is_ranking:
                    rank_bids(market, tables, bidder_count, thread, top_keys)
                    for rank in range(rank_count):
                        bid, rate = f32(0), f32(0)
                        if top_keys[rank] >= 0:
                            bid, rate = sample_bid(
                                market, tables, top_keys[rank] & index_mask, thread
                            )
                        top_bids[rank] = bid
                        if rank < slot_count:
                            rates[rank, thread] = rate
                    for rank in range(slot_count):
                        price, winners[rank, thread] = context.reserve, -1
                        if top_bids[rank] > 0:
                            winner = i32(top_keys[rank] & index_mask)
                            floor = bid_fields[winner, FLOOR]
                            price = compute_price(
                                env_params.pricing_type,
                                top_bids,
                                rank,
                                floor,
                                exposure_probabilities,
                            )
                            if bid_fields[winner, RANK_WEIGHT] != 1:
                                rank_weight = budget_states[env * seat_count + winner].rank_weight
                                price = f32(price / rank_weight)
                            exposed = f32(exposure_draw < f32(exposure_probabilities[rank]))
                            rate = rates[rank, thread] * exposed
                            draw = sample_uniform32(conversion_key, winner * CHUNK_SIZE + thread)
                            costs[rank, thread], rates[rank, thread] = price * exposed, rate
                            winners[rank, thread] = 2 * winner + (draw < rate)  # bit 0: converted
                            win_bit = u32(u32(1) << thread % WARP_SIZE)
                            cuda.atomic.or_(win_masks, (thread // WARP_SIZE, winner), win_bit)
                cuda.syncthreads()

                stop = count
                while True:  # This repeats once if any bidder passes its threshold before `stop`.
                    new_spend, new_rate_sum, new_raw_sum, new_noisy_sum = spend, rate_sum, 0.0, 0.0
                    new_wins, new_conversions, bidder_stop = i32(0), i32(0), stop
                    cost, rate = f32(0), f32(0)
                    for word in range(MASK_WORD_COUNT):
                        mask = win_masks[word, thread] if is_seat else u32(0)
                        while mask:
                            i = i32(word * WARP_SIZE + cuda.ffs(mask) - 1)
                            if i >= bidder_stop:
                                break
                            mask, slot = u32(mask & u32(mask - u32(1))), 0
                            while winners[slot, i] >> 1 != thread:
                                slot += 1
                            cost, rate = costs[slot, i], rates[slot, i]
                            new_spend, new_rate_sum = new_spend + weight * cost, new_rate_sum + rate
                            new_wins = i32(new_wins + 1)
                            new_conversions = i32(new_conversions + (winners[slot, i] & 1))
                            if has_noise:
                                position = offsets[thread, NOISE_OFFSET] + i
                                new_raw_sum += rate
                                new_noisy_sum += rate * sample_factor(
                                    tables, env_params.noise_table, position
                                )
                            if new_spend > threshold:
                                bidder_stop = i32(i + 1)
                    if bidder_stop < stop:
                        cuda.atomic.min(first_stop, 0, bidder_stop)
                    if not cuda.syncthreads_or(i32(bidder_stop < stop)):
                        break
                    stop = first_stop[0]

                spend, rate_sum, start = new_spend, new_rate_sum, stop
                wins, conversions = wins + new_wins, conversions + new_conversions
                raw_rate_sum, noisy_rate_sum = (
                    raw_rate_sum + new_raw_sum,
                    noisy_rate_sum + new_noisy_sum,
                )
                if is_ranking and thread < stop:
                    price_sum += price
                if is_seat and spend > threshold:
                    budget_state.spend, budget_state.wins = spend, wins
                    budget_state.expected_conversions = rate_sum
                    refund_overspend(context, budget_state, float(cost), float(rate))
                    update_bid_cap(context, budget_state)
                    spend, wins = budget_state.spend, budget_state.wins
                    rate_sum = budget_state.expected_conversions
                    threshold = budget_state.recheck_spend_threshold
                    bid_fields[thread, CAP] = budget_state.bid_cap

        if is_seat:
            budget_state.spend, budget_state.expected_conversions = spend, rate_sum
            budget_state.wins, budget_state.conversions = wins, conversions
            seat_params.exposed_rate_sum = raw_rate_sum
            seat_params.exposed_noisy_rate_sum = noisy_rate_sum
        if thread < CHUNK_SIZE:
            price_sums[thread] = price_sum
        cuda.syncthreads()
        if thread == 0:
            for index in range(CHUNK_SIZE):
                context.clearing_price_sum += price_sums[index]

    return run_auctions
