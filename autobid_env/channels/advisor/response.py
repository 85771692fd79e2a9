"""The posterior of one channel's response to spend, with demand held constant.

The model is log E[count] = log curve(spend, with carry-over) + demand terms. A Poisson regression
gives a Gaussian approximation of the likelihood, under which the coefficients of the demand terms
integrate out exactly. The curve's parameters and the carry-over are on a grid.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import chdtri, softmax

from autobid_env.channels.advisor.regression import (
    fit_poisson,
    make_projection,
)
from autobid_env.utils.types import Array


class CurveGrid(NamedTuple):
    """The parameters of a set of curves, one for each (saturation, elasticity) pair."""

    elasticities: Array
    """The elasticity at the reference spend."""
    saturations: Array
    """The fall in the elasticity's logit per unit of log spend. 0 is a power law, and 1 is a
    Michaelis-Menten curve."""

    def expand_weights(self, weights: list[float]) -> Array:
        """Return one weight per curve, from one for each quarter of `saturations`."""
        return np.repeat(weights, len(self.elasticities) * len(self.saturations) // len(weights))


COARSE_GRID = CurveGrid(np.linspace(0.02, 0.98, 25), np.array([0.05, 0.45, 1.2, 2.8]))
_FINE_SATURATIONS = np.array([0.03, 0.1, 0.19, 0.3, 0.45, 0.65, 0.9, 1.2, 1.6, 2.1, 2.8, 3.6])
"""Three values around each of the coarse grid's."""
CARRY_OVERS = np.array([0, 0.2, 0.35, 0.5, 0.65, 0.8])
"""The share of a date's effect that passes to the next date."""
_CARRY_OVER_PRIOR = [0.75, 0.08, 0.06, 0.05, 0.04, 0.02]
_SATURATION_PRIOR = [0.35, 0.35, 0.15, 0.15]
_HIGH_SATURATION_WEIGHTS = [1.0, 1.0, 5.0, 30.0]
"""The factors on `_SATURATION_PRIOR` in `ResponsePosterior.assume_high_saturation`."""
_MIN_DISPERSION, _UNDERDISPERSION_P_VALUE = 0.01, 1e-4
_MAX_EXCESS_MISFIT = 8
_MAX_REFINED_STD = 0.005
"""An elasticity with a smaller standard error needs a finer grid than `COARSE_GRID`."""
LEVEL_DRIFT = 0.005
"""The standard deviation of a channel's own change in log demand, up to the planned dates."""


class Observations(NamedTuple):
    """One channel's data. Its arrays have one row per date."""

    budgets: Array
    """The spend divided by `weights`, which is the budget that the spend corresponds to."""
    weights: Array
    """The schedule's weights."""
    counts: Array
    reported_fractions: Array
    terms: Array
    """The demand terms, shape (dates, terms)."""
    is_fitted: Array
    bias_std: float
    """The uncertainty in the elasticity from demand that `terms` measure only in part."""


class ResponsePosterior(NamedTuple):
    """A mixture over the grid, with a log-normal level for each (carry-over, curve) pair."""

    reference: float
    """The budget at which each curve equals its level."""
    grid: CurveGrid
    probabilities: Array
    log_levels: Array
    level_std: float

    def predict(self, budgets: Array) -> Array:
        """Return the posterior mean of the outcome at each of `budgets`."""
        return self._mean_levels @ compute_curves(budgets / self.reference, self.grid)

    @property
    def _mean_levels(self) -> Array:
        return (self.probabilities * np.exp(self.log_levels)).sum(axis=0)

    @property
    def carry_over(self) -> float:
        """The mean carry-over if its probability is at least 95%, or else 0."""
        probabilities = self.probabilities.sum(axis=1)
        return (
            float(probabilities @ CARRY_OVERS[: len(probabilities)])
            if probabilities[0] < 0.05
            else 0.0
        )

    def compute_marginal_cost(self, budget: float) -> float:
        budgets = max(budget, 1e-6 * self.reference) * np.array([0.9999, 1.0001])
        return float((np.diff(budgets) / np.diff(self.predict(budgets)))[0])

    def sample_outcomes(self, rng: np.random.Generator, budgets: Array, count: int) -> Array:
        """Sample `count` curves, and return their values at `budgets`, shape (count, budgets)."""
        indices = rng.choice(self.probabilities.size, count, p=self.probabilities.ravel())
        log_levels = rng.normal(self.log_levels.ravel()[indices], self.level_std)
        curves = compute_curves(budgets / self.reference, self.grid)
        return np.exp(log_levels)[:, None] * curves[indices % len(curves)]

    def assume_high_saturation(self) -> tuple[ResponsePosterior, float]:
        """Return the posterior under a prior that favors high saturation, and its Bayes factor."""
        weights = self.probabilities * self.grid.expand_weights(_HIGH_SATURATION_WEIGHTS)
        bayes_factor = weights.sum() / np.dot(_SATURATION_PRIOR, _HIGH_SATURATION_WEIGHTS)
        return self._replace(probabilities=weights / weights.sum()), float(bayes_factor)

    def scale(self, factor: float) -> ResponsePosterior:
        return self._replace(log_levels=self.log_levels + np.log(factor))


