"""The reset and step kernels of a replay, which read values, prices and outcomes from the log."""

from typing import Any, NamedTuple

import numpy as np

from autobid_env.auction.buffers import UNLIMITED_BUDGET, AuctionBuffers, apply_bid_limits
from autobid_env.auction.chunks import (
    begin_auctions,
    read_chunk_results,
    run_auction_chunks,
    write_chunk_bids,
)
from autobid_env.auction.settlement import reset_budget_state
from autobid_env.bidding.impression_bid_buffer import (
    BID,
    CLEARING_PRICE,
    CONVERTED,
    EXPOSED,
    PRICE,
    SLOT,
    read_external_bids,
    write_impression_results,
)
from autobid_env.bidding.landscape.shading import ShadingTable, shade_bid
from autobid_env.bidding.replay.ranges import find_tick_start
from autobid_env.bidding.replay.state import LogColumns, ReplayState
from autobid_env.bidding.seat import (
    compute_reward,
    get_remaining_budget,
    record_auction_totals,
    update_multiplier,
)
from autobid_env.bidding.state import NO_BID_BUFFER, Workspace
from autobid_env.bidding.statistics import record_tick, set_forecast
from autobid_env.bidding.streams import CONVERSION_STREAM, SETTLEMENT_STREAM, TIE_BREAK_STREAM
from autobid_env.utils.jit import jit_function, jit_inline, jit_inline_ir, jit_kernel
from autobid_env.utils.rng import Key, sample_permutation, sample_uniform, split_key
from autobid_env.utils.types import Array, ArrayTuple, Record

AUCTIONNET_RESERVE = 1e-4


class LoggedBidSource(NamedTuple):
    """One environment's arrays during the auctions of a log that has every seat's bid."""

    log: LogColumns
    seats: Array
    cursors: Array
    tie_break_order: Array
    bid_params: Array
    buffers: AuctionBuffers
    bid_buffer: Array


@jit_kernel
def reset_envs(env_indices: Array, state_arrays: ArrayTuple, log_arrays: ArrayTuple) -> None:
    """Sample each environment's tie-break order, and compute its first forecast."""
    state, log = ReplayState(*state_arrays), LogColumns(*log_arrays)
    for env_index in env_indices:
        key = split_key(state.episodes[env_index].key, TIE_BREAK_STREAM)
        sample_permutation(key, state.tie_break_order[env_index])
        _advance_cursors(state, log, env_index)


@jit_kernel
def step_envs(
    env_indices: Array,
    state_arrays: ArrayTuple,
    auction_arrays: ArrayTuple,
    workspace_arrays: ArrayTuple,
    bid_buffer: Array,
    log_arrays: ArrayTuple,
    shading_arrays: ArrayTuple,
) -> None:
    """Replay one tick of each environment that is not done."""
    state, log = ReplayState(*state_arrays), LogColumns(*log_arrays)
    buffers, workspace = AuctionBuffers(*auction_arrays), Workspace(*workspace_arrays)
    params, shading = state.params[0], ShadingTable(*shading_arrays)
    for env_index in env_indices:
        episode, seats = state.episodes[env_index], state.seats[env_index]
        cursors, rewards = state.cursors[env_index], state.rewards[env_index]
        for seat_index in range(seats.size):
            rewards[seat_index] = 0.0
        if state.done[env_index]:
            continue
        for index in range(seats.size):
            seat, cursor = seats[index], cursors[index]
            if not cursor.is_controlled:
                continue
            update_multiplier(seat, index, episode.key, workspace.observation)
            if get_remaining_budget(seat) < params.min_budget:
                seat.multiplier = 0.0
            if not params.runs_auctions:
                key = split_key(split_key(episode.key, CONVERSION_STREAM), index)
                rewards[index] = _replay_prices(params, log, shading, seat, cursor, key, bid_buffer)
        if params.runs_auctions:
            order, bid_params = state.tie_break_order[env_index], workspace.bid_params
            source = LoggedBidSource(log, seats, cursors, order, bid_params, buffers, bid_buffer)
            _replay_auctions(source, episode, rewards)
        episode.tick += 1
        state.done[env_index] = episode.tick == state.traffic_profile.size
        _advance_cursors(state, log, env_index)


@jit_inline
def get_value(params: Record, log: LogColumns, episode_range: Record, row: Any) -> float:
    """Return a row's predicted value. A worth logged only after conversions would leak them."""
    if not params.use_revenue:
        return log.value[row]
    if episode_range.has_predicted_revenue:
        return log.value[row] * log.worth[row]
    return log.value[row] * episode_range.mean_revenue


