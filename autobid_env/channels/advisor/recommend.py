"""From spend reports to the next budgets, with their forecasts and notes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autobid_env.channels.advisor.allocation import NUM_POSTERIOR_SAMPLES, allocate_budgets
from autobid_env.channels.advisor.backtest import Backtest, run_backtest
from autobid_env.channels.advisor.channel_model import ChannelModel, fit_channel
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.demand import estimate_shared_level_std
from autobid_env.channels.advisor.explanations import (
    describe_allocation,
    explain_budget,
    format_names,
)
from autobid_env.channels.advisor.history import make_history
from autobid_env.channels.advisor.periods import Period
from autobid_env.channels.advisor.report_file import make_channel_key
from autobid_env.channels.advisor.spend_report import SpendReport, read_spend_report
from autobid_env.utils.types import Array

SHARED_DRIFT = 0.005
"""The standard deviation of the coming change in log demand that all channels share."""
MAX_IDLE_DAYS = 28
"""A channel that stopped longer ago has no row in the output."""


class ChannelBudget(NamedTuple):
    """One row of the output. The outcome is conversions, or revenue with `--roas`."""

    channel: str
    current: float
    budget: float
    outcome: float
    interval: tuple[float, float]
    marginal_cost: float | None = None
    reason: str = ""


class Recommendation(NamedTuple):
    channels: list[ChannelBudget]
    total: ChannelBudget
    notes: list[str]
    models: list[ChannelModel]
    backtest: Backtest | None
    period: Period
    outcome_name: str
    columns: dict[str, str]


def recommend_budgets(paths: Sequence[Path], config: AdvisorConfig) -> Recommendation:
    """Read the spend reports at `paths`, and return the budgets that maximize the outcome."""
    return recommend_for_report(read_spend_report(paths, config), config)


def recommend_for_report(report: SpendReport, config: AdvisorConfig) -> Recommendation:
    period = report.period
    history, history_notes = make_history(report, config)
    notes = [*report.notes, *history_notes]
    if period.days > 1:
        adjective = {"week": "weekly", "month": "monthly"}.get(period.noun, f"per {period.noun}")
        notes.insert(0, f"The rows are {adjective}, so --budget and all budgets are {adjective}.")

    bounded_keys = {*map(make_channel_key, [*config.min_budgets, *config.locks])}
    max_idle_days = max(MAX_IDLE_DAYS, 2 * period.days)
    models = []
    for index, name in enumerate(history.report.names):
        model = fit_channel(history, index)
        unknown_days = history.report.dates[-1] - history.report.dates[model.data.weights > 0][-1]
        if unknown_days - model.schedule.idle_days > max_idle_days:  # Its file ends long before.
            model = model._replace(schedule=model.schedule._replace(current=0.0))
        is_recent = model.schedule.current or unknown_days <= max_idle_days
        if is_recent or make_channel_key(name) in bounded_keys:
            models.append(model)
    active_names = {model.name for model in models}
    if ended_names := [name for name in report.names if name not in active_names]:
        notes.append(
            f"{len(ended_names)} channel(s) have spent nothing for over {max_idle_days} days, "
            f"or never, and get nothing: {format_names(ended_names)}."
        )

    allocation = allocate_budgets(models, config)
    rng, rows, total_samples = np.random.default_rng(0), [], np.zeros(NUM_POSTERIOR_SAMPLES)
    level_std = estimate_shared_level_std(history.demand, history.is_usual)
    shared_std = np.linalg.norm([SHARED_DRIFT, history.demand.delay_std or 0, level_std])
    shared_factors = rng.lognormal(0, shared_std, NUM_POSTERIOR_SAMPLES)
    for index, (model, budgets) in enumerate(zip(models, allocation.budgets[:, None], strict=True)):
        samples = model.posterior.sample_outcomes(rng, budgets, NUM_POSTERIOR_SAMPLES)[:, 0]
        samples *= shared_factors
        total_samples += samples
        reason, channel_notes = explain_budget(model, allocation, index, period, config)
        notes += channel_notes
        budget, has_outcomes = float(budgets[0]), model.data.counts.any()
        low, high = _compute_interval(samples)
        rows.append(
            ChannelBudget(
                model.name,
                model.schedule.current,
                budget,
                float(model.posterior.predict(budgets)[0] * has_outcomes),
                (float(low * has_outcomes), high),
                model.posterior.compute_marginal_cost(budget)
                if budget and not model.hold_reason
                else None,
                reason,
            )
        )
    current, budget, outcome = np.sum([row[1:4] for row in rows], axis=0).tolist()
    low, high = _compute_interval(total_samples)
    total = ChannelBudget("total", current, budget, outcome, (min(low, outcome), high))
    notes += describe_allocation(models, allocation, outcome, period, config)
    backtest = run_backtest(history, models)
    return Recommendation(
        rows, total, notes, models, backtest, period, config.outcome, report.columns
    )


def _compute_interval(samples: Array) -> tuple[float, float]:
    low, high = np.percentile(samples, [2.5, 97.5]).tolist()
    return low, high
