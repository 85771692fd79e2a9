"""Evaluate policies one at a time, in the same seats of the same episodes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autobid_env.base.input_files import find_input_files
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.seeds import SeedSplit
from autobid_env.evaluation.arguments import (
    format_call,
    make_evaluation_config,
    make_named_policies,
    resolve_episode_count,
)
from autobid_env.evaluation.oracle_jobs import make_oracle_jobs
from autobid_env.evaluation.replicates import widen_comparisons, widen_row
from autobid_env.evaluation.results import Table
from autobid_env.evaluation.rollout_jobs import (
    estimate_time_series_bytes,
    make_rollout_jobs,
    run_comparison_jobs,
)
from autobid_env.evaluation.summary import compare_rows, summarize_rollouts

MAX_SWEEP_POINTS = 10_000


def evaluate(
    policy: Any,
    env: str = "AutoBid-v0",
    episodes: int | None = None,
    *,
    seed: int = 0,
    purpose: SeedSplit = "evaluation",
    oracle: bool = True,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Table:
    """Score policies against the environment's rivals, on episodes that training never uses.

    Args:
        policy: One policy, a list of policies, or a mapping from names to policies.
        env: An environment id. Additional keyword arguments are its settings.
        episodes: The number of episodes. The default is the problem's, such as 480 in bidding,
            or all recorded episodes.
        seed: Selects the list of episodes.
        purpose: The seed split. "validation" selects separate episodes for tuning.
        oracle: Whether to compute the share of the oracle, if the problem has one. In bidding,
            this takes as long as about 3 rollouts.
        sweep: Settings and their values, as in {"budget_ratio": [0.5, 1], "slots": [1, 3]}.
            Every combination is evaluated, and the last setting varies fastest.
        workers: The number of worker processes.
        ray: The address of a Ray cluster to run on instead of worker processes.
        progress: Whether to show a progress bar on a terminal.
    """
    sweep_points = _expand_sweep(sweep)
    settings = {name: value for name, value in settings.items() if name not in sweep_points[0]}
    configs = []
    for point in sweep_points:
        config, overrides = make_evaluation_config(env, settings | point)
        for name in overrides.keys() & point.keys():
            raise ValueError(f"{name} cannot be swept: evaluation sets it to {overrides[name]}")
        configs.append(config)
        settings |= overrides
    episode_limits = [config.count_evaluation_episodes() for config in configs]
    if len(set(episode_limits)) > 1:
        raise ValueError(
            f"a sweep must not change the number of distinct episodes, but sweep={sweep!r} "
            f"gives {episode_limits}"
        )
    policies = make_named_policies(policy)
    series_bytes = sum(estimate_time_series_bytes(config, len(policies)) for config in configs)
    episode_count = resolve_episode_count(configs[0], episodes, episode_limits[0], series_bytes)
    seeds = configs[0].make_evaluation_seeds(purpose, seed, episode_count)
    input_files = find_input_files(policy, configs)

    oracle = oracle and configs[0].has_oracle
    replicates = [config.make_replicates() for config in configs]
    assignments, rollout_groups, oracle_groups = [], [], []
    for config, config_replicates in zip(configs, replicates, strict=True):
        seats = config.make_evaluation_seats(episode_count)
        assignments.append([SeatAssignment([player], seats[:, None, None]) for player in policies])
        rollout_groups += [
            make_rollout_jobs(variant, assignment, seeds)
            for assignment in assignments[-1]
            for variant in (config, *config_replicates)
        ]
        if oracle:
            oracle_groups.append(make_oracle_jobs(config, seeds, seats))
    rollouts, oracle_scores = run_comparison_jobs(
        rollout_groups, oracle_groups, workers, ray, progress
    )

    rows, rollout_iterator = [], iter(rollouts)
    for point_index, config in enumerate(configs):
        for assignment in assignments[point_index]:
            (row,) = summarize_rollouts(config, assignment, next(rollout_iterator))
            row.swept = sweep_points[point_index]
            if oracle:
                row.compare_with_oracle(row.totals[config.objective], oracle_scores[point_index])
            if replicate_results := [next(rollout_iterator) for _ in replicates[point_index]]:
                widen_row(config, row, replicate_results)
            rows.append(row)
        point_rows = rows[-len(policies) :]
        scores = np.stack([row.totals[config.objective] for row in point_rows], axis=1)
        compare_rows(config, point_rows, seeds, scores[:, :, None])
        if replicates[point_index]:
            widen_comparisons(config, point_rows, seeds)
    keywords = {"episodes": episode_count, "seed": seed, "purpose": purpose, "oracle": oracle}
    command = format_call("evaluate", policy, env, keywords | {"sweep": sweep} | settings)
    return Table(rows, env, configs[0], settings, purpose, seed, seeds, command, {}, input_files)


def _expand_sweep(sweep: Mapping[str, Sequence[Any]] | None) -> list[dict[str, Any]]:
    """Return the product of the sweep's values. An empty sweep gives one empty dictionary."""
    sweep = sweep or {}
    for name, values in sweep.items():
        if isinstance(values, str) or not np.iterable(values) or not len(values):
            raise ValueError(f"sweep needs a list of values for {name}, not {values!r}")
    if (point_count := math.prod(map(len, sweep.values()))) > MAX_SWEEP_POINTS:
        raise ValueError(
            f"sweep must have at most {MAX_SWEEP_POINTS:,} combinations, not {point_count:,}"
        )
    return [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
