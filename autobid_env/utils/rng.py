"""Counter-based random numbers: a draw depends on its key and counter, never on earlier draws.

The 64-bit mixer is SplitMix64's (Steele, Lea and Flood, 2014). The 32-bit mixer takes its
constants from Chris Wellons's hash-prospector.
"""

import math
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from autobid_env.utils.jit import jit_function, jit_inline, jit_kernel
from autobid_env.utils.simd import xorshift_multiply32
from autobid_env.utils.types import Array

type Key = np.uint64

NORMAL_TABLE_SIZE = 1 << 16
MAX_ABS_NORMAL = 4.33
"""An upper bound on the absolute value of the normal table's entries."""


@jit_inline
def split_key(key: Key, counter: Any) -> Key:
    """Return the `counter`-th child of `key`, which also serves as 64 random bits."""
    x = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@jit_inline
def sample_bits32(key: Key, counter: Any) -> np.uint32:
    """Return 32 random bits, using only 32-bit arithmetic so that loops vectorize."""
    x = np.uint32(np.uint32(key & np.uint64(0xFFFFFFFF)) + np.uint32(counter))
    x = np.uint32(xorshift_multiply32(x, 16, 0x21F0AAAD) ^ np.uint32(key >> np.uint64(32)))
    return xorshift_multiply32(xorshift_multiply32(x, 15, 0x735A2D97), 15, 1)


@jit_inline
def sample_uniform32(key: Key, counter: Any) -> np.float32:
    """Sample a float32 from [0, 1), with a resolution of 2^-31 near 0 for conversion draws."""
    draw = np.float32(np.int32(sample_bits32(key, counter) >> np.uint32(1)))
    return np.float32(draw * np.float32(2.0**-31 * (1 - 2.0**-24)))


@jit_inline
def sample_uniform(key: Key, counter: Any) -> float:
    """Sample a float64 from [0, 1)."""
    return np.int64(split_key(key, counter) >> np.uint64(11)) * 2.0**-53


@jit_inline
def sample_normal(key: Key) -> float:
    """Sample a standard normal by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(1 - sample_uniform(key, 0)))
    return radius * math.cos(2 * math.pi * sample_uniform(key, 1))


@jit_inline
def sample_table_offset(key: Key, counter: Any) -> np.uint32:
    """Sample the index at which a run of consecutive draws starts in the normal table."""
    return np.uint32(sample_bits32(key, counter) & np.uint32(NORMAL_TABLE_SIZE - 1))


@jit_inline
def sample_poisson(key: Key, mean: float) -> int:
    """Sample a Poisson count by inversion, as a sum of parts whose means are at most 30.

    That bound keeps exp(-mean) from losing precision.
    """
    part_count, total = 1 + int(mean * (1 / 30)), 0
    for part_index in range(part_count):
        rate = mean / part_count
        probability = math.exp(-rate)
        remainder, term_count = sample_uniform(key, part_index) - probability, 0
        while term_count == 0 or (remainder > 0 and probability > 0):
            for _ in range(6):  # several terms per iteration, since the exit is unpredictable
                total, term_count = total + (remainder > 0), term_count + 1
                probability *= rate / term_count
                remainder -= probability
    return total


@jit_function
def sample_permutation(key: Key, out: Array) -> None:
    """Fill `out` with a random permutation of its indices."""
    for i in range(out.size):
        j = int(sample_uniform(key, i) * (i + 1))
        out[i] = out[j]
        out[j] = i


@jit_kernel
def _overwrite_with_child_keys(keys: Array, counters: Array) -> None:
    for i in range(keys.size):
        keys[i] = split_key(keys[i], counters[i])


def split_keys(keys: Any, counters: Any) -> Array:
    """Apply `split_key` from Python, to arrays that broadcast against each other."""
    shape = np.broadcast(keys, counters).shape
    child_keys, all_counters = np.empty(shape, np.uint64), np.empty(shape, np.uint64)
    child_keys[...], all_counters[...] = keys, counters
    _overwrite_with_child_keys(child_keys.ravel(), all_counters.ravel())
    return child_keys


@cache
def get_normal_table(padding: int) -> Array:
    """Return normal quantiles in a fixed random order, followed by their first `padding` again.

    A draw from the table costs one load, whereas computing a normal costs more than its auction.
    """
    size, inverse_cdf = NORMAL_TABLE_SIZE, NormalDist().inv_cdf
    lower_half = np.array([inverse_cdf((i + 0.5) / size) for i in range(size // 2)], np.float32)
    table = np.concatenate([lower_half, -lower_half])[np.argsort(split_keys(0, np.arange(size)))]
    return np.concatenate([table, table[:padding]])


@lru_cache(64)
def get_lognormal_table(
    padding: int, sigma: float, unit: Literal["mean", "median"] = "mean"
) -> Array:
    """Return exp(`sigma` * normal table), scaled so that the statistic `unit` is 1."""
    logs = sigma * get_normal_table(padding).astype(float) - sigma**2 / 2 * (unit == "mean")
    # np.exp rounds differently on different processors, and math.exp does not.
    return np.array([math.exp(log) for log in logs.tolist()], np.float32)
