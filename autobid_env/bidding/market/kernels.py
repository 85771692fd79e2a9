"""The reset and step kernels of the synthetic market.

A variant of the market is a named tuple of arrays. It registers implementations of the four
`on_*` hooks for its type, and has a kernel that passes it to `step_markets`.
"""

from typing import Any, NamedTuple

import numpy as np

from autobid_env.auction.buffers import (
    CHUNK_SIZE,
    UNLIMITED_BUDGET,
    AuctionBuffers,
    apply_bid_limits,
)
from autobid_env.auction.chunks import (
    begin_auctions,
    get_chunk_key,
    read_chunk_results,
    run_auction_chunks,
    write_chunk_bids,
)
from autobid_env.auction.settlement import reset_budget_state
from autobid_env.bidding.impression_bid_buffer import read_external_bids, write_impression_results
from autobid_env.bidding.market.candidates import select_candidates
from autobid_env.bidding.market.generator import get_conversion_rate
from autobid_env.bidding.market.impressions import (
    FactorTables,
    accumulate_noisy_values,
    get_noise_source,
    make_chunk_draws,
    write_conversion_rates,
    write_outside_bids,
    write_seat_bids,
    write_shared_terms,
)
from autobid_env.bidding.market.params import compute_factor
from autobid_env.bidding.market.seat import (
    begin_seat_tick,
    end_seat_tick,
    reset_seat,
    update_seat_forecast,
)
from autobid_env.bidding.market.state import MarketState
from autobid_env.bidding.market.traffic import PRICE_SHOCK, sample_traffic
from autobid_env.bidding.seat import update_multiplier
from autobid_env.bidding.state import Workspace
from autobid_env.bidding.streams import SETTLEMENT_STREAM, TIE_BREAK_STREAM, VALUE_STREAM
from autobid_env.utils.jit import compile_time_dispatch, jit_function, jit_inline_ir, jit_kernel
from autobid_env.utils.rng import Key, sample_permutation, sample_table_offset, split_key
from autobid_env.utils.types import Array, ArrayTuple, Record


class StepContext(NamedTuple):
    """One environment's arrays during a step."""

    variant: Any
    env_index: int
    params: Record
    episode: Record
    seats: Array
    tie_break_order: Array
    rewards: Array
    normal_table: Array
    chunk_maxima: Array
    factor_tables: FactorTables
    price_shock_factor: float
    bid_params: Array
    buffers: AuctionBuffers
    bid_buffer: Array


@compile_time_dispatch
def on_tick_begin(variant: Any, step: StepContext) -> None:
    """Run after the multipliers, bid parameters and budget states are set."""


@compile_time_dispatch
def on_chunk_bids(variant: Any, step: StepContext, start: int) -> None:
    """Run after the bids of the chunk that begins at impression `start` are written."""


@compile_time_dispatch
def on_chunk_settled(variant: Any, step: StepContext, start: int, count: int) -> None:
    """Run after that chunk's `count` impressions are auctioned."""


@compile_time_dispatch
def on_tick_end(variant: Any, step: StepContext) -> None:
    """Run after the statistics and rewards are written."""


@jit_kernel
def reset_envs(env_indices: Array, state_arrays: ArrayTuple) -> None:
    """Sample each environment's traffic, hidden biases, tie-break order and first forecast."""
    state = MarketState(*state_arrays)
    for env_index in env_indices:
        key, params = state.episodes[env_index].key, state.params[env_index]
        sample_traffic(
            key,
            params,
            state.daily_profile,
            state.day_fractions,
            state.traffic_profiles[env_index],
            state.shock_factors[env_index],
            state.impression_counts[env_index],
        )
        seats = state.seats[env_index]
        for seat_index in range(seats.size):
            reset_seat(seats[seat_index], seat_index, params, key)
        sample_permutation(split_key(key, TIE_BREAK_STREAM), state.tie_break_order[env_index])
        _update_forecasts(state, env_index)


@jit_kernel
def step_envs(
    env_indices: Array,
    state_arrays: ArrayTuple,
    auction_arrays: ArrayTuple,
    workspace_arrays: ArrayTuple,
    bid_buffer: Array,
) -> None:
    """Simulate one tick of the plain market in each environment."""
    step_markets(None, env_indices, state_arrays, auction_arrays, workspace_arrays, bid_buffer)


