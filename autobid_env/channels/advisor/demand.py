"""Find what affects all channels at once: days of unusual demand, and late conversions."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import percentile_filter
from scipy.special import softmax, stdtrit

from autobid_env.base.delays import NAMED_DELAYS, Delay
from autobid_env.channels.advisor.regression import (
    KNOT_SPACING_DAYS,
    compute_residuals,
    estimate_robust_std,
    make_calendar_terms,
    make_projection,
)
from autobid_env.channels.advisor.spend_report import SpendReport
from autobid_env.utils.types import Array

MIN_DETECTION_DATES = 14
UNUSUAL_P_VALUE, MIN_UNUSUAL_LOG_RATIO = 0.0001, 0.1
"""The significance and the size of the deviation that marks a run of dates as unusual."""
MAX_UNUSUAL_DAYS, MAX_UNUSUAL_FRACTION = 10, 0.25
"""The limits on the length of a run, and on the share of unusual dates."""
MIN_DELAY_DEVIANCE = 8
"""The fall in scaled deviance from which a delay counts as detected."""
_DELAY_CANDIDATES = [
    Delay(),
    *(Delay(**fields) for fields in NAMED_DELAYS.values()),
    *(
        Delay(means=(0, hours), weights=(1 - late_share, late_share))
        for hours in (8, 16, 24, 36, 48, 64, 84, 108, 144)
        for late_share in (0.4, 0.7, 0.999)
    ),
]
_TYPICAL_ELASTICITY = 0.7


class Demand(NamedTuple):
    """The effects that the channels share. The last axis of each array is the date."""

    is_unusual: Array
    reported_fractions: Array
    """The share of each date's outcomes that has been reported."""
    delay_std: float | None
    """The standard deviation in log demand that an estimated delay causes, if there is one."""
    spend_residuals: Array
    """Shape (channels, dates): the log spend that calendar terms leave unexplained, or 0."""
    count_residuals: Array
    """Likewise for the log outcomes."""


def estimate_demand(
    report: SpendReport, counts: Array, is_excluded: Array, delay: Delay | None
) -> Demand:
    """Find the unusual dates and, if `delay` is None, estimate the delay of the `counts`."""
    fractions = _compute_reported_fractions(report, delay or Delay())
    demand = _find_unusual_dates(report, counts, is_excluded, fractions)
    if delay or report.period.days > 7:
        return demand
    # A shortfall on the last dates may be a delay, so it must not be skipped as unusual.
    is_recent_drop = (report.dates > report.end - 14) & (demand.count_residuals.sum(axis=0) < 0)
    is_recent_drop &= demand.spend_residuals.mean(axis=0) > -MIN_UNUSUAL_LOG_RATIO
    is_fitted = ~is_excluded & (~demand.is_unusual | is_recent_drop)
    if estimate := _estimate_delay(report, counts, is_fitted):
        fractions, std = estimate
        return _find_unusual_dates(report, counts, is_excluded, fractions)._replace(delay_std=std)
    return demand


def estimate_shared_level_std(demand: Demand, is_usual: Array) -> float:
    """Return the error in log demand that shocks common to all channels cause in each one's level.

    Their variance is the mean covariance between channels, less two standard errors. The trend's
    last level averages about `KNOT_SPACING_DAYS` of them.
    """
    residuals = demand.count_residuals[:, is_usual]
    channel_counts = np.count_nonzero(residuals, axis=0)
    pair_counts = channel_counts * (channel_counts - 1)
    if np.count_nonzero(pair_counts) < MIN_DETECTION_DATES:
        return 0.0
    products = residuals.sum(axis=0) ** 2 - (residuals**2).sum(axis=0)
    covariances = products[pair_counts > 0] / pair_counts[pair_counts > 0]
    variance = covariances.mean() - 2 * covariances.std() / np.sqrt(len(covariances))
    return float(np.sqrt(max(variance, 0) / KNOT_SPACING_DAYS))


def _compute_reported_fractions(report: SpendReport, delay: Delay) -> Array:
    """Return each period's reported share, for a report that was made as its last period ended."""
    days = report.period.days
    ages = report.end - report.dates
    fractions = delay.compute_reported_fractions(int(ages.max()) + days)
    return fractions[ages[:, None] + np.arange(days)].mean(axis=1)


