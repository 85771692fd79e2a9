"""Plot each channel's history, fitted curve and recommended budget, and the backtest."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from autobid_env.channels.advisor.backtest import Backtest
from autobid_env.channels.advisor.channel_model import ChannelModel
from autobid_env.channels.advisor.periods import to_datetimes
from autobid_env.channels.advisor.recommend import ChannelBudget, Recommendation
from autobid_env.io.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOT_SUFFIXES = ".png", ".svg", ".pdf"
MAX_PANELS, MAX_TITLE_LENGTH = 24, 36


def save_plot(recommendation: Recommendation, path: Path) -> None:
    with atomic_write(path) as temporary_path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw_curves(recommendation).savefig(temporary_path, format=path.suffix[1:].lower())


def draw_curves(recommendation: Recommendation) -> Figure:
    """Draw one panel per channel, for at most the `MAX_PANELS` largest budgets."""
    from matplotlib.figure import Figure

    pairs = zip(recommendation.channels, recommendation.models, strict=True)
    panels = sorted(pairs, key=lambda pair: -pair[0].budget)[:MAX_PANELS]
    column_count = min(len(panels), 2 if len(panels) <= 4 else 3)
    row_count = -(-len(panels) // column_count)
    figure = Figure(figsize=(max(4.5 * column_count, 7), 3 * row_count + 0.5), layout="constrained")
    for index, (row, model) in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _draw_channel(axes, row, model)
        axes.set(xlabel="spend", ylabel=recommendation.outcome_name, xlim=(0, None), ylim=(0, None))
    legend = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=5, frameon=False)
    return figure


def draw_backtest(backtest: Backtest, outcome_name: str) -> Figure:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(10, 3.2))).subplots()
    dates = to_datetimes(backtest.dates)
    axes.plot(dates, backtest.actual.sum(axis=0), "o", color="grey", label="actual")
    axes.plot(dates, backtest.predicted.sum(axis=0), color="C0", label="predicted")
    axes.plot(dates, backtest.baseline.sum(axis=0), ":", color="C1", label="at past averages")
    axes.set(ylabel=outcome_name, ylim=(0, None))
    axes.tick_params(axis="x", labelrotation=30)
    axes.legend(frameon=False, ncols=3)
    return figure


def _draw_channel(axes: Axes, row: ChannelBudget, model: ChannelModel) -> None:
    """Draw the dates as if each had ordinary demand, so that they scatter around the curve."""
    data, mask = model.data, model.data.is_fitted
    factors = (
        data.weights * data.reported_fractions * (model.fit.demand_factors if model.fit else 1)
    )
    outcomes = model.unit * data.counts[mask] / factors[mask]
    axes.plot(data.budgets[mask], outcomes, ".", color="0.6", label="a date")
    if not model.hold_reason:
        budgets = np.linspace(0, max(data.budgets[mask].max(), row.budget, row.current), 60)
        samples = model.posterior.sample_outcomes(np.random.default_rng(0), budgets, 1000)
        band = np.percentile(samples, [2.5, 97.5], axis=0)
        axes.plot(budgets, model.posterior.predict(budgets), color="C0", label="fitted curve")
        axes.fill_between(budgets, *band, color="C0", alpha=0.2, label="95% interval")
    axes.axvline(row.current, color="0.3", linestyle=":", label="now")
    axes.plot(row.budget, row.outcome, "o", color="C3", label="advice")
    name, half = row.channel, MAX_TITLE_LENGTH // 2
    name = name if len(name) <= MAX_TITLE_LENGTH else f"{name[:half]}…{name[-half:]}"
    suffix = " (stopped)" if not row.current else " (no curve)" if model.hold_reason else ""
    axes.set_title(name + suffix, parse_math=False)
