"""Fit each channel, and decide whether its history shows the effect of its spend."""

import math
from typing import NamedTuple

import numpy as np

from autobid_env.channels.advisor.demand import Demand
from autobid_env.channels.advisor.periods import Period
from autobid_env.channels.advisor.regression import make_calendar_terms
from autobid_env.channels.advisor.response import (
    Observations,
    ResponseFit,
    ResponsePosterior,
    fit_response,
    make_prior_posterior,
)
from autobid_env.channels.advisor.schedules import Schedule, infer_schedule
from autobid_env.channels.advisor.spend_report import SpendReport
from autobid_env.utils.types import Array

MIN_DATES, MIN_COUNT = 7, 30
"""The minimum data for a fit."""
MIN_FREE_VARIATION, MAX_ELASTICITY_STD = 0.03, 0.25
"""A channel is held if its spend varies less, apart from demand, or its elasticity is less sure."""
EXPERIMENT_ELASTICITY_STD = 0.1
EXPERIMENT_AMPLITUDES, MAX_EXPERIMENT_DAYS = (0.2, 0.3, 0.5), 56
MIN_COMOVEMENT_Z_SCORE = 2.5
"""From this correlation with the other channels on, a channel's spend counts as following them."""
COMOVEMENT_BIAS_STD = 0.15
"""The added uncertainty in the elasticity of a channel whose spend follows the others."""
DELAY_STD = 0.25
"""The relative uncertainty in each channel's share of an estimated delay's effect."""
SPILL_DAYS = 7
"""Outcomes on dates without spend belong to a flight that ended at most this many days before."""


class ChannelModel(NamedTuple):
    name: str
    schedule: Schedule
    data: Observations
    unit: float
    """The outcome per count, which is 1 for conversions."""
    posterior: ResponsePosterior
    """The outcome as a function of the budget."""
    fit: ResponseFit | None
    hold_reason: str
    """Why the history does not show the effect of spend. It is empty if it does."""


class History(NamedTuple):
    """The dates to model, with what is known about all channels on them."""

    report: SpendReport
    counts: Array
    """The outcomes on the scale of Poisson counts, shape (channels, dates)."""
    units: Array
    """Each channel's outcome per count."""
    demand: Demand
    is_usual: Array
    """A mask of the dates that are neither excluded nor unusual."""