class ResponseFit(NamedTuple):
    posterior: ResponsePosterior
    predictions: Array
    """The expected reported count on each date, fitted or not."""
    demand_factors: Array
    """Each date's demand, relative to that of the planned dates."""
    dispersion: float
    """The variance of a count divided by its mean, with an allowance for autocorrelation."""
    free_variation: float
    """The standard deviation of the log spend that the demand terms leave unexplained."""
    raw_elasticity: float
    """The least-squares estimate of the elasticity, without its prior."""
    elasticity_std: float
    """The standard error of `raw_elasticity`."""


def compute_curves(ratios: Array, grid: CurveGrid) -> Array:
    """Return each curve of the grid at `ratios` of the reference budget, shape (curves, ratios).

    Each is concave and increasing, and passes through (0, 0) and (1, 1).
    """
    elasticities, saturations = grid.elasticities[:, None], grid.saturations[:, None, None]
    powers = np.maximum(ratios, 1e-100) ** -saturations
    curves = np.exp(np.log(1 - elasticities + elasticities * powers) / -saturations)
    return (ratios > 0) * np.concatenate(curves)


def _compute_log_prior(grid: CurveGrid) -> Array:
    """Return the log prior, shape (carry-overs, curves). The elasticity's is Beta(2.5, 1.75)."""
    elasticities = np.tile(grid.elasticities, len(grid.saturations))
    curve_prior = (
        grid.expand_weights(_SATURATION_PRIOR) * elasticities**1.5 * (1 - elasticities) ** 0.75
    )
    return np.log(np.outer(_CARRY_OVER_PRIOR, curve_prior))


def fit_response(
    data: Observations,
    reference: float,
    future_terms: Array,
    future_weights: Array,
    trend_terms: Array,
    grid: CurveGrid = COARSE_GRID,
) -> ResponseFit:
    """Fit to the dates in `data.is_fitted`, whose counts have a positive sum.

    The posterior is for the mean count over dates that have `future_terms` and `future_weights`.
    The change that `trend_terms` predict is not extrapolated, but widens the posterior.
    """
    mask, is_active = data.is_fitted, data.weights > 0
    ratios = np.where(is_active, data.budgets / reference, 1)
    log_ratios, counts = np.log(ratios[mask]), data.counts[mask]
    exposures = data.weights * data.reported_fractions
    # The factor 10 widens the elasticity's prior, so that the fit is near the likelihood's peak.
    means = fit_poisson(np.c_[data.terms[mask], 10 * log_ratios], counts, exposures[mask])
    responses = np.log(means / exposures[mask]) + (counts - means) / means
    initial_dispersion = max(float(np.mean((counts - means) ** 2 / means)), means.max() / 1e8, 1)
    weights = means / initial_dispersion
    design, covariance = make_projection(data.terms[mask], weights)
    solver = covariance @ design.T * weights

    blocks = []
    for log_curves in _iter_log_responses(ratios, data.weights, grid):
        targets = responses - log_curves[:, mask]
        coefficients = targets @ solver.T
        residuals = targets - coefficients @ design.T
        misfits = residuals**2 @ weights + (coefficients[:, 1:] ** 2).sum(axis=1)
        blocks.append((log_curves, coefficients, residuals, misfits))
        if misfits.min() > min(block[-1].min() for block in blocks) + _MAX_EXCESS_MISFIT:
            break  # Larger carry-overs fit worse still.
    log_curves, coefficients, residuals, misfits = map(np.concatenate, zip(*blocks, strict=True))
    freedom = len(counts) - float((solver.T * design).sum()) - 1
    dispersion = _estimate_dispersion(residuals[misfits.argmin()] * np.sqrt(means), freedom)
    # Fractional attribution varies less than counts, so the floor of 1 yields to clear evidence.
    upper_bound = (
        dispersion * max(freedom, 1) / chdtri(max(freedom, 1), 1 - _UNDERDISPERSION_P_VALUE)
    )
    dispersion = max(dispersion, float(np.clip(upper_bound, _MIN_DISPERSION, 1)))
    variance_factor = dispersion / initial_dispersion
    log_prior = _compute_log_prior(grid)[: len(blocks)]
    free_log_ratios = log_ratios - design @ (solver @ log_ratios)
    information = max(float(free_log_ratios**2 @ weights), 1e-12)
    temperature = variance_factor + information * data.bias_std**2
    probabilities = softmax(log_prior.ravel() - misfits / temperature / 2)
    elasticity_std = (temperature / information) ** 0.5
    if grid is COARSE_GRID and elasticity_std < _MAX_REFINED_STD:
        grid = _refine_grid(probabilities)
        return fit_response(data, reference, future_terms, future_weights, trend_terms, grid)

    future_design = np.c_[np.ones(len(future_terms)), future_terms]
    future_shares = future_weights * np.exp(future_design @ (probabilities @ coefficients))
    gradient = future_shares @ future_design / future_shares.sum()
    log_levels = np.log(np.exp(coefficients @ future_design.T) @ future_weights / len(future_terms))
    drift = np.hypot(LEVEL_DRIFT, probabilities @ coefficients[:, 1:] @ trend_terms)
    level_std = float(np.sqrt(variance_factor * gradient @ covariance @ gradient + drift**2))
    posterior = ResponsePosterior(
        reference,
        grid,
        probabilities.reshape(log_prior.shape),
        log_levels.reshape(log_prior.shape),
        level_std,
    )

    demand = np.exp(np.c_[np.ones(len(mask)), data.terms] @ (probabilities @ coefficients))
    return ResponseFit(
        posterior,
        exposures * demand * np.exp(probabilities @ log_curves),
        demand / future_shares.mean(),
        dispersion,
        float(np.sqrt(information / weights.sum())),
        float(free_log_ratios * weights @ responses) / information,
        elasticity_std,
    )