def _find_unusual_dates(
    report: SpendReport, counts: Array, is_excluded: Array, fractions: Array
) -> Demand:
    """Alternate between fitting each channel and scanning the residuals, pooled over channels."""
    is_unusual = np.zeros(len(report.dates), bool)
    is_active = (report.spends > 0) & (fractions > 0) & ~is_excluded
    is_active[is_active.sum(axis=1) < MIN_DETECTION_DATES] = False
    log_spends = np.log(np.where(is_active, report.spends, 1))
    log_counts = np.log((counts + 0.5) / np.maximum(fractions, 1e-9))
    channel_terms = {
        index: make_calendar_terms(report.dates[mask], report.period, report.dates[mask])
        for index, mask in enumerate(is_active)
        if mask.any()
    }
    residuals, stds = np.zeros((3, *counts.shape)), np.ones((3, len(counts), 1))
    max_length = max(MAX_UNUSUAL_DAYS // report.period.days, 1)
    for _ in range(4 * bool(channel_terms)):
        for index, terms in channel_terms.items():
            mask = is_active[index]
            if not (is_fitted := ~is_unusual[mask]).any():
                continue
            values = np.column_stack([log_spends[index, mask], log_counts[index, mask]])
            spend, count = compute_residuals(terms, values, is_fitted).T
            slope = spend[is_fitted] @ count[is_fitted] + 0.05 * _TYPICAL_ELASTICITY
            slope /= spend[is_fitted] @ spend[is_fitted] + 0.05
            residuals[:, index, mask] = spend, count, count - np.clip(slope, 0, 1) * spend
            stds[:, index, 0] = [
                max(estimate_robust_std(row), 0.05) for row in residuals[:, index, mask]
            ]
        previous = is_unusual
        is_unusual = _scan_residuals(residuals, is_active / stds, max_length)
        if (is_unusual == previous).all():
            break
    return Demand(is_unusual, fractions, None, residuals[0], residuals[1])


def _scan_residuals(residuals: Array, weights: Array, max_length: int) -> Array:
    """Return a mask of the runs of dates on which most channels deviate in one direction.

    `residuals` and `weights` have shape (3, channels, dates). Axis 0 is the log spend, the log
    count, and the part of the log count that the spend does not explain.
    """
    is_unusual, runs = np.zeros(residuals.shape[-1], bool), []
    channel_counts = np.count_nonzero(weights[0], axis=0)
    has_data = channel_counts > 0
    # The median absolute deviation has about half as many degrees of freedom as it has values.
    threshold = -stdtrit(has_data.sum() / 2, UNUSUAL_P_VALUE)
    for signal, signal_weights, follows_spend in zip(
        residuals, weights, (True, True, False), strict=True
    ):
        deviations = (signal * signal_weights).sum(axis=0)
        deviations /= np.maximum(signal_weights.sum(axis=0), 1e-9)
        scores = (signal * signal_weights).sum(axis=0) / np.sqrt(np.maximum(channel_counts, 1))
        scores /= max(estimate_robust_std(scores[has_data]), 0.2)
        # An experiment changes spend on many days in a row, whereas a promotion has two steps.
        steps = np.abs(np.diff(scores, prepend=scores[0])) * follows_spend
        scores /= np.maximum(percentile_filter(steps, 70, size=15) / 2, 1)
        for length in range(1, min(max_length, len(deviations)) + 1):
            means = np.convolve(deviations, np.ones(length) / length, "valid")
            z_scores = np.abs(np.convolve(scores, np.ones(length), "valid")) / np.sqrt(length)
            is_large = (z_scores > threshold) & (np.abs(means) > MIN_UNUSUAL_LOG_RATIO)
            for start in np.flatnonzero(is_large):
                run = slice(start, start + length)
                sums = signal[:, run].sum(axis=1)[signal_weights[:, run].any(axis=1)]
                if np.median(sums * np.sign(means[start])) > length * abs(means[start]) / 3:
                    runs.append((z_scores[start], start, length))
    for _, start, length in sorted(runs, reverse=True):
        has_capacity = is_unusual.sum() + length <= MAX_UNUSUAL_FRACTION * has_data.sum()
        if has_capacity and not is_unusual[start : start + length].any():
            is_unusual[start : start + length] = True
    return is_unusual & has_data


def _estimate_delay(
    report: SpendReport, counts: Array, is_fitted: Array
) -> tuple[Array, float] | None:
    """Return the reported fractions and `Demand.delay_std`, if the total count shows a delay."""
    is_active = (report.spends > 0) & is_fitted
    responses = np.where(is_active, report.spends, 0) ** _TYPICAL_ELASTICITY
    counts = counts * is_active
    rates = counts.sum(axis=1) / np.maximum(responses.sum(axis=1), 1e-300)
    is_fitted = rates @ responses > 0
    exposures, totals = (rates @ responses)[is_fitted], counts.sum(axis=0)[is_fitted]
    if len(totals) < MIN_DETECTION_DATES:
        return None
    # The trend has few knots, so that it cannot absorb a gradual shortfall.
    dates = report.dates[is_fitted]
    calendar = make_calendar_terms(dates, report.period, dates, spacing_factor=1.5)
    shares = (rates[:, None] * responses)[:, is_fitted] / exposures
    log_responses = np.log(np.where(is_active, responses, 1))[:, is_fitted]
    log_responses -= (shares * log_responses).sum(axis=1, keepdims=True) / np.maximum(
        shares.sum(axis=1, keepdims=True), 1e-300
    )
    # These terms correct the elasticity of the largest channels.
    corrections = 0.4 * (shares * log_responses)[np.argsort(-shares.sum(axis=1))[:5]].T
    terms = np.column_stack([calendar, corrections])
    fractions = np.array(
        [_compute_reported_fractions(report, delay) for delay in _DELAY_CANDIDATES]
    )
    # Weighted least squares on logarithms fits all candidates with one projection.
    weights = totals + 0.5
    targets = np.log(weights / (exposures * fractions[:, is_fitted] + 0.5))
    design, covariance = make_projection(terms, weights)
    fits = targets * weights @ design @ covariance @ design.T
    misfits = (targets - fits) ** 2 @ weights
    dispersion = max(misfits.min() / max(len(totals) - np.linalg.matrix_rank(design), 1), 1)
    if misfits[0] - misfits.min() <= MIN_DELAY_DEVIANCE * dispersion:
        return None
    # Halving the log-likelihood allows for delays of another shape than the candidates'.
    probabilities, levels = softmax(-misfits / dispersion / 4), fits[:, -1]
    variance = probabilities @ (levels - probabilities @ levels) ** 2
    return probabilities @ fractions, float(np.sqrt(variance))