@jit_function
def _replay_prices(
    params: Record,
    log: LogColumns,
    shading: ShadingTable,
    seat: Record,
    cursor: Record,
    key: Key,
    bid_buffer: Array,
) -> float:
    """Replay a tick against one price per impression, and return the seat's reward."""
    budget, multiplier = get_remaining_budget(seat), seat.multiplier
    episode_range, noise_factor = cursor.episode_range, np.float32(seat.noise_factor)
    has_external_bids = seat.bid_buffer_offset != NO_BID_BUFFER
    has_drawn_prices, shades_bids = log.max_identified_bid.size > 0, len(shading.bids) > 0
    wins = cost = value_won = rate_sum = conversions = revenue = drawn_wins = 0.0
    bid_count = unidentified_count = 0
    for row in range(np.uint64(cursor.tick_start), np.uint64(cursor.tick_stop)):
        price, value = log.price[row], get_value(params, log, episode_range, row)
        bid, is_bidding = multiplier * value, multiplier > 0
        column = seat.bid_buffer_offset + np.int64(row) - cursor.tick_start
        if has_external_bids:
            bid, bid_buffer[CLEARING_PRICE, column] = noise_factor * bid_buffer[BID, column], price
            is_bidding = bid > 0
        is_affordable = is_bidding & (budget - cost >= price)
        max_identified_bid = log.max_identified_bid[row] if has_drawn_prices else np.inf
        bid_count += is_affordable
        # Shading only lowers a bid, so it cannot change the result of one below both of these.
        if not (bid >= min(price, max_identified_bid)) & is_affordable:
            continue
        is_first_price, weight = _is_first_price(params, log, row), 1.0
        if shades_bids and is_first_price:
            bid = _shade_row_bid(log, shading, episode_range.shading_index, row, bid)
        unidentified_count += bid > max_identified_bid
        if bid < price:
            continue
        payment = min(bid, budget - cost) if is_first_price else price
        if log.weight.size:  # the seat buys as many of the row's auctions as it can afford
            weight = log.weight[row]
            weight = (budget - cost) / payment if weight * payment > budget - cost else weight
        outcome, outcome_revenue = _get_outcome(params, log, episode_range, key, row)
        wins, cost = wins + weight, min(cost + weight * payment, budget)
        value_won, rate_sum = value_won + weight * value, rate_sum + weight * log.value[row]
        conversions, revenue = conversions + weight * outcome, revenue + weight * outcome_revenue
        if has_drawn_prices:  # a second price depends on the draw even if the win does not
            drawn_wins += weight * (log.min_certain_bid[row] > bid * is_first_price)
        if has_external_bids:
            bid_buffer[SLOT, column] = bid_buffer[EXPOSED, column] = 1
            bid_buffer[PRICE, column], bid_buffer[CONVERTED, column] = payment, outcome
    cursor.conversions += conversions
    cursor.expected_conversions += episode_range.calibration_factor * rate_sum
    cursor.revenue += revenue
    cursor.drawn_wins += drawn_wins
    cursor.bids += bid_count
    cursor.unidentified_bids += unidentified_count
    scored_outcome = revenue if params.use_revenue else conversions
    record_tick(seat.stats, multiplier, wins, cost, value_won, scored_outcome, cursor.mean_price)
    return compute_reward(seat, episode_range.calibration_factor * value_won)


@jit_inline
def _is_first_price(params: Record, log: LogColumns, row: Any) -> bool:
    return bool(log.auction_type[row] > 0 if params.has_mixed_pricing else params.is_first_price)


@jit_inline
def _shade_row_bid(
    log: LogColumns, shading: ShadingTable, index: int, row: Any, bid: float
) -> float:
    """Return the shaded `bid`, which is raised to the row's floor if `bid` covers that."""
    shaded_bid = shade_bid(shading, index, log.value[row], bid)
    return max(shaded_bid, min(log.floor[row], bid)) if log.floor.size else shaded_bid


@jit_inline
def _get_outcome(
    params: Record, log: LogColumns, episode_range: Record, key: Key, row: Any
) -> tuple[float, float]:
    """Return a won row's conversions and revenue: as logged, or else drawn from its true rate."""
    is_logged = log.conversion.size > 0
    outcome = np.float64(log.conversion[row]) if is_logged else 0.0
    if not is_logged or (params.draws_lost_outcomes and outcome == 0 and log.won[row] == 0):
        draw = sample_uniform(key, np.int64(row) - episode_range.start)
        outcome, is_logged = (
            np.float64(draw < episode_range.calibration_factor * log.value[row]),
            False,
        )
    if outcome == 0 or log.worth.size == 0:
        return outcome, 0.0
    has_row_worth = is_logged or episode_range.has_predicted_revenue
    return outcome, outcome * (log.worth[row] if has_row_worth else episode_range.mean_revenue)


