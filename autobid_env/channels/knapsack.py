"""The fractional knapsack: buying the cheapest conversions first equalizes marginal costs.

A segment is a cost and the conversions that it buys. Any fraction of a segment can be bought.
An array of segments has shape (2, segments), with the costs first.
"""

import numpy as np

from autobid_env.bidding.score import Goal, compute_scores
from autobid_env.utils.types import Array

HARD_CONSTRAINT_GAMMA = 1e9
"""A penalty exponent so large that exceeding the CPA limit never raises the score."""
_EPSILON = 1e-300


def argsort_by_cpa(costs: Array, conversions: Array) -> Array:
    """Return the indices that sort segments by ascending cost per conversion."""
    return np.argsort(costs / np.maximum(conversions, 1e-200))


def compute_budget_fractions(costs: Array, budget: float) -> Array:
    """Return the fraction of each segment that `budget` buys, taking segments in order."""
    spends = np.clip(budget - (costs.cumsum() - costs), 0, costs)
    return np.divide(spends, costs, out=np.ones_like(costs), where=costs > 0)


def compute_optimal_fractions(
    costs: Array, conversions: Array, cpa: float, gamma: float, initial_totals: Array | None = None
) -> Array:
    """Return the fraction of each segment to buy, in order, to maximize the cost-cap score.

    `initial_totals` is the (cost, conversions) before the first segment. The optimum lies between
    two segments, or where the cumulative CPA crosses `cpa`.
    """
    initial_totals = np.zeros(2) if initial_totals is None else initial_totals
    totals = np.c_[initial_totals, [costs, conversions]].cumsum(axis=1)
    slack, boundaries = cpa * totals[1] - totals[0], np.arange(len(costs) + 1.0)
    crossings = np.flatnonzero((slack[:-1] > 0) & (slack[1:] < 0))
    crossing_fractions = slack[crossings] / (slack[crossings] - slack[crossings + 1])
    candidates = np.r_[boundaries, crossings + crossing_fractions]
    # Logarithms still order the candidates where all their scores would underflow to 0.
    log_costs, log_conversions = (
        np.log(np.maximum(np.interp(candidates, boundaries, total), _EPSILON)) for total in totals
    )
    log_scores = log_conversions - gamma * np.maximum(log_costs - log_conversions - np.log(cpa), 0)
    return np.clip(candidates[log_scores.argmax()] - boundaries[:-1], 0, 1)


def compute_max_score(
    segments: Array, budget: float, cpa: float, goal: Goal, gamma: float
) -> float:
    """Return the highest score that `segments` allow. Under target-cost it is an upper bound."""
    segments = segments[:, argsort_by_cpa(*segments)]
    segments *= compute_budget_fractions(segments[0], budget)
    costs, conversions = segments
    gamma *= goal != "lowest-cost"
    fractions = compute_optimal_fractions(costs, conversions, cpa, gamma)
    total_cost, total_conversions = (segments @ fractions)[:, None]
    scores = compute_scores(total_conversions, total_cost, np.array([cpa]), "cost-cap", gamma)
    max_score = float(scores[0])
    # Beyond budget / cpa conversions, even the whole budget leaves the CPA below its target.
    if goal == "target-cost" and max_score > budget / cpa:
        max_score *= (budget / cpa / max_score) ** min(gamma, 1)
    return max_score
