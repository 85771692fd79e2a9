"""Split an oracle's computation into jobs, and cache their results on disk."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from autobid_env.base.problem import Problem
from autobid_env.base.seats import SeatAssignment
from autobid_env.evaluation.executor import Job
from autobid_env.evaluation.rollout_jobs import (
    format_custom_rivals,
    format_job_label,
    has_builtin_rivals,
    load_rivals,
    split_episodes,
)
from autobid_env.io.files import atomic_write
from autobid_env.utils.checksums import append_checksum, read_verified_bytes
from autobid_env.utils.compile_cache import get_cache_directory
from autobid_env.utils.types import Array


def make_oracle_jobs(
    config: Problem, seeds: Array, seats: Array, others: SeatAssignment | None = None
) -> list[Job]:
    """Return jobs that each give `config.oracle` for a consecutive batch of the episodes."""
    if others:
        label = f"the oracle against {format_job_label(config, others.policies)}"
    else:
        label = f"the oracle{format_custom_rivals(config)}"
    loaded_config, jobs = load_rivals(config), []
    for batch in split_episodes(loaded_config, others, len(seeds)):
        batch_others = others and others.select_episodes(batch)
        compute = partial(loaded_config.oracle, seeds[batch], seats[batch], batch_others)
        if others is None and _is_cacheable(config):
            key = _compute_cache_key(config, seeds[batch], seats[batch])
            compute = partial(_load_or_compute, key, compute)
        jobs.append(Job(label, seeds[batch], compute))
    return jobs


def _is_cacheable(config: Problem) -> bool:
    """The cache directory is keyed by this package's source, so it cannot track a user's class."""
    return type(config).__module__.startswith("autobid_env.") and has_builtin_rivals(config)


def _compute_cache_key(config: Problem, seeds: Array, seats: Array) -> str:
    text = json.dumps([config.fingerprint(), seeds.tolist(), seats.tolist()], default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def _load_or_compute(key: str, compute: Callable[[], Array]) -> Array:
    path = get_cache_directory() / "oracle" / f"{key}.bin"
    with suppress(OSError, ValueError, KeyError, TypeError):
        return np.array(json.loads(read_verified_bytes(path))[key])
    scores = compute()
    with suppress(OSError), atomic_write(path) as partial_path:
        partial_path.write_bytes(append_checksum(json.dumps({key: scores.tolist()}).encode()))
    return scores
