"""Refit without the report's last weeks, and predict them from their actual spend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autobid_env.channels.advisor.channel_model import ChannelModel, History, fit_channel
from autobid_env.utils.types import Array

BACKTEST_DAYS, MIN_BACKTEST_PERIODS = 14, 3
MAX_BACKTEST_CHANNELS = 24


class Backtest(NamedTuple):
    dates: Array
    names: list[str]
    actual: Array
    """The reported outcomes, shape (channels, dates), like the two predictions."""
    predicted: Array
    baseline: Array
    """The prediction from each channel's outcome per unit of spend on the training dates."""


def run_backtest(history: History, models: Sequence[ChannelModel]) -> Backtest | None:
    """Return the backtest of the largest channels, if any has a fit without the last dates."""
    report = history.report
    holdout_count = max(BACKTEST_DAYS // report.period.days, MIN_BACKTEST_PERIODS)
    if len(report.dates) < 3 * holdout_count:
        holdout_count = -(-holdout_count // 2)
    is_training = np.arange(len(report.dates)) < len(report.dates) - holdout_count
    is_tested = ~is_training & history.is_usual
    names, rows = [], []
    for model in sorted(models, key=lambda model: -model.schedule.current)[:MAX_BACKTEST_CHANNELS]:
        index = report.names.index(model.name)
        is_active = report.spends[index] > 0
        if not model.fit or not (is_active & is_tested).any():
            continue
        model = fit_channel(history, index, is_training)
        if model.fit:
            exposures = np.where(is_active, report.spends[index], 0) * model.data.reported_fractions
            outcomes, is_fitted = report.outcomes[index] * is_active, model.data.is_fitted
            baseline = exposures * outcomes[is_fitted].sum() / exposures[is_fitted].sum()
            names.append(model.name)
            rows.append([outcomes, model.unit * model.fit.predictions, baseline])
    if not rows or not np.array(rows)[:, 0, is_tested].any():
        return None
    return Backtest(report.dates[is_tested], names, *np.array(rows)[..., is_tested].swapaxes(0, 1))


def compute_relative_error(actual: Array, predicted: Array) -> float:
    """Return the sum of absolute errors divided by the sum of `actual` (WAPE), or NaN."""
    return float(np.abs(predicted - actual).sum() / actual.sum()) if actual.any() else np.nan


def summarize_backtest(backtest: Backtest) -> dict[str, float]:
    """Return the sums and the errors of the totals over channels on each date."""
    actual, predicted, baseline = (values.sum(axis=0) for values in backtest[2:])
    return {
        "periods": len(backtest.dates),
        "actual": float(actual.sum()),
        "predicted": float(predicted.sum()),
        "error": compute_relative_error(actual, predicted),
        "baseline_error": compute_relative_error(actual, baseline),
    }