@jit_inline_ir
def step_markets(
    variant: Any,
    env_indices: Array,
    state_arrays: ArrayTuple,
    auction_arrays: ArrayTuple,
    workspace_arrays: ArrayTuple,
    bid_buffer: Array,
) -> None:
    """Simulate one tick of each environment that is not done, calling the hooks of `variant`."""
    state, buffers = MarketState(*state_arrays), AuctionBuffers(*auction_arrays)
    workspace = Workspace(*workspace_arrays)
    context = buffers.context[0]
    for env_index in env_indices:
        episode, rewards = state.episodes[env_index], state.rewards[env_index]
        if state.done[env_index]:
            for seat_index in range(rewards.size):
                rewards[seat_index] = 0.0
            continue
        params, key, tick = state.params[env_index], episode.key, episode.tick
        step = StepContext(
            variant=variant,
            env_index=env_index,
            params=params,
            episode=episode,
            seats=state.seats[env_index],
            tie_break_order=state.tie_break_order[env_index],
            rewards=rewards,
            normal_table=state.normal_table,
            chunk_maxima=state.chunk_maxima,
            factor_tables=FactorTables(state.normal_table, state.table_sigmas, state.seat_factors),
            price_shock_factor=state.shock_factors[env_index, tick, PRICE_SHOCK],
            bid_params=workspace.bid_params,
            buffers=buffers,
            bid_buffer=bid_buffer,
        )
        impression_count = state.impression_counts[env_index, tick]
        sampled_count = begin_auctions(context, impression_count, params.sample)
        _begin_tick(state, env_index, buffers, workspace)
        on_tick_begin(variant, step)
        run_auction_chunks(step, buffers, sampled_count, key, SETTLEMENT_STREAM, tick)
        _end_tick(state, env_index, buffers, workspace.bid_params, sampled_count)
        on_tick_end(variant, step)
        episode.tick += 1
        state.done[env_index] = episode.tick == state.traffic_profiles.shape[1]
        _update_forecasts(state, env_index)


@jit_function
def _begin_tick(
    state: MarketState, env_index: int, buffers: AuctionBuffers, workspace: Workspace
) -> None:
    params, context, episode = (
        state.params[env_index],
        buffers.context[0],
        state.episodes[env_index],
    )
    key, count = episode.key, state.impression_counts[env_index, episode.tick]
    shock_factor = state.shock_factors[env_index, episode.tick, PRICE_SHOCK]
    seats, order = state.seats[env_index], state.tie_break_order[env_index]
    for seat_index in range(seats.size):  # in seat order, branches on the heuristic are predictable
        update_multiplier(seats[seat_index], seat_index, key, workspace.observation)
    for index in range(order.size):
        budget_state, bid_params = buffers.budget_states[index], workspace.bid_params[index]
        seat = seats[order[index]]
        begin_seat_tick(seat, params, context, count, shock_factor, budget_state, bid_params)
    context.pricing = params.pricing_type
    for index in range(order.size, buffers.bidders.size):  # outside bidders, then padding
        budget_state, reserve = buffers.budget_states[index], np.float64(context.reserve)
        reset_budget_state(context, budget_state, UNLIMITED_BUDGET, 0.0, reserve, 1.0)
        for i in range(CHUNK_SIZE):  # the thread's previous episode may have more outside bidders
            buffers.bidders[index].bid[i] = 0


@write_chunk_bids.register
def _write_chunk_bids(step: StepContext, start: int, count: int) -> None:
    bidders, budget_states = step.buffers.bidders, step.buffers.budget_states
    params, tables = step.params, step.factor_tables
    if params.has_impression_effects:
        draws = make_chunk_draws(step.episode, start)
        write_seat_bids(
            draws, params, step.normal_table, tables, step.bid_params, budget_states, bidders
        )
    else:
        key = get_chunk_key(step.episode.key, VALUE_STREAM, step.episode.tick, start)
        if step.variant is None and not step.bid_buffer.size and not params.outside_bids:
            select_candidates(key, step.chunk_maxima, step.bid_params, step.buffers)
        _sample_bids(key, step.normal_table, step.bid_params, step.buffers)
    if step.bid_buffer.size:
        read_external_bids(step.bid_buffer, start, count, step.bid_params, budget_states, bidders)
    on_chunk_bids(step.variant, step, start)
    if params.outside_bids:  # after the hook, since a variant's rules apply to seats only
        draws, reserve = make_chunk_draws(step.episode, start), step.buffers.context[0].reserve
        mean_bid = np.float32(params.outside_mean_bid * step.price_shock_factor)
        write_outside_bids(draws, params, tables, mean_bid, reserve, bidders[step.seats.size :])