@jit_inline_ir
def _replay_auctions(source: LoggedBidSource, episode: Record, rewards: Array) -> None:
    """Run a tick's full auctions, with the controlled seats' bids in place of their logged ones."""
    context, budget_states = source.buffers.context[0], source.buffers.budget_states
    order, cursors = source.tie_break_order, source.cursors
    count = begin_auctions(context, cursors[0].tick_stop - cursors[0].tick_start, 1.0)
    for index in range(order.size):
        seat, cursor = source.seats[order[index]], cursors[order[index]]
        bid_params = source.bid_params[index]
        bid_params.bid_scale, bid_params.bid_buffer_offset = (
            seat.noise_factor,
            seat.bid_buffer_offset,
        )
        if seat.bid_buffer_offset == NO_BID_BUFFER:
            max_bid = seat.multiplier * cursor.max_value
        else:
            max_bid = bid_params.bid_scale * seat.max_bid
        budget = get_remaining_budget(seat) if cursor.is_controlled else UNLIMITED_BUDGET
        reset_budget_state(context, budget_states[index], budget, max_bid, AUCTIONNET_RESERVE, 1.0)
    run_auction_chunks(source, source.buffers, count, episode.key, SETTLEMENT_STREAM, episode.tick)
    for index in range(order.size):
        seat, cursor = source.seats[order[index]], cursors[order[index]]
        if cursor.is_controlled:
            budget_state = budget_states[index]
            cursor.conversions += budget_state.conversions
            cursor.expected_conversions += budget_state.expected_conversions
            price = context.clearing_price_sum / count if count else cursor.mean_price
            rewards[order[index]] = record_auction_totals(seat, budget_state, 1.0, 1.0, price)


@write_chunk_bids.register
def _write_chunk_bids(source: LoggedBidSource, start: int, count: int) -> None:
    bidders, budget_states = source.buffers.bidders, source.buffers.budget_states
    for index in range(source.tie_break_order.size):
        seat_index, bidder = source.tie_break_order[index], bidders[index]
        cursor, cap = source.cursors[seat_index], budget_states[index].bid_cap
        column = source.log.value if cursor.is_controlled else source.log.bid
        values = column[cursor.tick_start + start :]
        multiplier = source.seats[seat_index].multiplier if cursor.is_controlled else 1.0
        for i in range(count):
            bidder.conversion_rate[i] = values[i]
            bidder.bid[i] = apply_bid_limits(multiplier * values[i], cap, AUCTIONNET_RESERVE)
    if source.bid_buffer.size:
        read_external_bids(
            source.bid_buffer, start, count, source.bid_params, budget_states, bidders
        )


@read_chunk_results.register
def _read_chunk_results(source: LoggedBidSource, start: int, count: int) -> None:
    if source.bid_buffer.size:
        bidders, slots = source.buffers.bidders, source.buffers.ranked_slots
        write_impression_results(source.bid_buffer, start, count, source.bid_params, bidders, slots)


@jit_function
def _advance_cursors(state: ReplayState, log: LogColumns, env_index: int) -> None:
    tick = state.episodes[env_index].tick
    for index in range(state.seats.shape[1]):
        stats, cursor = state.seats[env_index, index].stats, state.cursors[env_index, index]
        _advance_cursor(state.params[0], log, stats, cursor, state.traffic_profile, tick)


@jit_inline_ir
def _advance_cursor(
    params: Record, log: LogColumns, stats: Record, cursor: Record, profile: Array, tick: int
) -> None:
    """Move to the rows of `tick`. An empty tick keeps the previous mean value and mean price."""
    episode_range, tick_count = cursor.episode_range, profile.size
    cursor.tick_start = cursor.tick_stop if tick else episode_range.start
    cursor.tick_stop = find_tick_start(
        episode_range, log.time, min(tick + 1, tick_count), tick_count
    )
    if cursor.is_controlled:
        count = value_sum = price_sum = max_value = 0.0
        for row in range(np.uint64(cursor.tick_start), np.uint64(cursor.tick_stop)):
            value = get_value(params, log, episode_range, row)
            weight = log.weight[row] if log.weight.size else 1.0
            count, value_sum = count + weight, value_sum + weight * value
            price_sum += weight * log.price[row]
            max_value = value if value > max_value else max_value
        cursor.max_value = max_value
        cursor.mean_price = price_sum / count if count else cursor.mean_price
        mean_value = value_sum / count if count else stats.forecast_mean_value
        set_forecast(stats, profile[tick] if tick < tick_count else 0.0, count, mean_value)


@jit_kernel
def write_seat_values(
    param_array: Array, log_arrays: ArrayTuple, cursors: Array, seat_index: int, out: Array
) -> None:
    """Write one seat's predicted values for the next tick."""
    log, cursor = LogColumns(*log_arrays), cursors[seat_index]
    for i in range(out.size):
        out[i] = get_value(param_array[0], log, cursor.episode_range, cursor.tick_start + i)
