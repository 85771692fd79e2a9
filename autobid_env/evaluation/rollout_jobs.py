"""Split rollouts into jobs, and merge the results."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import POLICIES
from autobid_env.base.rollout import run_episodes
from autobid_env.base.runner import Runner, make_opponents
from autobid_env.base.seats import NO_SEAT, SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.evaluation.executor import Job, stream_results
from autobid_env.utils.types import Array


class RolloutResult(NamedTuple):
    """The outcome of running one seat assignment on a batch of episodes."""

    totals: Columns
    """Each total has shape (episodes, policies, seats per policy)."""
    time_series: Array
    """Shape (policies, panels, line or reference, numerator or denominator, steps), summed over
    episodes and seats."""


def make_rollout_jobs(config: Problem, assignment: SeatAssignment, seeds: Array) -> list[Job]:
    """Return jobs that each give a `RolloutResult`."""
    return split_into_jobs(_run_rollout, config, assignment, seeds)


def split_into_jobs(
    function: Callable[[Problem, SeatAssignment, Array], Any],
    config: Problem,
    assignment: SeatAssignment,
    seeds: Array,
    max_job_size: int | None = None,
) -> list[Job]:
    """Return jobs that each call `function` on a consecutive batch of the episodes."""
    label, loaded_config = format_job_label(config, assignment.policies), load_rivals(config)
    return [
        Job(
            label,
            seeds[batch],
            partial(function, loaded_config, assignment.select_episodes(batch), seeds[batch]),
        )
        for batch in split_episodes(loaded_config, assignment, len(seeds), max_job_size)
    ]


def run_comparison_jobs(
    rollout_groups: Sequence[Sequence[Job]],
    oracle_groups: Sequence[Sequence[Job]],
    workers: int,
    ray: str | None,
    progress: bool,
) -> tuple[list[RolloutResult], list[Array]]:
    """Return the merged result of each of `rollout_groups` and each of `oracle_groups`."""
    # Rollouts run first, so that a failing policy is reported before the slow oracle starts.
    jobs = list(itertools.chain(*rollout_groups, *oracle_groups))
    with closing(stream_results(jobs, workers, ray, progress)) as results:
        rollouts = [_merge_rollouts(next(results) for _ in group) for group in rollout_groups]
        return rollouts, [np.concatenate([next(results) for _ in group]) for group in oracle_groups]


def estimate_time_series_bytes(config: Problem, policy_count: int) -> int:
    """Return the memory of the time series while they are merged, which takes three copies."""
    return 3 * 8 * int(np.prod(_get_time_series_shape(config, policy_count)))


def split_episodes(
    loaded_config: Problem,
    assignment: SeatAssignment | None,
    episode_count: int,
    max_job_size: int | None = None,
) -> list[slice]:
    """Return the episodes of each job, within the batch limits of the problem and all policies."""
    policies = [*(loaded_config.rivals or []), *(assignment.policies if assignment else [])]
    limits = [max_job_size, loaded_config.episodes_per_job]
    job_size = min(filter(None, limits + [policy.episodes_per_job for policy in policies]))
    return [slice(start, start + job_size) for start in range(0, episode_count, job_size)]


def load_rivals(config: Problem) -> Problem:
    """Return `config` with policy objects as rivals, so that workers do not need their files."""
    return config.model_copy(update={"rivals": make_opponents(config) or None})


def has_builtin_rivals(config: Problem) -> bool:
    """Return whether all rivals belong to this package, so that their specs determine them."""
    specs = config.rivals if isinstance(config.rivals, list | tuple) else [config.rivals]
    policy_classes = (
        POLICIES.get(spec.partition(":")[0]) if isinstance(spec, str) else None for spec in specs
    )
    return config.rivals is None or all(
        policy_class and policy_class.__module__.startswith("autobid_env.")
        for policy_class in policy_classes
    )


def format_job_label(config: Problem, policies: Sequence[Policy]) -> str:
    """Return the names of `policies`, followed by those of any custom rivals."""
    return ", ".join(repr(policy.name) for policy in policies) + format_custom_rivals(config)


def format_custom_rivals(config: Problem) -> str:
    """Return the suffix of a job label that names the rivals, unless they are all built in."""
    if has_builtin_rivals(config):
        return ""
    names = dict.fromkeys(repr(rival.name) for rival in make_opponents(config))
    return " against " + ", ".join(names)


def _get_time_series_shape(config: Problem, policy_count: int) -> tuple[int, ...]:
    return policy_count, len(config.panels), 2, 2, config.steps


def _run_rollout(config: Problem, assignment: SeatAssignment, seeds: Array) -> RolloutResult:
    step_counter = itertools.count()
    time_series = np.zeros(_get_time_series_shape(config, len(assignment.policies)))
    is_seated = assignment.seats != NO_SEAT

    def record_step(runner: Runner) -> None:
        step, readings = next(step_counter), runner.simulator.readings(runner.seat_indices)
        for panel_index, panel in enumerate(config.panels):
            for metric_index, metric in enumerate(filter(None, panel)):
                terms = np.reshape(metric.parts(readings), (2, *is_seated.shape)) * is_seated
                time_series[:, panel_index, metric_index, :, step] = terms.sum(axis=(1, 3)).T

    return RolloutResult(run_episodes(config, assignment, seeds, record_step), time_series)


def _merge_rollouts(results: Iterable[RolloutResult]) -> RolloutResult:
    """Concatenate the totals. Time series are summed on arrival, so that they do not accumulate."""
    batches, time_series = [], np.zeros(())
    for result in results:
        batches.append(result.totals)
        time_series = time_series + result.time_series
    totals = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return RolloutResult(totals, time_series)