def _refine_grid(probabilities: Array) -> CurveGrid:
    """Return a finer grid over the part of `COARSE_GRID` that has any of the `probabilities`."""
    elasticities = COARSE_GRID.elasticities
    indices = np.flatnonzero(probabilities.reshape(-1, len(elasticities)).sum(axis=0) > 1e-6)
    low, high = elasticities.take([indices[0] - 1, indices[-1] + 1], mode="clip")
    return CurveGrid(np.linspace(low, high, len(elasticities)), _FINE_SATURATIONS)


def _iter_log_responses(ratios: Array, weights: Array, grid: CurveGrid) -> Iterator[Array]:
    """Yield the log of each curve's moving average, shape (curves, dates), for each carry-over.

    The average is exponential and weighted by `weights`, so a constant budget has no transient.
    """
    effects = np.vstack([compute_curves(ratios, grid) * weights, weights])
    for carry_over in CARRY_OVERS:
        log_sums = np.log(np.maximum(lfilter([1], [1, -carry_over], effects), 1e-300))
        yield log_sums[:-1] - log_sums[-1]


def _estimate_dispersion(residuals: Array, freedom: float) -> float:
    """Return the variance factor from Pearson `residuals` with `freedom` degrees of freedom."""
    sum_of_squares = max(float(residuals @ residuals), 1e-12)
    autocorrelation = residuals[1:] @ residuals[:-1] / sum_of_squares
    # Only the part beyond one standard error counts, so that noise does not inflate the variance.
    autocorrelation = np.clip(autocorrelation - (len(residuals) + 1) ** -0.5, 0, 0.6)
    # Subtracting 2 gives the variance of Student's t distribution.
    variance = sum_of_squares / max(freedom - 2, 1)
    return variance * float((1 + autocorrelation) / (1 - autocorrelation))


def make_prior_posterior(data: Observations, reference: float) -> ResponsePosterior:
    """Return the prior over curves, with levels that match the total count, which may be 0."""
    mask = data.is_fitted
    counts, exposures = data.counts[mask], (data.weights * data.reported_fractions)[mask]
    unit_means = compute_curves(data.budgets[mask] / reference, COARSE_GRID) * exposures
    total = float(counts.sum())
    expected = total * exposures / max(exposures.sum(), 1e-300)
    dispersion = _estimate_dispersion(
        (counts - expected) / np.sqrt(np.maximum(expected, 1e-300)), len(counts) + 1
    )
    log_levels = np.log(max(total, 0.5) / np.maximum(unit_means.sum(axis=1), 1e-3))
    log_prior = _compute_log_prior(COARSE_GRID)
    return ResponsePosterior(
        reference,
        COARSE_GRID,
        softmax(log_prior),
        np.broadcast_to(log_levels, log_prior.shape),
        float(np.sqrt(np.log1p(max(dispersion, 1) / max(total, 0.5)) + LEVEL_DRIFT**2)),
    )
