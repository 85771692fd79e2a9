"""Select the dates and the channels of a spend report that the model is fitted to."""

from itertools import compress

import numpy as np

from autobid_env.channels.advisor.channel_model import MIN_DATES, History
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.demand import estimate_demand
from autobid_env.channels.advisor.periods import find_excluded_dates, format_date
from autobid_env.channels.advisor.spend_report import SpendReport
from autobid_env.utils.types import Array

DEFAULT_WINDOW_DAYS, DEFAULT_WINDOW_PERIODS = 90, 26
"""Without `--last`, the history is the longer of these two."""
COUNTS_PER_DATE = 100
"""Revenue is scaled to this mean. The fit estimates the variance, so only its floor is affected."""


def make_history(report: SpendReport, config: AdvisorConfig) -> tuple[History, list[str]]:
    """Return the history of the channels that spent in the window, and notes on its dates."""
    period, notes = report.period, []
    is_excluded = find_excluded_dates(config.exclude, report.dates, period)
    last = config.last or max(DEFAULT_WINDOW_DAYS, DEFAULT_WINDOW_PERIODS * period.days)
    is_recent = report.dates > report.dates[-1] - last
    _validate_window(report.dates, is_recent, last)
    if old_count := np.count_nonzero(~is_recent):
        notes.append(f"Left out {old_count:,} date(s) before the last {last} days.")
    report, is_excluded = report.take_dates(is_recent), is_excluded[is_recent]
    if is_excluded.all():
        raise ValueError(f"--exclude leaves no date in the last {last} days")
    if is_excluded.any():
        notes.append(f"Excluded {period.format_dates(report.dates[is_excluded])}.")

    has_spend = (report.spends > 0).any(axis=1)
    report = report._replace(
        names=list(compress(report.names, has_spend)),
        spends=report.spends[has_spend],
        outcomes=report.outcomes[has_spend],
    )
    counts, units = report.outcomes, np.ones(len(report.names))
    if config.outcome == "revenue":
        units = counts.sum(axis=1) / np.maximum(np.count_nonzero(counts, axis=1), 1)
        units = np.where(units > 0, units, units.max() or 1) / COUNTS_PER_DATE
        counts = counts / units[:, None]
    demand = estimate_demand(report, counts, is_excluded, config.delay)
    if demand.is_unusual.any():
        notes.append(
            "Left out of the fit, for unusual demand across channels: "
            f"{period.format_dates(report.dates[demand.is_unusual])}."
        )
    if demand.delay_std is not None:
        fractions = demand.reported_fractions
        notes.append(
            f"Recent {period.noun}s look incomplete: the last has about {fractions[-1]:.0%} of its "
            f"usual {config.outcome}. The fit allows for that. Give --delay if you know the delay, "
            "or --delay 0 if demand really fell."
        )
    return History(report, counts, units, demand, ~is_excluded & ~demand.is_unusual), notes


def _validate_window(dates: Array, is_recent: Array, last: int) -> None:
    if is_recent.sum() < min(MIN_DATES, len(dates)):
        raise ValueError(
            f"only {is_recent.sum()} of {len(dates):,} dates with spend are in the {last} days up "
            f"to {format_date(dates[-1])}, and a fit needs {MIN_DATES}. Correct that date "
            f"if it is mistyped, or give --last {dates[-1] - dates[0] + 1} to use them all"
        )
