"""Estimate the payoff of each policy in a market whose other seats all use one policy."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import NO_SEAT, SeatAssignment
from autobid_env.base.seeds import SeedSplit, shuffle_seats
from autobid_env.evaluation.arguments import (
    check_all_seats_available,
    make_evaluation_config,
    make_named_policies,
    resolve_episode_count,
)
from autobid_env.evaluation.equilibrium import estimate_exploitability, solve_symmetric_equilibrium
from autobid_env.evaluation.executor import Job, stream_results
from autobid_env.evaluation.payoff_table import PayoffTable
from autobid_env.evaluation.rollout_jobs import split_into_jobs
from autobid_env.evaluation.statistics import estimate_means
from autobid_env.utils.types import Array


def estimate_payoffs(
    policies: Any,
    env: str = "AutoBid-v0",
    episodes: int | None = None,
    *,
    seed: int = 0,
    purpose: SeedSplit = "evaluation",
    workers: int = 1,
    ray: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> PayoffTable:
    """Score each policy in one seat, against a population of each policy in all other seats.

    The arguments are those of `evaluate`. Every pair runs the same `episodes` in the same seats.
    If the equilibrium mixes policies, each policy also runs against a market with that mixture.
    """
    config, overrides = make_evaluation_config(env, settings)
    check_all_seats_available(config, "a payoff matrix")
    named_policies = make_named_policies(policies)
    names = [policy.name for policy in named_policies]
    if min(len(names), config.seats) < 2:
        raise ValueError(
            f"a payoff matrix needs at least 2 policies and 2 seats, not {len(names)} and "
            f"seats={config.seats}"
        )
    episode_count = resolve_episode_count(config, episodes, config.count_evaluation_episodes())
    seeds = config.make_evaluation_seeds(purpose, seed, episode_count)
    run_jobs = partial(stream_results, workers=workers, ray=ray, progress=progress)
    score_against = partial(_score_deviations, config, named_policies, seeds, run_jobs)

    pure_populations = np.eye(len(names))
    scores = score_against(pure_populations)
    weights = solve_symmetric_equilibrium(scores.mean(axis=2).T)
    is_pure = np.count_nonzero(weights) == 1
    equilibrium_scores = scores[weights.argmax()] if is_pure else score_against(weights[None])[0]
    return PayoffTable(
        payoffs={
            name: dict(zip(names, estimate_means(scores[:, index]), strict=True))
            for index, name in enumerate(names)
        },
        exploitability={
            name: estimate_exploitability(names, scores[index], pure_populations[index])
            for index, name in enumerate(names)
        },
        equilibrium=dict(zip(names, weights.tolist(), strict=True)),
        equilibrium_exploitability=estimate_exploitability(names, equilibrium_scores, weights),
        scores=scores.transpose(1, 0, 2),
        env=env,
        config=config,
        settings=settings | overrides,
        purpose=purpose,
        seed=seed,
        seeds=seeds,
    )


def make_deviation_seats(config: Problem, seeds: Array, weights: Array) -> Array:
    """Return the seats of one deviating policy, and of a population with the shares `weights`.

    The shape is (episodes, 1 + len(weights), seats - 1), and the deviating seat is at [:, 0, 0].
    The other seats are shuffled and divided by systematic sampling, so each one uses policy i
    with probability `weights[i]`, and each episode's counts are within 1 of their expectation.
    """
    deviating_seats, rival_count = config.make_evaluation_seats(len(seeds)), config.seats - 1
    shuffled_seats = shuffle_seats(seeds, config.seats)
    rival_seats = shuffled_seats[shuffled_seats != deviating_seats[:, None]].reshape(
        -1, rival_count
    )
    offsets = (np.arange(len(seeds))[:, None] + 0.5) / len(seeds)
    quantiles = (np.arange(rival_count) + offsets) / rival_count
    policy_indices = np.searchsorted(np.cumsum(weights)[:-1], quantiles)
    seats = np.full((len(seeds), 1 + len(weights), rival_count), NO_SEAT)
    seats[:, 0, 0] = deviating_seats
    np.put_along_axis(seats, 1 + policy_indices[:, None], rival_seats[:, None], axis=1)
    return seats


def _score_deviations(
    config: Problem,
    policies: Sequence[Policy],
    seeds: Array,
    run_jobs: Callable[[list[Job]], Any],
    populations: Array,
) -> Array:
    """Return the deviating seat's objective, with shape (populations, policies, episodes).

    Each row of `populations` holds one weight for each of `policies`.
    """
    jobs = []
    for weights in populations:
        support = np.flatnonzero(weights).tolist()
        seats = make_deviation_seats(config, seeds, weights[support])
        for policy in policies:
            assignment = SeatAssignment([policy, *(policies[index] for index in support)], seats)
            jobs += split_into_jobs(_run_deviation, config, assignment, seeds)
    with closing(run_jobs(jobs)) as results:
        return np.concatenate(list(results)).reshape(len(populations), len(policies), len(seeds))


def _run_deviation(config: Problem, assignment: SeatAssignment, seeds: Array) -> Array:
    # The copy releases the totals of the other seats.
    return run_episodes(config, assignment, seeds)[config.objective][:, 0, 0].copy()
