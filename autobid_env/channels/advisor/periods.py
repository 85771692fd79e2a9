"""The period that a report's row covers, and the dates that options and notes name."""

import datetime
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from autobid_env.utils.types import Array

DAYS_PER_MONTH = 30
MAX_LISTED_RANGES = 6


class Period(NamedTuple):
    days: int
    """The length. A calendar month counts as `DAYS_PER_MONTH`."""

    @property
    def noun(self) -> str:
        nouns = {1: "day", 7: "week", DAYS_PER_MONTH: "month"}
        return nouns.get(self.days, f"{self.days}-day period")

    def count_days(self, dates: Array) -> Array:
        """Return the length of the period that starts at each of the ordinals in `dates`."""
        if self.days != DAYS_PER_MONTH:
            return np.full(len(dates), self.days)
        months = to_datetimes(dates).astype("datetime64[M]")
        return (
            (months + np.timedelta64(1, "M")).astype("datetime64[D]")
            - months.astype("datetime64[D]")
        ).astype(int)

    def format_count(self, count: int) -> str:
        return f"{count:,} {self.noun}{'' if count == 1 else 's'}"

    def format_dates(self, dates: Array) -> str:
        """Return the ascending ordinals in `dates` as ranges of consecutive periods."""
        runs = np.split(dates, np.flatnonzero(np.diff(dates) > 1.5 * self.days) + 1)
        texts = [" to ".join(map(format_date, np.unique(run[[0, -1]]))) for run in runs]
        omitted_count = len(texts) - MAX_LISTED_RANGES
        suffix = f" and {omitted_count} earlier" * (omitted_count > 0)
        return ", ".join(texts[-MAX_LISTED_RANGES:]) + suffix


def infer_period(starts: Array, ends: Array) -> Period:
    """Return the period of rows with these first and last days, which may be equal."""
    gaps = np.diff(np.unique(starts))
    if (ends > starts).any():
        days = np.quantile(ends - starts + 1, 0.5, method="higher")
    else:  # Daily rows may skip dates.
        days = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1
    return Period(DAYS_PER_MONTH if 28 <= days <= 31 else int(days))


def find_excluded_dates(ranges: Iterable[str], dates: Array, period: Period) -> Array:
    """Return a mask of the periods that overlap any of `ranges`, each DATE or FIRST..LAST."""
    is_excluded, ends = np.zeros(len(dates), bool), dates + period.count_days(dates) - 1
    for text in (part for item in ranges for part in item.split(",")):
        first_text, _, last_text = text.partition("..")
        try:
            first, last = (
                datetime.date.fromisoformat(part.strip()).toordinal()
                for part in (first_text, last_text or first_text)
            )
        except ValueError:
            raise ValueError(
                f"--exclude takes a date or a range such as 2026-11-24..2026-11-30, not {text!r}"
            ) from None
        if first > last or last < dates[0] or first > ends[-1]:
            raise ValueError(
                f"--exclude {text} covers no date of the report, which runs from "
                f"{format_date(dates[0])} to {format_date(ends[-1])}"
            )
        is_excluded |= (dates <= last) & (ends >= first)
    return is_excluded


def format_date(ordinal: int) -> str:
    return datetime.date.fromordinal(ordinal).isoformat()


def to_datetimes(ordinals: Array) -> Array:
    return np.datetime64("0001-01-01") + (ordinals - 1).astype("timedelta64[D]")
