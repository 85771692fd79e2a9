"""The regressions that all parts of the model share, and their calendar terms."""

import warnings

import numpy as np

from autobid_env.channels.advisor.periods import Period
from autobid_env.utils.types import Array

MIN_WEEKDAY_DATES = 14
MIN_TREND_DATES = 12
"""A history has weekday terms and a trend from these numbers of dates on."""
KNOT_SPACING_DAYS, MIN_KNOT_SPACING_PERIODS = 30, 8
MAD_TO_STD = 1.4826
_PRECISION = 100.0
"""The assumed inverse variance of a logarithm in `compute_residuals`."""


def make_calendar_terms(
    dates: Array, period: Period, fitted_dates: Array, spacing_factor: float = 1
) -> Array:
    """Return weekday indicators and a piecewise-linear trend, shape (dates, terms).

    The trend is constant outside the range of `fitted_dates`.
    """
    columns = [np.zeros(len(dates))]
    if period.days == 1 and len(fitted_dates) >= MIN_WEEKDAY_DATES:
        columns += [dates % 7 == weekday for weekday in np.unique(fitted_dates % 7)]
    if len(fitted_dates) >= MIN_TREND_DATES:
        spacing = max(KNOT_SPACING_DAYS / period.days, MIN_KNOT_SPACING_PERIODS)
        segment_count = max(round(len(fitted_dates) / spacing / spacing_factor), 1)
        knots = np.quantile(fitted_dates, np.linspace(0, 1, segment_count + 1))
        columns += [np.interp(dates, knots, unit) for unit in np.eye(len(knots))]
    return np.column_stack(columns)


def fit_poisson(terms: Array, counts: Array, exposures: Array) -> Array:
    """Return the fitted means of a Poisson regression with an intercept and a log link.

    Each coefficient has a standard normal prior, which matters only where terms are collinear.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import PoissonRegressor

    # The tolerance is absolute, so the rates are scaled to a mean of 1.
    weights = exposures * counts.sum() / exposures.sum()
    model = PoissonRegressor(alpha=1 / weights.sum(), solver="newton-cholesky", tol=1e-6)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(terms, counts / weights, weights)
    return weights * np.exp(terms @ model.coef_ + model.intercept_)


def make_projection(terms: Array, weights: Array) -> tuple[Array, Array]:
    """Return the design matrix of a weighted linear regression, and its coefficients' covariance.

    The design is `terms` after an intercept. The priors are those of `fit_poisson`.
    """
    design = np.column_stack([np.ones(len(terms)), terms])
    weights = np.minimum(weights, 1e8)  # Larger weights would make the precision singular.
    precision = design.T * weights @ design + np.diag(np.r_[1e-9, np.ones(terms.shape[1])])
    return design, np.linalg.inv(precision)


def compute_residuals(terms: Array, values: Array, is_fitted: Array) -> Array:
    """Return the residuals on all dates of a least-squares fit to the dates in `is_fitted`.

    `values` has shape (dates, series). Residuals are scaled by leverage to have equal variances.
    """
    weights = is_fitted * _PRECISION
    design, covariance = make_projection(terms, weights)
    residuals = values - design @ (covariance @ (design.T * weights @ values))
    leverages = _PRECISION * (design @ covariance * design).sum(axis=1)
    return residuals / np.sqrt(np.maximum(1 + np.where(is_fitted, -1, 1) * leverages, 0.1))[:, None]


def estimate_robust_std(values: Array) -> float:
    return MAD_TO_STD * float(np.median(np.abs(values - np.median(values))))
