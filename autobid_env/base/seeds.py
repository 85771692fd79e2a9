"""Derive episode seeds. Training, validation and evaluation use disjoint ranges."""

from numbers import Integral
from typing import Any, Literal

import numpy as np

from autobid_env.utils.rng import split_keys
from autobid_env.utils.types import Array

type SeedSplit = Literal["training", "validation", "evaluation"]

# All three ranges are below 2^53, so JSON readers and spreadsheets represent every seed exactly.
_SPLIT_SIZE = 2**48
_SPLIT_OFFSETS = {"training": 0, "validation": _SPLIT_SIZE, "evaluation": 2 * _SPLIT_SIZE}
_MAX_LISTED_SEEDS = 8

# These index the independent RNG streams of a seed. A simulator uses only `ENV_STREAM`.
ENV_STREAM = 0
_SEAT_STREAM = 1
_POLICY_STREAM = 2
_NEXT_EPISODE_STREAM = 3
_SEED_LIST_STREAM = 4
_SEAT_SHUFFLE_STREAM = 5


def check_seed(seed: Any) -> int:
    """Return `seed` as an int, or raise ValueError if it is not an integer in [0, 2**63)."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be an integer from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)


def derive_training_seeds(initial_seeds: Array, episode_indices: Array) -> Array:
    """Return the seed of each environment's given episode. Episode 0 uses the initial seed."""
    keys = split_keys(split_keys(initial_seeds, _NEXT_EPISODE_STREAM), episode_indices)
    return np.where(episode_indices == 0, initial_seeds, keys % _SPLIT_SIZE)


def make_seed_list(purpose: SeedSplit, seed: int, count: int) -> Array:
    """Return `count` seeds of the split `purpose`.

    They are consecutive, so a replay visits each of its episodes once before it repeats any.
    """
    if purpose not in _SPLIT_OFFSETS:
        raise ValueError(f"purpose must be one of {', '.join(_SPLIT_OFFSETS)}, not {purpose!r}")
    start = int(split_keys(check_seed(seed), _SEED_LIST_STREAM)) % _SPLIT_SIZE
    return _SPLIT_OFFSETS[purpose] + (start + np.arange(count, dtype=np.uint64)) % _SPLIT_SIZE


def sample_seats(seeds: Array, seat_count: int) -> Array:
    """Sample one seat uniformly for each seed."""
    return (split_keys(seeds, _SEAT_STREAM) % seat_count).astype(np.int64)


def shuffle_seats(seeds: Array, seat_count: int) -> Array:
    """Return a permutation of the seats for each seed, with shape (len(seeds), seat_count)."""
    keys = split_keys(seeds, _SEAT_SHUFFLE_STREAM)
    return np.argsort(split_keys(keys[:, None], np.arange(seat_count)), axis=1)


def derive_policy_seeds(seeds: Array, seats: Array) -> Array:
    """Return the seed of the policy in `seats[i]` of the episode of `seeds[i]`."""
    return split_keys(split_keys(seeds, _POLICY_STREAM), seats)


def format_seeds(seeds: Array) -> str:
    """Format `seeds` for a message, as one seed, a range or a truncated list."""
    unique_seeds = np.unique(seeds).tolist()
    if len(unique_seeds) == 1:
        return f"seed {unique_seeds[0]}"
    if unique_seeds[-1] - unique_seeds[0] == len(unique_seeds) - 1:
        return f"seeds {unique_seeds[0]} to {unique_seeds[-1]}"
    ellipsis = ", ..." if len(unique_seeds) > _MAX_LISTED_SEEDS else ""
    return f"seeds {', '.join(map(str, unique_seeds[:_MAX_LISTED_SEEDS]))}{ellipsis}"
