"""The equilibrium of a payoff matrix, and the gain from deviating from a population."""

import itertools
from typing import NamedTuple

import numpy as np

from autobid_env.evaluation.statistics import Estimate, estimate_max_mean
from autobid_env.utils.types import Array

_TOLERANCE = 1e-9


class Exploitability(NamedTuple):
    """What one seat gains by switching from a population's policy to the best listed policy."""

    best_deviation: str
    """The name of the policy with the highest mean objective against the population."""
    gain: Estimate
    """The paired gain in objective. Its interval covers the selection of `best_deviation`."""


def solve_symmetric_equilibrium(payoffs: Array) -> Array:
    """Return weights x such that each policy with x > 0 maximizes `payoffs @ x`.

    `payoffs[i, j]` is the payoff of policy i against policy j. Supports are enumerated in order
    of size. Of the equilibria with the smallest support, the one with the highest payoff is used.
    """
    # With positive payoffs, some equilibrium has a nonsingular submatrix even if there are ties.
    scaled = 1 + (payoffs - payoffs.min()) / (np.ptp(payoffs) or 1)
    for size in range(1, len(payoffs) + 1):
        supports = itertools.combinations(range(len(payoffs)), size)
        solutions = (_solve_on_support(scaled, list(support)) for support in supports)
        if equilibria := [weights for weights in solutions if weights is not None]:
            weights = min(equilibria, key=np.sum)
            return weights / weights.sum()
    raise ValueError(f"payoffs must be finite, not {payoffs.tolist()}")


def estimate_exploitability(names: list[str], scores: Array, weights: Array) -> Exploitability:
    """Return the exploitability of the population that plays policy i with `weights[i]`.

    `scores` is each policy's objective against that population, with shape (policies, episodes).
    """
    gains = scores - weights @ scores
    best_index = np.lexsort((-weights, -gains.mean(axis=1)))[0]  # A tie keeps the current policy.
    return Exploitability(names[best_index], estimate_max_mean(gains))


def _solve_on_support(payoffs: Array, support: list[int]) -> Array | None:
    """Return the equilibrium weights on `support`, divided by their payoff, or None."""
    weights = np.zeros(len(payoffs))
    weights[support] = np.linalg.lstsq(payoffs[np.ix_(support, support)], np.ones(len(support)))[0]
    advantages = payoffs @ weights - 1
    is_equilibrium = (
        weights.min() >= 0
        and advantages.max() <= _TOLERANCE
        and advantages[support].min() >= -_TOLERANCE
    )
    return weights if is_equilibrium else None
