"""Generate the synthetic market's conversion rates from an episode's key."""

import math
from typing import Any

import numpy as np

from autobid_env.auction.chunks import get_tick_key
from autobid_env.bidding.market.traffic import get_day_key
from autobid_env.bidding.streams import (
    CATEGORY_STREAM,
    EPISODE_STD_STREAM,
    SEAT_FACTOR_STREAM,
    TICK_STD_STREAM,
)
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.numeric import fast_max
from autobid_env.utils.rng import (
    Key,
    sample_table_offset,
    sample_uniform,
    split_key,
)
from autobid_env.utils.types import Array, Record

VALUE_PERIODS = 6
"""How many times per day the value level is resampled."""
TYPICAL_RELATIVE_STD = 0.5
"""The typical standard deviation of a normal conversion rate, divided by its mean."""

# E[max(0, 1 + s Z)] for a standard normal Z, at s = 0, 1/256, ..., 257/256.
_GRID_SIZE = 256
_CLIPPED_MEANS = np.array(
    [1.0]
    + [
        (1 + math.erf(1 / s / 2**0.5)) / 2 + s * math.exp(-0.5 / s**2) / (2 * math.pi) ** 0.5
        for s in np.arange(1, _GRID_SIZE + 2) / _GRID_SIZE
    ]
)


@jit_inline
def sample_value_distribution(
    distribution: Record,
    params: Record,
    key: Key,
    normal_table: Array,
    seat_index: int,
    tick: int,
    shock_factor: float,
) -> float:
    """Set a seat's distribution of conversion rates in `tick`. Return its mean after clipping."""
    day_key = get_day_key(key, tick // params.ticks)
    period = tick % params.ticks * VALUE_PERIODS // params.ticks
    category_counter = distribution.category * VALUE_PERIODS + period
    category_draw = sample_uniform(split_key(day_key, CATEGORY_STREAM), category_counter)
    mean = params.mean_conversion_rate * shock_factor * (0.3 + 1.4 * category_draw)
    if not distribution.is_first_in_category:
        seat_counter = seat_index * VALUE_PERIODS + period
        mean *= 0.5 + sample_uniform(split_key(day_key, SEAT_FACTOR_STREAM), seat_counter)
    if params.has_lognormal_values:
        distribution.rate_mean, distribution.max_rate = mean, mean * params.max_value_factor
        return float(mean)
    episode_key = split_key(key, EPISODE_STD_STREAM)
    tick_key = get_tick_key(key, TICK_STD_STREAM, tick)
    episode_draw = np.float64(normal_table[sample_table_offset(episode_key, seat_index)])
    tick_draw = np.float64(normal_table[sample_table_offset(tick_key, seat_index)])
    episode_std = TYPICAL_RELATIVE_STD + 0.1 * episode_draw
    relative_std = min(max(episode_std * (1 + 0.2 * tick_draw), 0.1), 1.0)
    distribution.rate_mean, distribution.rate_std = mean, mean * relative_std
    max_deviation = params.max_abs_normal * np.float64(distribution.rate_std)
    distribution.max_rate = np.float64(distribution.rate_mean) + max_deviation
    grid_index = int(relative_std * _GRID_SIZE)
    lower, upper = _CLIPPED_MEANS[grid_index], _CLIPPED_MEANS[grid_index + 1]
    return float(mean * (lower + (upper - lower) * (relative_std * _GRID_SIZE - grid_index)))


@jit_inline
def get_conversion_rate(
    mean: np.float32, std: np.float32, normal_table: Array, table_offset: np.uint32, i: int
) -> Any:
    """Return the true conversion rate of a chunk's `i`-th impression for one bidder."""
    normal = normal_table[np.uint64(table_offset) + np.uint64(i)]
    return fast_max(mean + std * normal, np.float32(0))