def fit_channel(history: History, index: int, is_training: Array | None = None) -> ChannelModel:
    """Fit the channel at `index` to the usual dates, or to those of them in `is_training`."""
    report, demand, counts = history.report, history.demand, history.counts[index]
    spends, dates = report.spends[index], report.dates
    # Unusual dates that reach the end of the report may be a lasting change of budget.
    is_lasting = np.logical_and.accumulate(demand.is_unusual[::-1])[::-1]
    schedule = infer_schedule(dates, report.period, spends, history.is_usual | is_lasting)
    is_active = schedule.weights > 0
    is_fitted = is_active & history.is_usual & (demand.reported_fractions > 0)
    if is_training is not None:
        is_fitted &= is_training
    elif not is_fitted.any():
        is_fitted = is_active
    budgets = np.divide(spends, schedule.weights, out=np.zeros(len(dates)), where=is_active)
    reference = schedule.current or float(np.median(budgets[is_active]))
    # The planned dates have the weekdays of the cycle, and come after the trend's last knot.
    future_dates = dates[schedule.cycle] + 7 * ((dates[-1] - dates[0]) // 7 + 1)
    calendar, future_calendar = np.split(
        make_calendar_terms(np.r_[dates, future_dates], report.period, dates[is_fitted]),
        [len(dates)],
    )
    proxies = _make_demand_proxies(demand, index, is_fitted)
    delay_std = 0 if demand.delay_std is None else DELAY_STD
    delay_term = delay_std * np.log(np.maximum(demand.reported_fractions, 0.01))
    covariates = np.column_stack([delay_term, *proxies])  # Each is 0 on an ordinary future date.
    data = Observations(
        budgets,
        schedule.weights,
        counts,
        np.maximum(demand.reported_fractions, 1e-9),
        np.c_[calendar, covariates],
        is_fitted,
        COMOVEMENT_BIAS_STD if proxies else 0.0,
    )
    fit, hold_reason = None, _get_data_shortage(counts[is_fitted], report.period)
    if hold_reason:
        posterior = make_prior_posterior(data, reference)
    else:
        future_terms = np.pad(future_calendar, [(0, 0), (0, covariates.shape[1])])
        trend_terms = np.pad(_make_trend_terms(dates[is_fitted], report), (0, covariates.shape[1]))
        fit = fit_response(
            data, reference, future_terms, schedule.weights[schedule.cycle], trend_terms
        )
        posterior, hold_reason = fit.posterior, _get_confounding(fit, spends)
    unit = float(history.units[index])
    posterior = posterior.scale(unit * _compute_spill_factor(dates, spends, counts))
    return ChannelModel(report.names[index], schedule, data, unit, posterior, fit, hold_reason)


def describe_experiment(model: ChannelModel, period: Period) -> str:
    """Return the variation in spend that would estimate the elasticity well enough to act on."""
    counts = model.data.counts[model.data.is_fitted]
    dispersion = model.fit.dispersion if model.fit else 1.0
    mean_count = max(counts.sum(), 0.5) / len(counts) * model.schedule.active_fraction
    for amplitude in EXPERIMENT_AMPLITUDES:
        exact_count = dispersion / mean_count / (amplitude * EXPERIMENT_ELASTICITY_STD) ** 2
        multiple = 7 if period.days == 1 else 2  # One more such block pays for the demand terms.
        count = multiple * (math.ceil(exact_count / multiple) + 1)
        if count * period.days <= MAX_EXPERIMENT_DAYS:
            break
    if count * period.days > 365:
        return "At its volume an experiment would take over a year, so merge it with another."
    return (
        f"To settle it, set its spend {amplitude:.0%} above or below normal, chosen at random "
        f"each {period.noun}, for {period.format_count(count)}."
    )


def _make_trend_terms(fitted_dates: Array, report: SpendReport) -> Array:
    """Return the change in the calendar terms if the last trend lasts until the planned dates."""
    end = fitted_dates[-1]
    before, after = make_calendar_terms(np.array([end - 7, end]), report.period, fitted_dates)
    return (after - before) * (report.dates[-1] - end + max(report.period.days, 4)) / 7


def _make_demand_proxies(demand: Demand, index: int, is_fitted: Array) -> list[Array]:
    """Return terms for daily demand from the other channels, if this channel's spend follows it.

    Otherwise return none, because under a fixed total budget they would cancel all its variation.
    """
    spend_residuals = demand.spend_residuals[index] * is_fitted
    proxies, z_scores = [], []
    for residuals in (demand.spend_residuals, demand.count_residuals):
        weights = np.count_nonzero(residuals, axis=1) / np.maximum((residuals**2).sum(axis=1), 0.01)
        weights = np.sqrt(weights) * (np.arange(len(weights)) != index)
        proxy = weights @ residuals * is_fitted / max(weights.sum(), 1e-9)
        norm = max(float(np.linalg.norm(spend_residuals) * np.linalg.norm(proxy)), 1e-6)
        z_scores.append(spend_residuals @ proxy / norm * np.sqrt(is_fitted.sum()))
        proxies.append(3 * proxy)  # The factor widens the coefficient's prior.
    return proxies if max(z_scores) > MIN_COMOVEMENT_Z_SCORE else []


def _get_data_shortage(counts: Array, period: Period) -> str:
    if len(counts) < MIN_DATES:
        shortage = f"{period.format_count(len(counts))} with spend, and it needs {MIN_DATES}"
    elif counts.sum() < MIN_COUNT:
        shortage = f"{counts.sum():g} conversion(s), and it needs {MIN_COUNT}"
    else:
        return ""
    return f"has too little data to fit: {shortage}"


def _get_confounding(fit: ResponseFit, spends: Array) -> str:
    spends = spends[spends > 0]
    if fit.free_variation < MIN_FREE_VARIATION or fit.elasticity_std > MAX_ELASTICITY_STD:
        if np.log(spends).std() > max(2 * fit.free_variation, 0.05):
            return "has spend that moves with demand, so their effects cannot be told apart"
        return "has too little data to fit: its spend has hardly varied for its volume"
    if fit.raw_elasticity - 2 * fit.elasticity_std > 1:
        return (
            "has results that rise faster than its spend, which suggests that spend follows demand"
        )
    return ""


def _compute_spill_factor(dates: Array, spends: Array, counts: Array) -> float:
    """Return the count with the dates just after a flight, divided by the count without them."""
    is_active = spends > 0
    last_active_dates = np.maximum.accumulate(dates * is_active)
    is_spill = (spends == 0) & (dates - last_active_dates <= SPILL_DAYS)
    active_total = counts[is_active].sum()
    return float(1 + counts[is_spill].sum() / active_total) if active_total else 1.0