@read_chunk_results.register
def _read_chunk_results(step: StepContext, start: int, count: int) -> None:
    on_chunk_settled(step.variant, step, start, count)
    bidders, slots = step.buffers.bidders, step.buffers.ranked_slots
    if step.params.prediction_noise_std > 0:
        draws, tables = make_chunk_draws(step.episode, start), step.factor_tables
        accumulate_noisy_values(draws, step.params, tables, count, step.bid_params, bidders, slots)
    if step.bid_buffer.size:
        write_impression_results(step.bid_buffer, start, count, step.bid_params, bidders, slots)


@jit_function
def _sample_bids(key: Key, normal_table: Array, bid_params: Array, buffers: AuctionBuffers) -> None:
    """Do the work of `write_seat_bids` in one pass, for independent normal rates without noise."""
    context, bidders, budget_states = buffers.context[0], buffers.bidders, buffers.budget_states
    has_candidates = context.threshold_key > 0
    count = min(context.candidate_count, bid_params.size) if has_candidates else bid_params.size
    for position in range(count):
        index = np.uint64(context.candidates[position] if has_candidates else position)
        bidder, params, budget_state = bidders[index], bid_params[index], budget_states[index]
        mean, std, bid_scale = params.rate_mean, params.rate_std, params.bid_scale
        cap, floor = np.float32(budget_state.bid_cap), np.float32(budget_state.bid_floor)
        table_offset = sample_table_offset(key, index)
        for i in range(CHUNK_SIZE):
            rate = get_conversion_rate(mean, std, normal_table, table_offset, i)
            bidder.conversion_rate[i] = rate
            bidder.bid[i] = apply_bid_limits(bid_scale * rate, cap, floor)


@jit_function
def _end_tick(
    state: MarketState,
    env_index: int,
    buffers: AuctionBuffers,
    bid_params: Array,
    sampled_count: int,
) -> None:
    params, context = state.params[env_index], buffers.context[0]
    key = state.episodes[env_index].key
    seats, order = state.seats[env_index], state.tie_break_order[env_index]
    for index in range(order.size):
        state.rewards[env_index, order[index]] = end_seat_tick(
            seats[order[index]],
            index,
            params,
            key,
            context,
            sampled_count,
            buffers.budget_states[index],
            bid_params[index],
            state.delay_schedule,
            state.pending_reports[env_index, index],
        )


@jit_function
def _update_forecasts(state: MarketState, env_index: int) -> None:
    params, key = state.params[env_index], state.episodes[env_index].key
    seats, counts = state.seats[env_index], state.impression_counts[env_index]
    profile, shock_factors = state.traffic_profiles[env_index], state.shock_factors[env_index]
    for index in range(seats.size):
        update_seat_forecast(
            seats[index], index, params, key, profile, shock_factors, counts, state.normal_table
        )


@jit_kernel
def write_seat_values(
    state_arrays: ArrayTuple, env_index: int, seat_index: int, bidder_index: int, out: Array
) -> None:
    """Write one seat's predicted values for the next tick. `out` has one row per chunk."""
    state = MarketState(*state_arrays)
    params, seat = state.params[env_index], state.seats[env_index, seat_index]
    mean, std = seat.value_distribution.rate_mean, seat.value_distribution.rate_std
    tables, bias = (
        FactorTables(state.normal_table, state.table_sigmas, state.seat_factors),
        np.float32(seat.bias),
    )
    for chunk_index in range(len(out)):
        draws = make_chunk_draws(state.episodes[env_index], chunk_index * CHUNK_SIZE)
        values = out[chunk_index]
        write_shared_terms(draws, params, tables, params.has_lognormal_values, values)
        write_conversion_rates(draws, params, tables, bidder_index, mean, std, values, values)
        if seat.is_player and params.prediction_noise_std > 0:
            offset, sigma = get_noise_source(draws, params, tables, bidder_index)
            for i in range(np.uint64(CHUNK_SIZE)):
                values[i] *= compute_factor(state.normal_table[offset + i], sigma)
        for i in range(CHUNK_SIZE):
            values[i] *= bias
