"""Compute the rows of a results table from rollouts."""

from operator import itemgetter

import numpy as np

from autobid_env.base.metrics import Metric
from autobid_env.base.problem import Problem
from autobid_env.base.seats import NO_SEAT, SeatAssignment
from autobid_env.evaluation.gaps import estimate_gaps, estimate_groups, weight_by_seat_count
from autobid_env.evaluation.results import Row
from autobid_env.evaluation.rollout_jobs import RolloutResult
from autobid_env.evaluation.statistics import estimate_ratios
from autobid_env.utils.types import Array


def compute_metric_terms(config: Problem, result: RolloutResult) -> dict[str, Array]:
    """Return the numerators and denominators of each total and metric, stacked on a first axis."""
    metrics = {name: Metric(name, itemgetter(name)) for name in result.totals} | {**config.metrics}
    return {name: np.array(metric.parts(result.totals)) for name, metric in metrics.items()}


def summarize_rollouts(
    config: Problem, assignment: SeatAssignment, result: RolloutResult
) -> list[Row]:
    """Return one row for each policy of `assignment`."""
    metrics = compute_metric_terms(config, result)
    is_seated = assignment.seats != NO_SEAT
    terms = np.array(list(metrics.values())) * is_seated
    # The shape becomes (numerator or denominator, policies, metrics, episodes).
    terms = terms.sum(axis=-1).transpose(1, 3, 0, 2)
    all_estimates = iter(estimate_ratios(*terms.reshape(2, -1, len(is_seated))))
    rows = []
    for index, policy in enumerate(assignment.policies):
        estimates = {name: next(all_estimates) for name in metrics}
        seat_counts = is_seated[:, index].sum(axis=1)
        episode_values = dict(zip(metrics, terms[0, index] / seat_counts, strict=True))
        means = {name: estimate.mean for name, estimate in estimates.items()}
        row = Row(
            policy.name,
            means=means,
            intervals={name: (low, high) for name, (_, low, high) in estimates.items()},
            totals={name: episode_values[name] for name in result.totals},
            seats=assignment.seats[:, index],
            course=result.time_series[index],
            missed_target=config.limit.is_missed(means) if config.limit else None,
            protocol=config.protocol_name,
            notes=config.notes,
            caveat=config.find_caveat(means),
        )
        rows.append(row)
    return rows


def compare_rows(config: Problem, rows: list[Row], seeds: Array, scores: Array) -> None:
    """Set `gap` and `groups` in `rows`, which all ran on the episodes of `seeds`.

    `scores` is the objective, with shape (episodes, rows, seats per policy). A policy that misses
    the problem's metric target counts as the best only if all policies miss it.
    """
    names = [row.policy for row in rows]
    is_ranked = np.array([not (row.caveat and row.caveat.prevents_ranking) for row in rows])
    is_eligible = is_ranked & [not row.missed_target for row in rows]
    episode_scores = [weight_by_seat_count(row.totals[config.objective], row.seats) for row in rows]
    gaps = estimate_gaps(names, np.array(episode_scores), is_eligible)
    seats = np.stack([row.seats for row in rows], axis=1)
    all_groups = estimate_groups(config, names, seeds, seats, scores, is_eligible)
    for row, has_gap, gap, groups in zip(rows, is_ranked, gaps, all_groups, strict=True):
        row.gap, row.groups = gap if has_gap else None, groups
