"""Combine exported files into one table of spends and outcomes by channel and date."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from autobid_env.base.settings import make_unknown_name_error
from autobid_env.channels.advisor import validation
from autobid_env.channels.advisor.column_roles import ROLES
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.periods import Period, format_date
from autobid_env.channels.advisor.report_file import ReportFile, make_channel_key, read_report_file
from autobid_env.utils.types import Array

PARTIAL_P_VALUE, MIN_PARTIAL_SHORTFALL = 0.001, 0.1
"""The significance and the size of the shortfall in total spend that marks a partial period."""
SURE_PARTIAL_SHORTFALL = 0.65
"""A larger shortfall marks a partial period however much the totals vary."""


class SpendReport(NamedTuple):
    names: list[str]
    dates: Array
    """The ordinal of the first day of each period with any spend, in ascending order."""
    period: Period
    spends: Array
    """Shape (channels, dates), like `outcomes`. It is 0 without a row, and NaN where unknown."""
    outcomes: Array
    """The conversions, or the revenue with `--roas`."""
    end: int
    """The last date of any file, including dates without spend."""
    notes: list[str]
    columns: dict[str, str]
    """The names of the columns that were read for each role."""

    def take_dates(self, mask: Array) -> SpendReport:
        return self._replace(
            dates=self.dates[mask], spends=self.spends[:, mask], outcomes=self.outcomes[:, mask]
        )


def read_spend_report(paths: Sequence[Path], config: AdvisorConfig) -> SpendReport:
    """Read and merge the files at `paths`, without their partial periods."""
    if unknown_roles := config.columns.keys() - set(ROLES):
        raise make_unknown_name_error("column role", min(unknown_roles), ROLES)
    files = [read_report_file(path, config, len(paths) == 1) for path in paths]
    source = " with ".join(map(str, paths))
    validation.validate_single_currency(source, set().union(*(file.currencies for file in files)))
    indicators = set().union(*(file.result_indicators for file in files))
    validation.validate_single_result_type(source, indicators)
    _validate_periods(files)
    columns = {
        role: ", ".join(dict.fromkeys(file.columns[role] for file in files if role in file.columns))
        for role in ROLES
        if any(role in file.columns for file in files)
    }
    for role, name in config.columns.items():
        labels = [file.columns[role].casefold() for file in files if role in file.columns]
        if labels and name.strip().casefold() not in labels:
            raise ValueError(f"no file has the column {name!r} that --column {role} names")

    dates = np.unique(np.concatenate([file.dates for file in files]))
    file_names = _name_channels(files)
    spellings = {make_channel_key(name): name for names in file_names[::-1] for name in names}
    channel_indices = {key: index for index, key in enumerate(sorted(spellings))}
    spends = np.full((len(spellings), len(dates)), np.nan)
    outcomes, notes = np.zeros_like(spends), []
    for file, names in zip(files, file_names, strict=True):
        channels = [channel_indices[make_channel_key(name)] for name in names]
        is_covered = (dates >= file.dates[0]) & (dates <= file.dates[-1])
        spends[np.ix_(channels, is_covered)] = 0
        is_partial = file.is_partial | _find_partial_periods(file)
        indices = np.ix_(channels, np.searchsorted(dates, file.dates))
        spends[indices], outcomes[indices] = (
            np.where(is_partial, np.nan, file.spends),
            file.outcomes,
        )
        file_notes = list(file.notes)
        if is_partial.any():
            listed = file.period.format_dates(file.dates[is_partial])
            file_notes.append(f"Left out the partial {file.period.noun} of {listed}.")
        if file.dates[-1] < dates[-1]:
            file_notes.append(f"Its rows end on {format_date(file.dates[-1])}.")
        notes += [f"{file.path.name}: " * (len(files) > 1) + note for note in file_notes]
    for file, names in zip(files, file_names, strict=True):
        # A later export of the same account shows that the channels that it lacks spent nothing.
        channels = [channel_indices[make_channel_key(name)] for name in names]
        for other, other_names in zip(files, file_names, strict=True):
            if other.dates[0] > file.dates[-1] and set(names) & set(other_names):
                absent = set(channels) - {channel_indices[make_channel_key(n)] for n in other_names}
                indices = np.ix_(sorted(absent), np.searchsorted(dates, other.dates))
                spends[indices] = np.nan_to_num(spends[indices])

    names = [spellings[key] for key in channel_indices]
    period = max(files, key=lambda file: len(file.dates)).period
    report = SpendReport(names, dates, period, spends, outcomes, int(dates[-1]), notes, columns)
    if not (has_spend := (spends > 0).any(axis=0)).any():
        raise ValueError(f"{source} has no spend in column {columns['spend']!r}")
    return report.take_dates(has_spend)


def _validate_periods(files: Sequence[ReportFile]) -> None:
    for first, second in combinations([file for file in files if len(file.dates) > 1], 2):
        if first.period != second.period:
            raise ValueError(
                f"{first.path} has a row for each {first.period.noun}, and {second.path} for each "
                f"{second.period.noun}. Export both with the same period"
            )
        if first.period.days == 7 and (first.dates[1] - second.dates[1]) % 7:
            raise ValueError(
                f"the weeks of {first.path} and {second.path} start on different weekdays. "
                "Export both by day"
            )


def _name_channels(files: Sequence[ReportFile]) -> list[list[str]]:
    """Return each file's channel names, qualified where files for the same dates share a name."""
    occurrences = defaultdict(list)
    for file_index, file in enumerate(files):
        for index, name in enumerate(file.names):
            occurrences[make_channel_key(name)].append((file_index, index))
    file_names = [list(file.names) for file in files]
    has_distinct_stems = len({file.path.stem for file in files}) == len(files)
    for pair in (pair for items in occurrences.values() for pair in combinations(items, 2)):
        (first, first_index), (second, second_index) = ((files[i], j) for i, j in pair)
        if max(first.dates[0], second.dates[0]) > min(first.dates[-1], second.dates[-1]):
            continue
        dates, first_dates, second_dates = np.intersect1d(
            first.dates, second.dates, return_indices=True
        )
        spends = first.spends[first_index, first_dates], second.spends[second_index, second_dates]
        is_equal = np.isclose(*spends, rtol=1e-3)[spends[0] + spends[1] > 0]
        is_continuation = first.columns == second.columns and len(dates) <= 2
        if is_equal.sum() > len(is_equal) / 2 or (is_continuation and len(dates)):
            raise ValueError(
                f"{first.path} and {second.path} both have the rows of "
                f"{first.names[first_index]!r} from {format_date(dates[0])} to "
                f"{format_date(dates[-1])}. Export each date once"
            )
        for file_index, index in pair:
            path = files[file_index].path
            qualifier = path.stem if has_distinct_stems else path
            file_names[file_index][index] = f"{files[file_index].names[index]} ({qualifier})"
    return file_names


