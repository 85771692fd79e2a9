"""When a channel runs: always, in flights, or no longer."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from autobid_env.channels.advisor.periods import Period
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array

CURRENT_SPEND_WINDOW = 7
"""A channel's current spend is its mean over this many most recent dates."""
MIN_STOPPED_DAYS, MIN_STOPPED_DAYS_IF_CONTINUOUS = 7, 3
"""A channel has stopped after this many days without spend, unless it has paused as long before."""
MIN_FLIGHT_GAP_DAYS = 7
WEEKDAY_P_VALUE = 0.05
CYCLE_DAYS = 28
"""The number of recent days that define the cycle of a channel without long gaps."""


class Schedule(NamedTuple):
    """How a channel's budget, which is a mean over all dates, is spread over the dates."""

    current: float
    """The current budget. It is 0 for a channel that has stopped."""
    weights: Array
    """Each date's usual spend per unit of budget. It is 0 on a date without spend."""
    cycle: Array
    """A mask of the dates that represent the future. `weights` has a mean of 1 over them."""
    idle_days: int
    """The number of days from the channel's last spend to the end of its data."""

    @property
    def active_fraction(self) -> float:
        return float((self.weights[self.cycle] > 0).mean())


def infer_schedule(dates: Array, period: Period, spends: Array, is_usual: Array) -> Schedule:
    """Return the schedule of `spends`, which has a positive value, and NaN where it is unknown.

    The current budget skips the dates that are not in the mask `is_usual`, where it can.
    """
    is_active, is_known = spends > 0, ~np.isnan(spends)
    active_dates = dates[is_active]
    # Dates on which no channel spent are absent, and do not count as a gap.
    active_indices = np.flatnonzero(is_active[is_known])
    gaps = (np.diff(active_indices) - 1) * period.days
    trailing_gap = (is_known.sum() - 1 - active_indices[-1]) * period.days
    is_continuous = len(gaps) >= 6 and not gaps[-6:].any()
    min_gap = MIN_STOPPED_DAYS_IF_CONTINUOUS if is_continuous else MIN_STOPPED_DAYS
    has_stopped = trailing_gap >= min_gap and trailing_gap > gaps.max(initial=0)

    end = active_dates[-1] if has_stopped else dates[is_known][-1]
    is_live = is_known & (dates >= active_dates[0]) & (dates <= end)
    flight_starts = active_dates[1:][gaps >= MIN_FLIGHT_GAP_DAYS]
    has_long_flights = len(flight_starts) + (trailing_gap >= MIN_FLIGHT_GAP_DAYS) >= 2
    if has_long_flights:  # The cycle consists of whole flights, each with the gap before it.
        flight_ends = active_dates[:-1][gaps >= MIN_FLIGHT_GAP_DAYS]
        last_end = active_dates[-1] if trailing_gap else flight_ends[-1]
        cycle = is_live & (dates > flight_ends[0]) & (dates <= last_end)
    else:  # A single pause is not part of the schedule.
        start = max([end - max(CYCLE_DAYS, 4 * period.days) + 1, *flight_starts[-1:]])
        cycle = is_live & (dates >= min(start, active_dates[-1]))
        pause_count = np.count_nonzero(np.diff(is_active[cycle].astype(int), prepend=1) < 0)
        if pause_count == 1 and is_active[cycle].mean() >= 0.75:
            cycle &= is_active

    if not (is_active & is_usual).any():
        is_usual = is_live
    weights = is_active * _compute_calendar_weights(dates, period, spends, is_active & is_usual)
    weights = weights / weights[cycle].mean()
    recent_indices = np.flatnonzero((is_active if has_long_flights else is_live) & is_usual)
    recent = recent_indices[-CURRENT_SPEND_WINDOW:]
    if period.days == 1 and not has_long_flights and not is_usual[recent[0] :].all():
        # Taking the latest of each weekday keeps the weekdays balanced.
        _, latest = np.unique(dates[recent_indices[::-1]] % 7, return_index=True)
        recent = recent_indices[::-1][latest]
    current = spends[recent].sum() / (weights[recent].sum() if has_long_flights else len(recent))
    idle_days = int(dates[is_known][-1] - active_dates[-1])
    return Schedule(0.0 if has_stopped else float(current), weights, cycle, idle_days)


def _compute_calendar_weights(dates: Array, period: Period, spends: Array, mask: Array) -> Array:
    """Return the relative spend of each date: by weekday over `mask`, or by a period's length.

    Weekdays have equal weights unless an F-test at `WEEKDAY_P_VALUE` shows that they differ.
    """
    if period.days > 1 or mask.sum() < 14:
        return period.count_days(dates).astype(float)
    weekdays = dates % 7
    sums, counts = (np.bincount(weekdays[mask], values, 7) for values in (spends[mask], None))
    means = divide_or_nan(sums, counts, default=spends[mask].mean())[weekdays]
    group_count = np.count_nonzero(counts)
    freedoms = max(group_count - 1, 1), mask.sum() - group_count
    between, within = means[mask].var() / freedoms[0], (spends - means)[mask].var() / freedoms[1]
    is_significant = between > fdtri(*freedoms, 1 - WEEKDAY_P_VALUE) * within
    return means if is_significant else np.ones(len(dates))
