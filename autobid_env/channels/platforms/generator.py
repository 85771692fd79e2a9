"""Each platform's supply of conversions, and its random factors per campaign and per day."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from autobid_env.channels.knapsack import argsort_by_cpa
from autobid_env.channels.platforms.config import LOGNORMAL_SEGMENT_COUNT, PlatformConfig
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.rng import Key, sample_normal, sample_table_offset, split_key
from autobid_env.utils.types import Array, Record

VOLUME_STREAM, PRICE_STREAM, DAILY_PRICE_STREAM, CONVERSION_STREAM = range(4)
"""The children of an episode's key."""


def make_supply_curves(platforms: Sequence[PlatformConfig]) -> Array:
    """Return cumulative costs and conversions from 0, with shape (platforms, 2, points).

    Segments are summed by ascending CPA. A shorter curve is padded by repeating its last point.
    """
    all_segments = [_make_segments(platform) for platform in platforms]
    max_count = max(segments.shape[1] for segments in all_segments)
    padded = [
        np.pad(segments, [(0, 0), (1, max_count - segments.shape[1])]) for segments in all_segments
    ]
    return np.ascontiguousarray(np.cumsum(padded, axis=2))


def _make_segments(platform: PlatformConfig) -> Array:
    if platform.conversions and platform.price:
        normal, count = NormalDist(), LOGNORMAL_SEGMENT_COUNT
        quantiles = (normal.inv_cdf(k / count) for k in range(1, count))
        # The fraction of a lognormal's mean that lies below quantile z is cdf(z - sigma).
        cost_fractions = np.diff([0, *(normal.cdf(z - platform.spread) for z in quantiles), 1])
        total_cost = platform.conversions * platform.price * np.exp(platform.spread**2 / 2)
        return np.array([total_cost * cost_fractions, np.full(count, platform.conversions / count)])
    segments = np.array(platform.offers).T[::-1]
    return segments[:, argsort_by_cpa(*segments)]


@jit_inline
def sample_platform_factors(params: Record, key: Key, platforms: Array) -> None:
    """Set the volume and price factors of one campaign's `platforms`."""
    volume_key, price_key = split_key(key, VOLUME_STREAM), split_key(key, PRICE_STREAM)
    for index in range(platforms.size):
        platform, std = platforms[index], params.variation
        platform.volume_factor = math.exp(std * sample_normal(split_key(volume_key, index)))
        platform.price_factor = math.exp(std * sample_normal(split_key(price_key, index)))


@jit_inline
def sample_daily_price_factor(
    platform: Record, platform_index: int, params: Record, key: Key, day: int, normal_table: Array
) -> float:
    """Return the factor on the costs of the platform's supply curve on `day`."""
    day_key = split_key(split_key(key, DAILY_PRICE_STREAM), day)
    draw = normal_table[sample_table_offset(day_key, platform_index)]
    return float(platform.price_factor * math.exp(params.volatility * draw))
