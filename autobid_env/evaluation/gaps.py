"""Paired gaps between policies, over all episodes and within groups of episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autobid_env.base.problem import Problem
from autobid_env.base.seats import NO_SEAT
from autobid_env.evaluation.statistics import Estimate, estimate_group_means, estimate_means
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array


class Gap(NamedTuple):
    """The best policy's mean objective minus one policy's."""

    best_policy: str
    """The name of the best policy."""
    estimate: Estimate
    """The difference, with its paired 95% interval."""


class GroupResult(NamedTuple):
    """One policy's results within one group of episodes, such as a campaign."""

    episode_count: int
    """The number of episodes in which any policy ran in the group."""
    objective: Estimate
    """The policy's mean objective in the group."""
    gap: Gap
    """Its gap to the policy that is best in the group."""


def weight_by_seat_count(values: Array, seats: Array) -> Array:
    """Return one value per episode, such that their plain mean is the mean over all seats.

    `values` holds a policy's mean over its `seats` in each episode. In a tournament, the number of
    those seats can vary, so each deviation from the mean is weighted by it (the delta method).
    """
    seat_counts = (seats != NO_SEAT).sum(axis=1)
    if (seat_counts == seat_counts[0]).all():
        return values
    mean = np.average(values, weights=seat_counts)
    return mean + (values - mean) * seat_counts / seat_counts.mean()


def estimate_gaps(names: Sequence[str], scores: Array, is_eligible: Array) -> list[Gap]:
    """Return each policy's gap to the best eligible one. `scores` is (policies, episodes)."""
    best_index = int(_find_best(scores.mean(axis=1, keepdims=True), is_eligible)[0])
    gaps = [Gap(names[best_index], Estimate(0.0, 0.0, 0.0))] * len(names)
    if other_indices := [index for index in range(len(names)) if index != best_index]:
        estimates = estimate_means(scores[best_index] - scores[other_indices])
        for index, estimate in zip(other_indices, estimates, strict=True):
            gaps[index] = Gap(names[best_index], estimate)
    return gaps


def estimate_groups(
    config: Problem,
    names: Sequence[str],
    seeds: Array,
    seats: Array,
    scores: Array,
    is_eligible: Array,
) -> list[dict[str, GroupResult]]:
    """Return each policy's results by group, in descending order of the groups' summed objective.

    `seats` and `scores` have shape (episodes, policies, seats per policy). The dictionaries are
    empty unless `config` names at least two groups.
    """
    is_seated = seats != NO_SEAT
    episode_indices, policy_indices, _ = np.nonzero(is_seated)
    labels = config.get_episode_groups(seeds[episode_indices], seats[is_seated])
    group_names = [] if labels is None else list(dict.fromkeys(labels))
    if labels is None or len(group_names) < 2:
        return [{} for _ in names]
    indices_by_name = {name: index for index, name in enumerate(group_names)}
    entry_groups = np.array([indices_by_name[label] for label in labels])

    # The paired unit is a (group, episode) pair, since one episode can seat several groups.
    unit_keys, unit_indices = np.unique(
        entry_groups * len(seeds) + episode_indices, return_inverse=True
    )
    unit_groups = unit_keys // len(seeds)
    sums, seat_counts = np.zeros((2, len(names), len(unit_keys)))
    np.add.at(sums, (policy_indices, unit_indices), scores[is_seated])
    np.add.at(seat_counts, (policy_indices, unit_indices), 1)

    episode_counts = np.bincount(unit_groups)
    group_sums, group_seat_counts = (
        np.add.reduceat(terms, episode_counts.cumsum() - episode_counts, axis=1)
        for terms in (sums, seat_counts)
    )
    means = divide_or_nan(group_sums, group_seat_counts)
    # As in `weight_by_seat_count`, the plain mean of `values` over a group's units is `means`.
    residuals = sums - means[:, unit_groups] * seat_counts
    mean_seat_counts = (group_seat_counts / episode_counts)[:, unit_groups]
    values = means[:, unit_groups] + divide_or_nan(residuals, mean_seat_counts)
    best_indices = _find_best(means, is_eligible)
    best_values = values[best_indices[unit_groups], np.arange(len(unit_keys))]

    order, results = np.argsort(-group_sums.sum(axis=0), kind="stable"), []
    # A policy that has a seat in only one of a group's episodes shows no variance there.
    has_variance = np.array([np.bincount(unit_groups, counts > 0) > 1 for counts in seat_counts])
    gap_has_variance = has_variance & has_variance[best_indices, np.arange(len(group_names))]
    for policy_index, policy_values in enumerate(values):
        objectives = estimate_group_means(policy_values, unit_groups, has_variance[policy_index])
        differences = best_values - policy_values
        gaps = estimate_group_means(differences, unit_groups, gap_has_variance[policy_index])
        for group in np.flatnonzero(best_indices == policy_index):
            gaps[group] = Estimate(0.0, 0.0, 0.0)
        results.append(
            {
                str(group_names[group]): GroupResult(
                    int(episode_counts[group]),
                    objectives[group],
                    Gap(names[best_indices[group]], gaps[group]),
                )
                for group in order
            }
        )
    return results


def _find_best(means: Array, is_eligible: Array) -> Array:
    """Return the best policy's index in each column of `means`, which is (policies, groups).

    An ineligible policy is chosen only if no eligible one has a result. Ties go to the first.
    """
    is_excluded = np.isnan(means) | ~is_eligible[:, None]
    return np.lexsort((-means, is_excluded), axis=0)[0]