def _find_partial_periods(file: ReportFile) -> Array:
    """Return a mask of the first and last period, where the total spend shows it to be partial.

    A total is compared with the median of its three nearest comparable ones, which for daily rows
    have the same weekday. An export starts with a whole day, so the first day is never partial.
    """
    is_partial, totals = np.zeros(len(file.dates), bool), np.nansum(file.spends, axis=0)
    indices = np.flatnonzero(totals > 0)
    daily_totals = totals[indices] / file.period.count_days(file.dates[indices])
    lag = 7 if file.period.days == 1 and len(indices) >= 28 else 1
    if len(indices) < 7 or np.ptp(file.dates[indices[-2:]]) > file.period.days + 7:
        return is_partial
    for step in (1,) if file.period.days == 1 else (1, -1):
        windows = np.lib.stride_tricks.sliding_window_view(daily_totals[::step], 3 * lag + 1)
        shortfalls = 1 - windows[:, -1] / np.median(windows[:, :-1:lag], axis=1)
        samples = np.abs(shortfalls[:-1])
        std = np.sqrt(np.mean(np.minimum(samples, 5 * np.median(samples)) ** 2))  # Winsorized.
        threshold = max(-stdtrit(len(samples), PARTIAL_P_VALUE) * std, MIN_PARTIAL_SHORTFALL)
        # After a cut in the previous period, a low total is the new level.
        is_new_drop = shortfalls[-1] > max(shortfalls[-2], 0) + MIN_PARTIAL_SHORTFALL
        is_partial[indices[::step][-1]] = (
            shortfalls[-1] > min(threshold, SURE_PARTIAL_SHORTFALL) and is_new_drop
        )
    return is_partial
