"""Run policies against each other, with every seat controlled by one of them."""

import itertools
import logging
from typing import Any

import numpy as np

from autobid_env.base.input_files import find_input_files
from autobid_env.base.problem import Problem
from autobid_env.base.seats import NO_SEAT, SeatAssignment
from autobid_env.base.seeds import SeedSplit, shuffle_seats
from autobid_env.base.types import Columns
from autobid_env.evaluation.arguments import (
    check_all_seats_available,
    format_call,
    make_evaluation_config,
    make_named_policies,
    resolve_episode_count,
)
from autobid_env.evaluation.oracle_jobs import make_oracle_jobs
from autobid_env.evaluation.results import Row, Table
from autobid_env.evaluation.rollout_jobs import (
    estimate_time_series_bytes,
    make_rollout_jobs,
    run_comparison_jobs,
)
from autobid_env.evaluation.statistics import (
    Estimate,
    compute_improvement_probability,
    estimate_means,
)
from autobid_env.evaluation.summary import compare_rows, summarize_rollouts
from autobid_env.utils.types import Array


def tournament(
    policies: Any,
    env: str = "AutoBid-v0",
    episodes: int | None = None,
    *,
    seed: int = 0,
    purpose: SeedSplit = "evaluation",
    oracle: bool = False,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Table:
    """Rank policies that share one market, best first. The arguments are those of `evaluate`.

    `episodes` is rounded up to whole rotations, in which each policy controls each seat once.
    With `oracle`, one seat per episode is replayed to compute `deviation_gain`, which is
    hindsight regret. `estimate_payoffs` measures deviations that use no hindsight.
    """
    config, overrides = make_evaluation_config(env, settings)
    settings |= overrides
    named_policies = make_named_policies(policies)
    policy_count = len(named_policies)
    input_files = find_input_files(policies, config)
    _validate_config(config, policy_count)
    rotation_count = _resolve_rotation_count(config, episodes, policy_count)
    seeds = config.make_tournament_seeds(purpose, seed, rotation_count, policy_count)
    seats = make_seat_rotation(seeds, policy_count, config.seats)
    assignment = SeatAssignment(named_policies, seats)

    # One seat deviates throughout a rotation, so each policy controls it once.
    deviating_policies = -np.arange(len(seeds)) % policy_count
    deviating_indices = np.arange(len(seeds)), deviating_policies, 0
    rollout_groups, oracle_groups = [make_rollout_jobs(config, assignment, seeds)], []
    if oracle:
        oracle_groups.append(make_oracle_jobs(config, seeds, seats[deviating_indices], assignment))
    (result,), oracle_scores = run_comparison_jobs(
        rollout_groups, oracle_groups, workers, ray, progress
    )

    rows, scores = summarize_rollouts(config, assignment, result), result.totals[config.objective]
    compare_rows(config, rows, seeds, scores)
    market = _estimate_market_metrics(config, seats, result.totals)
    _set_improvement_probabilities(rows, scores, config.seats)
    if oracle:
        policy_scores, deviation_scores = scores[deviating_indices], oracle_scores[0]
        gains = np.maximum(deviation_scores - policy_scores, 0)  # A seat can keep its policy.
        market["deviation_gain"] = estimate_means(gains[None])[0]
        for index, row in enumerate(rows):
            is_deviating = deviating_policies == index
            row.compare_with_oracle(policy_scores[is_deviating], deviation_scores[is_deviating])
    rows.sort(key=lambda row: -row.means[config.objective])
    keywords = {"episodes": len(seeds), "seed": seed, "purpose": purpose, "oracle": oracle}
    command = format_call("tournament", policies, env, keywords | settings)
    return Table(rows, env, config, settings, purpose, seed, seeds, command, market, input_files)


def make_seat_rotation(seeds: Array, policy_count: int, seat_count: int) -> Array:
    """Return seats with shape (episodes, policies, seats per policy), padded with `NO_SEAT`.

    The seats are split into one group per policy, and the groups rotate by one policy in each
    episode. They are reshuffled after each rotation, so no two policies stay in adjacent seats.
    """
    seats_per_policy = -(-seat_count // policy_count)
    shuffled_seats = np.full((len(seeds) // policy_count, seats_per_policy * policy_count), NO_SEAT)
    shuffled_seats[:, :seat_count] = shuffle_seats(seeds[::policy_count], seat_count)
    seat_groups = shuffled_seats.reshape(-1, seats_per_policy, policy_count).transpose(0, 2, 1)
    group_indices = (np.arange(policy_count)[:, None] + np.arange(policy_count)) % policy_count
    return seat_groups[:, group_indices].reshape(len(seeds), policy_count, seats_per_policy)


def _validate_config(config: Problem, policy_count: int) -> None:
    if policy_count > config.seats:
        raise ValueError(
            f"a tournament of {policy_count} policies needs at least as many seats, but the "
            f"environment has seats={config.seats}. Use evaluate instead"
        )
    check_all_seats_available(config, "a tournament")


def _resolve_rotation_count(config: Problem, episodes: int | None, policy_count: int) -> int:
    episode_limit = config.count_tournament_episodes(policy_count)
    series_bytes = estimate_time_series_bytes(config, policy_count)
    requested_count = resolve_episode_count(config, episodes, episode_limit, series_bytes)
    rotation_count = -(-requested_count // policy_count)
    if requested_count % policy_count:
        logging.getLogger(__name__).warning(
            "Running %d episodes, to complete the last rotation.", rotation_count * policy_count
        )
    return rotation_count


def _estimate_market_metrics(config: Problem, seats: Array, totals: Columns) -> dict[str, Estimate]:
    """Estimate the mean over episodes of each market metric's sum over all seats."""
    metrics = config.market_metrics
    if not metrics:
        return {}
    sums = [
        (metric.top(totals) * (seats != NO_SEAT)).sum(axis=(1, 2)) for metric in metrics.values()
    ]
    return dict(zip(metrics, estimate_means(np.array(sums)), strict=True))


def _set_improvement_probabilities(rows: list[Row], scores: Array, seat_count: int) -> None:
    """Fill each row's `beats` from `scores`, with shape (episodes, policies, seats per policy)."""
    scores_by_seat = {}
    for index, row in enumerate(rows):
        is_seated = row.seats != NO_SEAT
        order = np.argsort(row.seats[is_seated], kind="stable")
        scores_by_seat[row.policy] = scores[:, index][is_seated][order].reshape(seat_count, -1)
    for row, other_row in itertools.permutations(rows, 2):
        row.beats[other_row.policy] = compute_improvement_probability(
            scores_by_seat[row.policy], scores_by_seat[other_row.policy]
        )
