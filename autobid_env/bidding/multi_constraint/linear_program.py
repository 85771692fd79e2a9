"""One seat's hindsight linear program, solved through its dual.

The program buys fractions of (impression, slot) pairs, at most one in total per impression, to
maximize conversions within the budget and the constraints. With duals a_0 for the budget and a_j
for the constraints, an ad is worth buying if its gain is positive:

    gain = CPA limit * rate + Σ a_j (allowed_j - used_j) - a_0 * price

The dual objective is a_0 * budget plus all positive gains. The bid is the price at which gain = 0.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from autobid_env.bidding.multi_constraint.constraints import (
    ALLOWED,
    CLICKS,
    COST,
    EXPOSURES,
    SIGNAL_COUNT,
    USED,
    VALUE,
)
from autobid_env.bidding.multi_constraint.state import LOGGED_CLICK_RATE, LOGGED_PRICES, LOGGED_RATE
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array, Record

DEFAULT_GAP = 1e-3
"""The relative optimality gap at which the solver stops."""
_MAX_CUTS = 300
_MIN_BUDGET_DUAL = 1e-8
"""Keeps bids finite when no constraint binds."""


class DualSolution(NamedTuple):
    conversions: float
    """An upper bound on the conversions of any feasible set of impressions."""
    multipliers: Array
    """The optimal multipliers, relative to true conversion rates."""
    duals: Array


class HindsightLP(NamedTuple):
    log: Array
    """Shape (LOGGED_PRICES + slots, impressions)."""
    exposure_probabilities: Array
    budget: float
    constraints: Record

    def solve(self, initial_duals: Array | None = None, gap: float = DEFAULT_GAP) -> DualSolution:
        """Minimize the dual. With `gap=1`, SLSQP's result is accepted without refinement."""
        constraints, cpa = self.constraints, self.constraints.bounds[0]
        coefficients = np.zeros((1 + constraints.count, SIGNAL_COUNT))  # d gain / d (dual * signal)
        coefficients[0, COST] = -1
        for j in range(constraints.count):
            for side, sign in (USED, -1), (ALLOWED, 1):
                signal = constraints.signals[j, side]
                coefficients[1 + j, signal] = sign * constraints.factors[j, side]
        # A constraint that every ad satisfies has the dual 0. Its row may be 1e18 times the others,
        # so it is zeroed: otherwise the solver's rounding error in that dual would set the bid.
        is_redundant = np.r_[False, [self._is_redundant(row) for row in coefficients[1:]]]
        coefficients[is_redundant] = 0

        def compute_cut(duals: Array) -> Array:
            """Return the worth of all ads with a positive gain, then each slack, in budgets."""
            weights, signal_totals = duals @ coefficients, np.zeros(SIGNAL_COUNT)
            weights[VALUE] += cpa
            _sum_profitable_signals(self.log, self.exposure_probabilities, weights, signal_totals)
            slacks = coefficients @ signal_totals
            slacks[0] += self.budget
            return np.r_[cpa * signal_totals[VALUE], slacks] / self.budget

        if initial_duals is None:
            initial_duals = np.full(len(coefficients), 0.5)
        minimum, duals = _minimize_dual(compute_cut, initial_duals, gap)
        duals[is_redundant] = 0
        multipliers = np.r_[cpa, duals[1:]] / -(duals @ coefficients[:, COST])
        return DualSolution(minimum * self.budget / cpa, multipliers, duals)

    def _is_redundant(self, weights: Array) -> bool:
        """Return whether the slack `weights @ signals` is non-negative for every top-slot ad."""
        rows = {VALUE: LOGGED_RATE, CLICKS: LOGGED_CLICK_RATE, COST: LOGGED_PRICES}
        slack = sum(weights[signal] * self.log[row] for signal, row in rows.items())
        return bool(np.min(slack) + weights[EXPOSURES] >= 0)


def _minimize_dual(
    compute_cut: Callable[[Array], Array], initial_duals: Array, gap: float
) -> tuple[float, Array]:
    """Minimize f(a) = compute_cut(a) @ (1, a), where every cut is a lower bound on f.

    SLSQP is fast, but can stall at a kink. The minimum over the cuts so far detects that, and is
    then the next point to evaluate (Kelley's cutting-plane method).
    """
    from scipy.optimize import linprog, minimize

    cuts, evaluations = [np.eye(1 + len(initial_duals))[1]], []  # the first cut buys nothing

    def evaluate_dual(duals: Array) -> tuple[float, Array]:
        cuts.append(cut := compute_cut(duals))
        evaluations.append((value := cut[0] + duals @ cut[1:], duals.copy()))
        return value, cut[1:].copy()

    bounds = [(_MIN_BUDGET_DUAL, None)] + [(0, None)] * (len(initial_duals) - 1)
    minimize(evaluate_dual, initial_duals, jac=True, method="SLSQP", bounds=bounds, tol=1e-9)
    for _ in range(_MAX_CUTS):
        minimum, duals = min(evaluations, key=itemgetter(0))
        planes = np.array(cuts) / minimum
        matrix = np.c_[-np.ones(len(cuts)), planes[:, 1:]]
        objective = np.eye(matrix.shape[1])[0]
        relaxation = linprog(objective, matrix, -planes[:, 0], bounds=[(0, None), *bounds])
        if not relaxation.success or relaxation.fun >= 1 - gap:
            break
        evaluate_dual(np.maximum(relaxation.x[1:], [low for low, _ in bounds]))
    return minimum, duals


@jit_kernel
def _sum_profitable_signals(log: Array, exposures: Array, weights: Array, out: Array) -> None:
    """Add to `out` the signals of each impression's best slot, if that slot's gain is positive."""
    for i in range(log.shape[1]):
        rate, click_rate = log[LOGGED_RATE, i], log[LOGGED_CLICK_RATE, i]
        worth = weights[VALUE] * rate + weights[CLICKS] * click_rate + weights[EXPOSURES]
        if worth + weights[COST] * log[log.shape[0] - 1, i] <= 0:  # even in the cheapest slot
            continue
        best_gain, best_slot = 0.0, 0
        for slot in range(log.shape[0] - LOGGED_PRICES):
            gain = exposures[slot] * (worth + weights[COST] * log[LOGGED_PRICES + slot, i])
            if gain > best_gain:
                best_gain, best_slot = gain, slot
        out[COST] += exposures[best_slot] * log[LOGGED_PRICES + best_slot, i]
        out[EXPOSURES] += exposures[best_slot]
        out[CLICKS] += exposures[best_slot] * click_rate
        out[VALUE] += exposures[best_slot] * rate
