"""Sample a campaign's channels and impressions. The draws depend only on the episode's key."""

import math
from typing import Any

import numpy as np

from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.rng import Key, sample_normal, sample_table_offset, split_key
from autobid_env.utils.types import Array, Record

SHARE_STREAM, PRICE_STREAM, BIAS_STREAM, CHANNEL_STREAM = range(4)
"""The children of an episode's key."""
IMPRESSION_STREAM, SETTLEMENT_STREAM, CONVERSION_STREAM, DELAY_STREAM, EXPLORATION_STREAM = range(5)
"""The children of a channel's key, which comes from `get_channel_key`."""

BASE_TRAFFIC = 0.15
"""The traffic far from any peak, relative to the height of a peak."""
PEAK_STD_HOURS = 2.0


def make_traffic_cdf(peak_hours: tuple[float, ...], tick_count: int) -> Array:
    """Return the fraction of a day's impressions before each tick, with shape (tick_count + 1,)."""
    hours = (np.arange(tick_count) + 0.5) * 24 / tick_count
    hours_from_peaks = (hours[:, None] - peak_hours + 12) % 24 - 12
    traffic = BASE_TRAFFIC + np.exp(-0.5 * (hours_from_peaks / PEAK_STD_HOURS) ** 2).sum(axis=1)
    return np.asarray(np.r_[0, (traffic / traffic.sum()).cumsum()])


@jit_function
def sample_channels(params: Record, key: Key, base_channels: Array, channels: Array) -> None:
    """Fill `channels` from `base_channels`, with random factors on the shares and prices."""
    total_share = 0.0
    for index in range(channels.size):
        channel, base = channels[index], base_channels[index]
        channel.rate, channel.spread, channel.pricing = base.rate, base.spread, base.pricing
        channel.share = base.share * _sample_variation(params, split_key(key, SHARE_STREAM), index)
        channel.price = base.price * _sample_variation(params, split_key(key, PRICE_STREAM), index)
        total_share += channel.share
    # Rounding the cumulative shares gives integer counts that sum to `params.impressions`.
    cumulative_share, cumulative_count = 0.0, 0
    for index in range(channels.size):
        cumulative_share += channels[index].share
        count = round(params.impressions * (cumulative_share / total_share)) - cumulative_count
        channels[index].share = count / params.impressions
        cumulative_count += count


@jit_inline
def sample_seat_biases(
    params: Record, key: Key, seat_index: int, base_channels: Array, seat_channels: Array
) -> None:
    """Set the bias in each of one seat's `seat_channels`."""
    seat_key = split_key(split_key(key, BIAS_STREAM), seat_index)
    for index in range(seat_channels.size):
        bias = base_channels[index].bias * _sample_variation(params, seat_key, index)
        seat_channels[index].bias = bias**params.bias_strength


@jit_inline
def _sample_variation(params: Record, key: Key, channel_index: int) -> float:
    return math.exp(params.variation * sample_normal(split_key(key, channel_index)))


@jit_inline
def get_channel_key(episode_key: Key, channel_index: int) -> Key:
    """Return the key of all of one channel's draws during an episode."""
    return split_key(split_key(episode_key, CHANNEL_STREAM), channel_index)


@jit_inline
def count_impressions(params: Record, channel: Record, traffic_cdf: Array, tick: int) -> int:
    """Return the number of the channel's impressions in `tick` of the campaign."""
    daily_count, tick_of_day = round(params.impressions * channel.share), tick % params.ticks
    start = round(daily_count * traffic_cdf[tick_of_day])
    return int(round(daily_count * traffic_cdf[tick_of_day + 1]) - start)


@jit_inline
def write_prices(
    channel: Record, price_table: Array, chunk_key: Key, count: int, out: Array
) -> None:
    """Write the outside market's bid, the price to beat, for `count` impressions of a chunk."""
    median_price = np.float32(channel.price * channel.rate)
    factors = price_table[sample_table_offset(chunk_key, 0) :]
    for i in range(count):
        out[i] = median_price * factors[i]


@jit_inline
def sample_rate_offset(chunk_key: Key, seat_index: int, seat_count: int) -> Any:
    """Return where a seat's factors on a chunk's conversion rates begin in their table."""
    # A single seat's factors are all 1, so it rereads offset 0, which stays in the CPU cache.
    return sample_table_offset(chunk_key, 1 + seat_index) * (seat_count > 1)
