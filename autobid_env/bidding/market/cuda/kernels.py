"""The CUDA kernels around the auctions. Each thread calls the CPU's functions for one seat.

A kernel's parameters that are named as fields of `DeviceState` receive those arrays.
"""

import math

import numpy as np

from autobid_env.auction.chunks import begin_auctions
from autobid_env.bidding.actions import decode_action
from autobid_env.bidding.constraint_cost import compute_seat_excess
from autobid_env.bidding.market.seat import (
    begin_seat_tick,
    end_seat_tick,
    reset_seat,
    update_seat_forecast,
)
from autobid_env.bidding.market.traffic import PRICE_SHOCK, sample_traffic
from autobid_env.bidding.observations import (
    DEFAULT,
    write_auctionnet_observation,
    write_default_observation,
)
from autobid_env.bidding.seat import TOTAL_NAMES, update_multiplier, write_totals
from autobid_env.bidding.streams import TIE_BREAK_STREAM
from autobid_env.utils.cuda import cuda
from autobid_env.utils.rng import sample_permutation, split_key
from autobid_env.utils.types import Array

FEATURE_COUNT, TOTAL_COUNT = len(DEFAULT), len(TOTAL_NAMES)


def reset_markets(
    env_indices: Array,
    keys: Array,
    params: Array,
    tie_break_order: Array,
    daily_profile: Array,
    day_fractions: Array,
    traffic_profiles: Array,
    shock_factors: Array,
    impression_counts: Array,
) -> None:
    """One thread per market: sample its traffic and its tie-break order."""
    thread = cuda.grid(1)
    if thread < env_indices.size:
        env = env_indices[thread]
        sample_traffic(
            keys[env],
            params[env],
            daily_profile,
            day_fractions,
            traffic_profiles[env],
            shock_factors[env],
            impression_counts[env],
        )
        sample_permutation(split_key(keys[env], TIE_BREAK_STREAM), tie_break_order[env])


def reset_seats(
    env_indices: Array,
    keys: Array,
    params: Array,
    seats: Array,
    tie_break_order: Array,
    traffic_profiles: Array,
    shock_factors: Array,
    impression_counts: Array,
    normal_table: Array,
) -> None:
    """One thread per seat: sample its hidden bias and its first forecast."""
    thread, seat_count = cuda.grid(1), tie_break_order.shape[1]
    if thread < env_indices.size * seat_count:
        env, seat_index = env_indices[thread // seat_count], thread % seat_count
        seat = seats[env * seat_count + seat_index]
        reset_seat(seat, seat_index, params[env], keys[env])
        update_seat_forecast(
            seat,
            seat_index,
            params[env],
            keys[env],
            traffic_profiles[env],
            shock_factors[env],
            impression_counts[env],
            normal_table,
        )


def set_heuristic_keys(seat_indices: Array, heuristic_keys: Array, seats: Array) -> None:
    i = cuda.grid(1)
    if i < seat_indices.size:
        seats[seat_indices[i]].heuristic.key = heuristic_keys[i]


def submit_actions(seat_indices: Array, actions: Array, action_base: float, seats: Array) -> None:
    """One thread per action. One that is not finite bids nothing."""
    i = cuda.grid(1)
    if i < seat_indices.size:
        seat = seats[seat_indices[i]]
        if math.isfinite(actions[i]):
            seat.multiplier = decode_action(actions[i], seat.stats.cpa, action_base)
        else:
            seat.multiplier = 0.0


def begin_tick(
    keys: Array,
    params: Array,
    contexts: Array,
    seats: Array,
    budget_states: Array,
    bid_params: Array,
    tie_break_order: Array,
    shock_factors: Array,
    impression_counts: Array,
) -> None:
    """One thread per bidder: run its heuristic, and set its bid parameters and limits."""
    thread, seat_count = cuda.grid(1), tie_break_order.shape[1]
    if thread >= seats.size:
        return
    env, bidder_index = thread // seat_count, thread % seat_count
    seat_index, context = tie_break_order[env, bidder_index], contexts[env]
    seat = seats[env * seat_count + seat_index]
    tick = seat.stats.tick
    if bidder_index == 0:
        context.tick = tick
    if tick == seat.stats.tick_count:
        return
    count, shock_factor = impression_counts[env, tick], shock_factors[env, tick, PRICE_SHOCK]
    if bidder_index == 0:
        context.sampled_count = begin_auctions(context, count, params[env].sample)
    update_multiplier(seat, seat_index, keys[env], cuda.local.array(FEATURE_COUNT, np.float32))
    budget_state = budget_states[thread]
    begin_seat_tick(
        seat, params[env], context, count, shock_factor, budget_state, bid_params[thread]
    )


def end_tick(
    keys: Array,
    params: Array,
    contexts: Array,
    seats: Array,
    budget_states: Array,
    bid_params: Array,
    rewards: Array,
    tie_break_order: Array,
    traffic_profiles: Array,
    shock_factors: Array,
    impression_counts: Array,
    normal_table: Array,
    delay_schedule: Array,
    pending_reports: Array,
) -> None:
    """One thread per bidder: record the tick, and sample the next one's forecast."""
    thread, seat_count = cuda.grid(1), tie_break_order.shape[1]
    if thread >= seats.size:
        return
    env, bidder_index = thread // seat_count, thread % seat_count
    seat_index, context = tie_break_order[env, bidder_index], contexts[env]
    flat_index = env * seat_count + seat_index
    seat = seats[flat_index]
    if context.tick == seat.stats.tick_count:
        rewards[flat_index] = 0.0
        return
    rewards[flat_index] = end_seat_tick(
        seat,
        bidder_index,
        params[env],
        keys[env],
        context,
        context.sampled_count,
        budget_states[thread],
        bid_params[thread],
        delay_schedule,
        pending_reports[thread],
    )
    update_seat_forecast(
        seat,
        seat_index,
        params[env],
        keys[env],
        traffic_profiles[env],
        shock_factors[env],
        impression_counts[env],
        normal_table,
    )


def observe_seats(seat_indices: Array, out: Array, seats: Array) -> None:
    """One thread per observation. The width of `out` selects the observation set."""
    i = cuda.grid(1)
    if i < seat_indices.size:
        if out.shape[1] == FEATURE_COUNT:
            write_default_observation(seats[seat_indices[i]].stats, out[i])
        else:
            write_auctionnet_observation(seats[seat_indices[i]].stats, out[i])


def summarize_seats(seat_indices: Array, out: Array, seats: Array, rewards: Array) -> None:
    """One thread per seat: write its totals, its constraint total and its last reward."""
    i = cuda.grid(1)
    if i < seat_indices.size:
        seat = seats[seat_indices[i]]
        write_totals(seat, out[i])
        out[i, TOTAL_COUNT] = compute_seat_excess(seat)
        out[i, TOTAL_COUNT + 1] = rewards[seat_indices[i]]
