"""A campaign's score under each goal."""

from typing import Literal, get_args

import numpy as np

from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.types import Array

type Goal = Literal["cost-cap", "lowest-cost", "target-cost"]
GOALS: tuple[str, ...] = get_args(Goal.__value__)
COST_CAP, LOWEST_COST, TARGET_COST = range(3)


@jit_inline
def compute_score(conversions: float, cost: float, cpa: float, goal: int, gamma: float) -> float:
    """Return `conversions`, times a penalty if the realized CPA violates `goal` for `cpa`."""
    allowed_cost = conversions * cpa
    if goal == LOWEST_COST or conversions == 0:
        return conversions
    if cost > allowed_cost:
        return conversions * (allowed_cost / cost) ** gamma
    if goal == TARGET_COST:
        return conversions * (cost / allowed_cost) ** gamma
    return conversions


def compute_scores(conversions: Array, cost: Array, cpa: Array, goal: Goal, gamma: float) -> Array:
    """Apply `compute_score` to arrays of shape (campaigns,)."""
    scores = np.empty(len(conversions))
    conversions, cost, cpa = np.array([conversions, cost, cpa], float)
    _write_scores(conversions, cost, cpa, GOALS.index(goal), float(gamma), scores)
    return scores


@jit_kernel
def _write_scores(
    conversions: Array, cost: Array, cpa: Array, goal: int, gamma: float, out: Array
) -> None:
    for i in range(out.size):
        out[i] = compute_score(conversions[i], cost[i], cpa[i], goal, gamma)
