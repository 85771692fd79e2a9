"""Generate an episode's traffic and shocks from its key."""

import math

from autobid_env.auction.chunks import get_tick_key
from autobid_env.bidding.streams import (
    DAY_STREAM,
    SHOCK_STREAM,
    TRAFFIC_PROFILE_STREAM,
    VOLUME_STREAM,
)
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.rng import Key, sample_normal, sample_uniform, split_key
from autobid_env.utils.types import Array, Record

VOLUME_PERIODS = 12
"""How many times per day the traffic level is resampled."""
MIN_VOLUME_FACTOR, VOLUME_FACTOR_RANGE = 0.6, 0.8
"""A period's traffic is its expected traffic times a uniform factor with this start and width."""

HARMONIC_COUNT, MAX_AMPLITUDE = 3, 0.8
"""A random profile's logarithm has these harmonics. Harmonic k has amplitude at most 0.8 / k."""
MAX_NIGHT_DEPTH, NIGHT_MEAN = 4.0, 35 / 128
"""It also has the term -depth * cos(angle / 2) ** 8, and that power has the mean `NIGHT_MEAN`."""
MAX_RANDOM_PEAK_RATIO = math.exp(
    sum(MAX_AMPLITUDE / (k + 1) for k in range(HARMONIC_COUNT)) + MAX_NIGHT_DEPTH * NIGHT_MEAN
)
"""An upper bound on a random profile's highest entry divided by its mean."""

TRAFFIC_SHOCK, PRICE_SHOCK, VALUE_SHOCK = range(SHOCK_COUNT := 3)
MAX_SHOCK_DEVIATIONS = 2.5
"""The normal draw of a shock is clipped to this absolute value."""


@jit_inline
def get_day_key(key: Key, day: int) -> Key:
    """Return the key of the draws that repeat daily. That of day 0 is the episode's key."""
    return get_tick_key(key, DAY_STREAM, day) if day else key


@jit_function
def sample_traffic(
    key: Key,
    params: Record,
    daily_profile: Array,
    day_fractions: Array,
    profile: Array,
    shock_factors: Array,
    counts: Array,
) -> None:
    """Write an episode's expected `profile`, its `shock_factors` and its impression `counts`.

    Shocks apply after a day's total is split over its ticks, so no count reveals a later shock.
    """
    tick_count = daily_profile.size
    for tick in range(tick_count):
        profile[tick] = daily_profile[tick]
    if params.has_random_profile:
        _sample_daily_profile(split_key(key, TRAFFIC_PROFILE_STREAM), profile[:tick_count])
    for day in range(day_fractions.size - 1, -1, -1):  # day 0 is the source, so it is scaled last
        start, stop = day * tick_count, (day + 1) * tick_count
        for tick in range(tick_count):
            profile[start + tick] = profile[tick] * day_fractions[day]
        day_total = round(params.impressions * day_fractions.size * day_fractions[day])
        day_key = get_day_key(key, day)
        _sample_impression_counts(day_key, profile[start:stop], day_total, counts[start:stop])
    _sample_shocks(key, params.shock_rate / tick_count, params.shock_std, shock_factors)
    for tick in range(counts.size):
        counts[tick] = round(counts[tick] * shock_factors[tick, TRAFFIC_SHOCK])


@jit_inline
def _sample_daily_profile(key: Key, out: Array) -> None:
    total, night_depth = 0.0, MAX_NIGHT_DEPTH * sample_uniform(key, 0)
    scale = sample_uniform(key, 2 * HARMONIC_COUNT + 2)
    for tick in range(out.size):
        night_angle = math.pi * (tick / out.size + sample_uniform(key, 1))
        log_weight = -night_depth * math.pow(math.cos(night_angle), 8.0)
        for k in range(1, HARMONIC_COUNT + 1):
            amplitude = scale * MAX_AMPLITUDE / k * sample_uniform(key, 2 * k)
            phase = sample_uniform(key, 2 * k + 1)
            log_weight += amplitude * math.cos(2 * math.pi * (k * tick / out.size + phase))
        out[tick] = math.exp(log_weight)
        total += out[tick]
    for tick in range(out.size):
        out[tick] /= total


@jit_inline
def _sample_impression_counts(
    key: Key, traffic_profile: Array, impression_count: int, out: Array
) -> None:
    """Split `impression_count` over the ticks of `out`, around `traffic_profile`."""
    total_volume = 0.0
    for tick in range(traffic_profile.size):
        total_volume += _sample_volume(key, traffic_profile, tick)
    cumulative_volume, assigned_count = 0.0, 0
    for tick in range(traffic_profile.size):
        cumulative_volume += _sample_volume(key, traffic_profile, tick)
        out[tick] = round(impression_count * (cumulative_volume / total_volume)) - assigned_count
        assigned_count += out[tick]


@jit_inline
def _sample_volume(key: Key, traffic_profile: Array, tick: int) -> float:
    period = tick * VOLUME_PERIODS // traffic_profile.size
    draw = sample_uniform(split_key(key, VOLUME_STREAM), period)
    return float(traffic_profile[tick] * (MIN_VOLUME_FACTOR + VOLUME_FACTOR_RANGE * draw))


@jit_inline
def _sample_shocks(key: Key, probability: float, std: float, out: Array) -> None:
    """Each column of `out` starts at 1, and is resampled with `probability` in each tick."""
    for kind in range(SHOCK_COUNT):
        kind_key, factor = split_key(split_key(key, SHOCK_STREAM), kind), 1.0
        for tick in range(out.shape[0]):
            if probability > 0 and sample_uniform(kind_key, 2 * tick) < probability:
                normal = sample_normal(split_key(kind_key, 2 * tick + 1))
                normal = max(-MAX_SHOCK_DEVIATIONS, min(normal, MAX_SHOCK_DEVIATIONS))
                factor = math.exp(std * normal)
            out[tick, kind] = factor
