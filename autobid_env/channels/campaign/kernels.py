"""The kernels of a multi-channel campaign. Each tick auctions the channels one after another.

Bidder 0 is the outside market, whose bid is the price to beat. Seat i is bidder 1 + i.
"""

from typing import NamedTuple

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
    run_auction_chunks,
    write_chunk_bids,
)
from autobid_env.auction.settlement import reset_budget_state
from autobid_env.base.compiled_simulator import update_cumulative_reward
from autobid_env.bidding.actions import decode_action
from autobid_env.channels.campaign.generator import (
    IMPRESSION_STREAM,
    SETTLEMENT_STREAM,
    count_impressions,
    get_channel_key,
    sample_channels,
    sample_rate_offset,
    sample_seat_biases,
    write_prices,
)
from autobid_env.channels.campaign.seat import (
    begin_seat_day,
    begin_seat_tick,
    compute_cumulative_objective,
    end_seat_tick,
    get_max_rate,
    report_conversions,
    select_multiplier,
)
from autobid_env.channels.campaign.state import VALUE, ChannelsState
from autobid_env.utils.jit import jit_function, jit_inline_ir, jit_kernel
from autobid_env.utils.numeric import fast_max
from autobid_env.utils.rng import Key
from autobid_env.utils.types import Array, ArrayTuple, Record


class ChannelTick(NamedTuple):
    """One tick of one channel in one environment: the bid source of `run_auction_chunks`."""

    channel: Record
    channel_index: int
    channel_key: Key
    tick: int
    seat_channels: Array
    """Shape (seats, channels)."""
    lognormal_tables: Array
    buffers: AuctionBuffers


@jit_kernel
def reset_envs(env_indices: Array, state_arrays: ArrayTuple) -> None:
    """Sample each environment's channels, and each seat's biases."""
    state = ChannelsState(*state_arrays)
    params, base_channels = state.params[0], state.base_channels
    for env_index in env_indices:
        key, seat_channels = state.episodes[env_index].key, state.seat_channels[env_index]
        sample_channels(params, key, base_channels, state.channels[env_index])
        for seat_index in range(len(seat_channels)):
            sample_seat_biases(params, key, seat_index, base_channels, seat_channels[seat_index])


@jit_kernel
def step_envs(
    env_indices: Array,
    state_arrays: ArrayTuple,
    auction_arrays: ArrayTuple,
    empty_observation: Array,
) -> None:
    """Simulate one tick of each environment that is not done."""
    state, buffers = ChannelsState(*state_arrays), AuctionBuffers(*auction_arrays)
    params, channel_count = state.params[0], state.base_channels.size
    for env_index in env_indices:
        episode, rewards = state.episodes[env_index], state.rewards[env_index]
        if state.done[env_index]:
            for seat_index in range(rewards.size):
                rewards[seat_index] = 0.0
            continue
        for offset in range(channel_count):
            # The order rotates, so that no channel always draws on the shared budget first.
            channel_index = (episode.tick + offset) % channel_count
            _step_channel(state, env_index, channel_index, buffers, empty_observation)
        episode.tick += 1
        state.done[env_index] = episode.tick == params.days * params.ticks
        for seat_index in range(rewards.size):
            seat = state.seats[env_index, seat_index]
            seat_channels = state.seat_channels[env_index, seat_index]
            total = compute_cumulative_objective(seat, seat_channels, params, params.reward_type)
            rewards[seat_index] = update_cumulative_reward(seat, total)
            if episode.tick % params.ticks == 0 and not state.done[env_index]:
                begin_seat_day(seat, seat_channels)


@jit_inline_ir
def _step_channel(
    state: ChannelsState,
    env_index: int,
    channel_index: int,
    buffers: AuctionBuffers,
    empty_observation: Array,
) -> None:
    params, context, budget_states = state.params[0], buffers.context[0], buffers.budget_states
    seats, seat_channels = state.seats[env_index], state.seat_channels[env_index]
    channel, tick = state.channels[env_index, channel_index], state.episodes[env_index].tick
    key = get_channel_key(state.episodes[env_index].key, channel_index)
    impression_count = count_impressions(params, channel, state.traffic_cdf[channel_index], tick)
    sampled_count = begin_auctions(context, impression_count, params.sample)
    context.pricing = channel.pricing

    reset_budget_state(context, budget_states[0], UNLIMITED_BUDGET, 0.0, 0.0, 1.0)
    max_rate = get_max_rate(params, channel)
    for index in range(seats.size):
        seat, seat_channel = seats[index], seat_channels[index, channel_index]
        multiplier = select_multiplier(
            seat, seat_channel, index, params, key, tick, empty_observation
        )
        begin_seat_tick(seat, seat_channel, multiplier, max_rate, context, budget_states[1 + index])

    tables = state.lognormal_tables
    source = ChannelTick(channel, channel_index, key, tick, seat_channels, tables, buffers)
    _run_auctions(source, sampled_count)

    sample_weight, delay_schedule = context.sample_weight, state.delay_schedules[channel_index]
    for index in range(seats.size):
        seat, seat_channel = seats[index], seat_channels[index, channel_index]
        budget_state = budget_states[1 + index]
        end_seat_tick(
            seat, seat_channel, index, params, channel, key, tick, sample_weight, budget_state
        )
        state.tick_values[env_index, index, channel_index, tick] = seat_channel.last_tick[VALUE]
        pending_reports = state.pending_reports[env_index, index, channel_index]
        report_conversions(seat_channel, index, params, key, tick, delay_schedule, pending_reports)


