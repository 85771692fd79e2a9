"""Explain each channel's budget, and the goals that the budgets do not meet."""

import numpy as np

from autobid_env.channels.advisor.allocation import Allocation
from autobid_env.channels.advisor.channel_model import ChannelModel, describe_experiment
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.periods import Period

MAX_LISTED_NAMES = 10


def explain_budget(
    model: ChannelModel, allocation: Allocation, index: int, period: Period, config: AdvisorConfig
) -> tuple[str, list[str]]:
    """Return the reason for the budget of the channel at `index`, and the notes on it."""
    name, schedule, budget = model.name, model.schedule, float(allocation.budgets[index])
    at_min, at_max = np.isclose(budget, allocation.user_bounds[index], atol=0)
    at_low, at_high = np.isclose(budget, allocation.history_ranges[index], atol=0)
    notes, change = [], ""
    if at_min and at_max:
        notes.append(f"{name} is locked at {budget:,.2f}.")
    elif at_max or (at_min and budget > 0):
        notes.append(f"{name} is at its {'--max' if at_max else '--min'}.")
    elif not schedule.current:
        notes.append(
            f"{name} has stopped: its rows with spend end {schedule.idle_days} days early, so it "
            "gets nothing. If it still runs, export it again or give it a budget with --lock."
        )
    elif allocation.is_reduced[index] and budget < schedule.current:
        data = model.data
        notes.append(
            f"{name} spent {(data.budgets * data.weights)[data.is_fitted].sum():,.2f} for "
            f"{model.unit * data.counts[data.is_fitted].sum():,.0f} "
            f"{'in revenue' if config.outcome == 'revenue' else 'conversion(s)'}. "
            f"It is cut{' to the least that its history supports' if at_low else ''}."
        )
    elif model.hold_reason:
        experiment = describe_experiment(model, period)
        notes.append(f"{name} {model.hold_reason}. It is held. {experiment}")
    else:
        change = _describe_change(model, budget, config)
        if at_low or at_high:
            notes.append(
                f"{name} is at the {'least' if at_low else 'most'} that its history supports."
            )
    if schedule.current and (fraction := schedule.active_fraction) < 0.9:
        notes.append(
            f"{name} runs on {fraction:.0%} of {period.noun}s. Its budget is a mean over all of "
            f"them, which is {budget / fraction:,.2f} for each {period.noun} that it runs."
        )
    if not model.hold_reason and (carry_over := model.posterior.carry_over):
        notes.append(f"{name} has carry-over: {carry_over:.0%} of its effect comes on later dates.")
    return " ".join(filter(None, [change, *notes])), notes


def describe_allocation(
    models: list[ChannelModel],
    allocation: Allocation,
    outcome: float,
    period: Period,
    config: AdvisorConfig,
) -> list[str]:
    """Return notes on extrapolation and on unmet goals, for budgets that bring `outcome`."""
    budgets, notes = allocation.budgets, []
    lows, highs = allocation.history_ranges.T * [[1 - 1e-6], [1 + 1e-6]]
    for side, mask in (("below", (budgets < lows) & (budgets > 0)), ("above", budgets > highs)):
        if names := [models[index].name for index in np.flatnonzero(mask)]:
            notes.append(
                f"The forecast is an extrapolation: the budget per {period.noun} is {side} the "
                f"history's range for {format_names(names)}."
            )
    if allocation.step_fraction < 1:
        notes.append(
            f"The curves are uncertain, so the budgets go {allocation.step_fraction:.0%} of the "
            "way from the current split to the estimated optimum."
        )
    if config.budget and config.budget > allocation.max_total * (1 + 1e-9):
        subject = (
            "The history, with your bounds,"
            if config.max_budgets or config.locks
            else "The history"
        )
        notes.append(f"{subject} supports at most {allocation.max_total:,.2f} of the budget.")
    if (limit := config.max_cost_per_outcome) and budgets.sum() > limit * outcome * (1 + 1e-6):
        goal = f"CPA of {config.cpa:,.2f}" if config.cpa else f"ROAS of {config.roas:,.2f}"
        notes.append(f"No spend near the history's reaches a {goal}.")
    return notes


def format_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + f" and {omitted_count} more" * (omitted_count > 0)


def _describe_change(model: ChannelModel, budget: float, config: AdvisorConfig) -> str:
    current = model.schedule.current
    before, after = map(model.posterior.compute_marginal_cost, (current, budget))
    ratio = budget / current - 1
    change = (
        "stays"
        if abs(ratio) < 0.005
        else f"{'rises' if ratio > 0 else 'falls'} by {abs(ratio):.0%}"
    )
    if config.outcome == "revenue":
        margin = f"one more unit of spend returns {1 / before:,.2f} now, and {1 / after:,.2f}"
    else:
        margin = f"one more conversion costs {before:,.2f} now, and {after:,.2f}"
    return f"{model.name} {change}: {margin} at the new budget."
