"""Parse a log into a cache directory: one file per column, and a table of campaign days."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from autobid_env.bidding.replay.log.cache_files import (
    CAMPAIGN_DAY,
    CAMPAIGN_DAYS_NAME,
    COLUMN_DTYPES,
)
from autobid_env.bidding.replay.log.rows import Columns, LogReader
from autobid_env.bidding.replay.log.sorting import sort_rows
from autobid_env.bidding.replay.log.source import DAY, LogSource
from autobid_env.utils.types import Array

_DAILY_FIELDS = ("budget", "cpa", "category")
"""These fields must be constant within one campaign's day."""


def parse_log(source: LogSource, paths: list[Path], directory: Path) -> dict[str, Any]:
    """Write the cache files into `directory`, and return the log's metadata."""
    reader, segments, row_count = LogReader(source), [], 0
    with ExitStack() as stack:
        files = {}
        for columns in sort_rows(reader.read_rows(paths), directory):
            for name in COLUMN_DTYPES.keys() & columns:
                if name not in files:
                    files[name] = stack.enter_context((directory / name).open("wb"))
                files[name].write(np.ascontiguousarray(columns[name], COLUMN_DTYPES[name]).data)
            segments.append(_find_segments(columns, row_count))
            row_count += len(columns["price"])

    metadata = reader.get_metadata() | {"roles": list(columns)}
    days = np.concatenate(segments)
    days = days[_find_changes(days, ("campaign", "day", *_DAILY_FIELDS))]  # Merge across batches.
    days["row_count"] = np.diff(days["start"], append=row_count)
    _validate_daily_fields(source, days, metadata["campaigns"])
    (directory / CAMPAIGN_DAYS_NAME).write_bytes(days.tobytes())
    return metadata


def _find_segments(columns: Columns, first_row: int) -> Array:
    """Return a `CAMPAIGN_DAY` per range of rows with the same campaign, day and daily fields."""
    fields = {name: columns[name] for name in ("campaign", *_DAILY_FIELDS) if name in columns}
    fields["day"] = columns["time"] // DAY if "time" in columns else np.zeros(len(columns["price"]))
    starts = np.flatnonzero(_find_changes(fields, fields))
    segments = np.zeros(len(starts), CAMPAIGN_DAY)
    segments["start"] = first_row + starts
    for name, values in fields.items():
        segments[name] = values[starts]
    return segments


def _find_changes(table: Columns | Array, names: Iterable[str]) -> Array:
    """Return a mask of the first row and of each row that differs from its predecessor."""
    return np.r_[True, np.any([table[name][1:] != table[name][:-1] for name in names], axis=0)]


def _validate_daily_fields(source: LogSource, days: Array, campaigns: list[str]) -> None:
    is_new_day = _find_changes(days, ("campaign", "day"))
    if is_new_day.all():
        return
    previous, current = days[is_new_day.argmin() - 1], days[is_new_day.argmin()]
    role = next(name for name in _DAILY_FIELDS if previous[name] != current[name])
    owner = f"campaign {campaigns[current['campaign']]!r}" if campaigns else "the log"
    raise ValueError(
        f"{', '.join(source.log)}: the {role} column of {owner} holds both {previous[role]:g} "
        f"and {current[role]:g} within one day. If it means something else, leave it out "
        f"with columns={{{role!r}: None}}"
    )