@jit_function
def _run_auctions(source: ChannelTick, sampled_count: int) -> None:
    key, tick = source.channel_key, source.tick
    run_auction_chunks(source, source.buffers, sampled_count, key, SETTLEMENT_STREAM, tick)


@write_chunk_bids.register
def _write_chunk_bids(source: ChannelTick, start: int, count: int) -> None:
    bidders, tables = source.buffers.bidders, source.lognormal_tables
    key = get_chunk_key(source.channel_key, IMPRESSION_STREAM, source.tick, start)
    write_prices(source.channel, tables[source.channel_index], key, CHUNK_SIZE, bidders[0].bid)
    mean_rate, seat_count = np.float32(source.channel.rate), len(source.seat_channels)
    for index in range(seat_count):
        bidder, seat_channel = bidders[1 + index], source.seat_channels[index, source.channel_index]
        rate_factors = tables[-1, sample_rate_offset(key, index, seat_count) :]
        bid_scale = np.float32(seat_channel.applied_multiplier * seat_channel.bias)
        bid_cap = np.float32(source.buffers.budget_states[1 + index].bid_cap)
        for i in range(CHUNK_SIZE):
            rate = mean_rate * rate_factors[i]
            bidder.conversion_rate[i] = rate
            bidder.bid[i] = apply_bid_limits(bid_scale * rate, bid_cap, np.float32(0))


@jit_kernel
def write_multipliers(
    seats: Array, seat_channels: Array, seat_indices: Array, actions: Array, action_base: float
) -> None:
    """Set the multipliers of flat `seat_indices` from `actions` of shape (seats, channels)."""
    for i in range(seat_indices.size):
        env_index, seat_index = divmod(seat_indices[i], seats.shape[1])
        cpa = seats[env_index, seat_index].cpa
        for channel_index in range(seat_channels.shape[2]):
            multiplier = decode_action(actions[i, channel_index], cpa, action_base)
            seat_channels[env_index, seat_index, channel_index].multiplier = multiplier


@jit_kernel
def write_objectives(
    state_arrays: ArrayTuple, seat_indices: Array, reward_type: int, out: Array
) -> None:
    """Write `compute_cumulative_objective` for each of the flat `seat_indices`."""
    state = ChannelsState(*state_arrays)
    for i in range(seat_indices.size):
        env_index, index = divmod(seat_indices[i], state.seats.shape[1])
        seat, seat_channels = state.seats[env_index, index], state.seat_channels[env_index, index]
        out[i] = compute_cumulative_objective(seat, seat_channels, state.params[0], reward_type)


@jit_kernel
def write_impressions(
    state_arrays: ArrayTuple,
    env_index: int,
    seat_index: int,
    channel_index: int,
    day: int,
    multipliers: Array,
    out: Array,
) -> None:
    """Write one seat's true rates, prices to beat and ticks on `day` to the three rows of `out`.

    The other seats bid `multipliers`, of shape (steps, seats, channels).
    """
    state = ChannelsState(*state_arrays)
    params, channel = state.params[0], state.channels[env_index, channel_index]
    seat_channels, tables = state.seat_channels[env_index], state.lognormal_tables
    channel_key = get_channel_key(state.episodes[env_index].key, channel_index)
    mean_rate, seat_count, offset = np.float32(channel.rate), len(seat_channels), 0
    for tick in range(day * params.ticks, (day + 1) * params.ticks):
        tick_size = count_impressions(params, channel, state.traffic_cdf[channel_index], tick)
        for start in range(0, tick_size, CHUNK_SIZE):
            key = get_chunk_key(channel_key, IMPRESSION_STREAM, tick, start)
            count = min(CHUNK_SIZE, tick_size - start)
            rates, prices, ticks = out[0, offset:], out[1, offset:], out[2, offset:]
            write_prices(channel, tables[channel_index], key, count, prices)
            for index in range(seat_count):
                rate_factors = tables[-1, sample_rate_offset(key, index, seat_count) :]
                bias = seat_channels[index, channel_index].bias
                bid_scale = np.float32(multipliers[tick, index, channel_index] * bias)
                for i in range(count):
                    rate = mean_rate * rate_factors[i]
                    if index == seat_index:
                        rates[i], ticks[i] = rate, tick
                    else:
                        prices[i] = fast_max(prices[i], bid_scale * rate)
            offset += count
