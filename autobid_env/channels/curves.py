"""Response curves, which map spend to conversions, and the budgets that are optimal for them.

Spending Programmed Bidding (SPB) models the marginal cost as omega * conversions + b, so that
conversions = (sqrt(2 * omega * spend + b^2) - b) / omega.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from autobid_env.channels.knapsack import (
    HARD_CONSTRAINT_GAMMA,
    argsort_by_cpa,
    compute_budget_fractions,
    compute_optimal_fractions,
)
from autobid_env.utils.types import Array

type ResponseFunction = ResponseCurve | Callable[[Array], Array]
"""Maps an array of spends to the expected conversions at each."""
type CostType = Literal["marginal", "average"]

CURVATURE_GRID = np.linspace(0, 1, 401)
"""The values of marginal cost / average cost - 1, at the mean spend, that a posterior covers."""


class ResponseCurve(NamedTuple):
    """SPB's curve. `omega` and `b` are scalars, or arrays that broadcast with the spend."""

    omega: Any
    b: Any

    def __call__(self, spend: Any) -> Any:
        # Unlike the formula in the module's docstring, this form also holds for omega = 0.
        return 2 * spend / np.maximum(self.compute_marginal_cost(spend) + self.b, 1e-300)

    def compute_marginal_cost(self, spend: Any) -> Any:
        """Return the derivative of spend with respect to conversions, at `spend`."""
        return np.sqrt(2 * self.omega * spend + self.b**2)


class CurvePosterior:
    """A curve's posterior, under a quasi-Poisson likelihood and a uniform prior on its curvature.

    Least squares on the daily CPA would flatten the curve, because noise that raises a day's
    conversions also lowers its CPA.
    """

    def __init__(
        self,
        spends: Array,
        conversions: Array,
        reported_fractions: Any = 1.0,
        min_dispersion: float = 1.0,
    ) -> None:
        """Fit to daily data of shape (days,), with positive `spends` and at least one conversion.

        `reported_fractions` is the expected fraction of each day's conversions in `conversions`.
        `min_dispersion` is a lower bound on the variance of a count divided by its mean.
        """
        self._mean_spend, self._total_conversions = spends.mean(), conversions.sum()
        unit_means = reported_fractions * self._make_curve(CURVATURE_GRID[:, None], 1.0)(spends)
        self._scales = self._total_conversions / unit_means.sum(axis=1)
        means = np.maximum(self._scales[:, None] * unit_means, 1e-300)
        log_likelihoods = np.log(means) @ conversions
        best_means = means[log_likelihoods.argmax()]
        chi_square = ((conversions - best_means) ** 2 / best_means).sum()
        self._dispersion = max(chi_square / max(len(spends) - 2, 1), min_dispersion)
        weights = np.exp((log_likelihoods - log_likelihoods.max()) / self._dispersion)
        self._probabilities = weights / weights.sum()
        curvature = self._probabilities @ CURVATURE_GRID
        self.curve = self._make_curve(curvature, np.interp(curvature, CURVATURE_GRID, self._scales))
        """The curve at the posterior mean of the curvature."""

    def sample_curves(self, rng: np.random.Generator, count: int) -> ResponseCurve:
        """Sample `count` curves, as one curve whose parameters have shape (count, 1)."""
        indices = rng.choice(len(CURVATURE_GRID), (count, 1), p=self._probabilities)
        effective_count = self._total_conversions / self._dispersion
        scale_factors = rng.gamma(effective_count, 1 / effective_count, (count, 1))
        return self._make_curve(CURVATURE_GRID[indices], self._scales[indices] * scale_factors)

    def _make_curve(self, curvature: Any, scale: Any) -> ResponseCurve:
        """Return the curve that has `curvature` and `scale` conversions at the mean spend."""
        spend = self._mean_spend
        return ResponseCurve(2 * spend * curvature / scale**2, spend * (1 - curvature) / scale)


def fit_piecewise_curve(
    spends: Array, conversions: Array, reported_fractions: Any = 1.0
) -> ResponseFunction:
    """Fit a concave piecewise-linear curve from 0, with knots at the minimum and median spend."""
    from scipy.optimize import nnls

    knots = np.array([spends.min(), np.median(spends), np.inf])
    weights = 1 / np.sqrt(np.maximum(spends * reported_fractions, 1e-300))
    basis = np.minimum(spends[:, None], knots) * (reported_fractions * weights)[:, None]
    slopes = nnls(basis, conversions * weights)[0]
    return lambda spend: np.minimum(spend[:, None], knots) @ slopes


def allocate_budget(
    curves: Sequence[ResponseFunction],
    spend_ranges: Array,
    budget: float = np.inf,
    cpa: float | None = None,
    *,
    equalize: CostType = "marginal",
    gamma: float = HARD_CONSTRAINT_GAMMA,
    initial_totals: Any = (0, 0),
    segment_count: int = 1000,
) -> Array:
    """Return each channel's spend, within `spend_ranges` of shape (channels, 2).

    At equal average cost, each channel meets `cpa` by itself. At equal marginal cost, the spends
    maximize the cost-cap score with exponent `gamma`, over all channels and the earlier
    (cost, conversions) in `initial_totals`. Each range is cut into `segment_count` segments.
    """
    spends = np.linspace(spend_ranges[:, 0], spend_ranges[:, 1], segment_count + 1, axis=1)
    points = np.array([spends, [curve(row) for curve, row in zip(curves, spends, strict=True)]])
    segments, endpoints = np.diff(points).reshape(2, -1), points[..., 1:].reshape(2, -1)
    order = argsort_by_cpa(*(segments if equalize == "marginal" else endpoints))
    segments, endpoints = segments[:, order], endpoints[:, order]
    min_totals = points[..., 0].sum(axis=1)
    costs, conversions = segments * compute_budget_fractions(segments[0], budget - min_totals[0])
    if cpa and equalize == "marginal":
        initial_totals = min_totals + initial_totals
        costs *= compute_optimal_fractions(costs, conversions, cpa, gamma, initial_totals)
    elif cpa:
        costs *= endpoints[0] <= cpa * endpoints[1]
    return np.asarray(spend_ranges[:, 0] + np.bincount(order // segment_count, costs))
