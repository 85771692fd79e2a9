"""A rule-based bidder with one multiplier per constraint. `linear_program.py` defines the duals."""

import math

import numpy as np
from pydantic import Field

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import PolicyConfig
from autobid_env.base.types import Columns
from autobid_env.bidding.multi_constraint.config import MultiConstraintConfig
from autobid_env.bidding.multi_constraint.constraints import CONSTRAINTS, COST
from autobid_env.bidding.multi_constraint.observations import (
    EXTRA_CONSTRAINTS_OFFSET,
    FEATURES_PER_CONSTRAINT,
    RATIO,
)
from autobid_env.bidding.observations import BUDGET_LEFT, CPA_RATIO, LAST_TRAFFIC, TRAFFIC_LEFT
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.records import make_record, make_record_dtype
from autobid_env.utils.types import Array

_MAX_LOG_CHANGE = 7.0
"""The largest distance of a dual's logarithm from its initial value."""


class DualConfig(PolicyConfig):
    """Raises the dual variable of each violated constraint. For AutoBid-MultiConstraint-v0."""

    budget_dual: float = Field(0.715, ge=1e-3, le=1e3)
    """The initial dual variable of the budget."""
    limit_dual: float = Field(0.986, ge=1e-3, le=1e3)
    """The initial dual variable of each ratio limit."""
    budget_gain: float = Field(1.85, ge=0, le=1e6)
    """The gain of the budget's dual on the lead of spend over traffic."""
    limit_gain: float = Field(14.8, ge=0, le=1e6)
    """The gain of a limit's dual on used / allowed - 1."""
    integral: float = Field(0.677, ge=0, le=1e6)
    """The integral gain on those errors, per day of traffic."""
    horizon_offset: float = Field(0.475, ge=1e-3, le=1e6)
    """Errors are divided by this plus the remaining fraction of the traffic."""

    def build(self) -> Policy:
        return DualPolicy(self)


_DUAL_PARAMS = make_record_dtype(**dict.fromkeys(DualConfig.model_fields, "f8"))


class DualPolicy(Policy):
    observation = "default"
    action_scale = "multiplier"

    def __init__(self, config: DualConfig) -> None:
        self._params = make_record(_DUAL_PARAMS, dict(config))

    def meet(self, problem: Problem) -> None:
        if not isinstance(problem, MultiConstraintConfig):
            raise ValueError(f"{self.name} needs several limits: AutoBid-MultiConstraint-v0")
        uses_cost = [CONSTRAINTS[name].used == COST for name in problem.limits]
        self._uses_cost = np.array([True, *uses_cost])  # the budget comes first

    def start(self, size: int) -> None:
        self._integrals, self._cpa = np.zeros((size, len(self._uses_cost))), np.zeros(size)

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        self._integrals[rows], self._cpa[rows] = 0, campaigns["cpa"]

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        integrals, out = self._integrals[rows], np.empty((len(rows), len(self._uses_cost)))
        _update_duals(self._params, self._uses_cost, observations.astype(float), integrals, out)
        self._integrals[rows] = integrals
        out[:, 0] *= self._cpa[rows]
        return out


@jit_kernel
def _update_duals(
    param_array: Array, uses_cost: Array, observations: Array, integrals: Array, out: Array
) -> None:
    """Run a PI controller on each dual's logarithm. Column 0 of `out` is relative to the CPA."""
    params = param_array[0]
    for row in range(len(out)):
        observation, cost_weight = observations[row], 0.0
        traffic_left = observation[TRAFFIC_LEFT]
        for j in range(uses_cost.size):
            if j == 0:
                initial_dual = params.budget_dual
                error = params.budget_gain * (traffic_left - observation[BUDGET_LEFT])
            else:
                offset = EXTRA_CONSTRAINTS_OFFSET + FEATURES_PER_CONSTRAINT * (j - 2)
                ratio = observation[CPA_RATIO if j == 1 else offset + RATIO]
                initial_dual = params.limit_dual
                error = params.limit_gain * (ratio - 1) * (1 - traffic_left)
            error /= traffic_left + params.horizon_offset
            increment = params.integral * error * observation[LAST_TRAFFIC]
            integrals[row, j] = _clip_log_change(integrals[row, j] + increment)
            out[row, j] = initial_dual * math.exp(_clip_log_change(error + integrals[row, j]))
            cost_weight += out[row, j] * uses_cost[j]
        out[row, 0] = 1.0
        for j in range(uses_cost.size):
            out[row, j] /= cost_weight


@jit_inline
def _clip_log_change(change: float) -> float:
    return max(-_MAX_LOG_CHANGE, min(change, _MAX_LOG_CHANGE))


POLICIES: dict[str, type[PolicyConfig]] = {"dual": DualConfig}
