"""Widen intervals by the uncertainty of what a problem estimated from data, such as prices."""

from collections.abc import Sequence

import numpy as np

from autobid_env.base.problem import Problem
from autobid_env.evaluation.gaps import Gap, GroupResult
from autobid_env.evaluation.results import Row
from autobid_env.evaluation.rollout_jobs import RolloutResult
from autobid_env.evaluation.statistics import widen_estimate
from autobid_env.evaluation.summary import compute_metric_terms
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array


def widen_row(config: Problem, row: Row, replicates: Sequence[RolloutResult]) -> None:
    """Widen the intervals of `row`, given its policy's results in `config.make_replicates()`."""
    all_terms = [compute_metric_terms(config, result) for result in replicates]
    for name in row.means:
        means = [divide_or_nan(*terms[name].reshape(2, -1).sum(axis=1)) for terms in all_terms]
        row.intervals[name] = widen_estimate(row.estimate(name), np.array(means))[1:]
    row.replicate_scores = np.array([r.totals[config.objective].ravel() for r in replicates])
    if row.of_oracle is not None:
        # The oracle is not rerun. Its score moves with the policy's, so this errs on the wide side.
        factors = divide_or_nan(row.replicate_scores.mean(axis=1), row.means[config.objective], 1.0)
        estimate = widen_estimate(row.estimate("of_oracle"), row.of_oracle * factors)
        row.of_oracle_interval = estimate[1:]


def widen_comparisons(config: Problem, rows: list[Row], seeds: Array) -> None:
    """Widen the gaps and group results of `rows`, which have been through `widen_row`."""
    scores = {row.policy: row.replicate_scores for row in rows}
    labels = config.get_episode_groups(seeds, rows[0].seats[:, 0]) if rows[0].groups else None
    episodes_by_group: dict[str, list[int]] = {}
    for index, label in enumerate(() if labels is None else labels):
        episodes_by_group.setdefault(label, []).append(index)

    def widen_gap(gap: Gap, policy: str, episodes: list[int] | slice) -> Gap:
        differences = scores[gap.best_policy][:, episodes] - scores[policy][:, episodes]
        return gap._replace(estimate=widen_estimate(gap.estimate, differences.mean(axis=1)))

    for row in rows:
        row.gap = row.gap and widen_gap(row.gap, row.policy, slice(None))
        for name, (episode_count, objective, gap) in row.groups.items():
            episodes = episodes_by_group[name]
            objective = widen_estimate(objective, row.replicate_scores[:, episodes].mean(axis=1))
            gap = widen_gap(gap, row.policy, episodes)
            row.groups[name] = GroupResult(episode_count, objective, gap)
