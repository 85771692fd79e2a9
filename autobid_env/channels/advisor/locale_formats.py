"""Parse dates and amounts as spreadsheets format them. One format must fit the whole file."""

import calendar
import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autobid_env.io.column_parsers import TableChunk
from autobid_env.utils.types import Array

MAX_AMOUNT = 1e18
DATE_SPAN_TOLERANCE = 5 * 365
"""In days. With day and year swapped, a week of dates like 26-01-07 spans six years."""

_UNAMBIGUOUS_FORMATS = "%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %b %d"
_DATE_FORMATS = {
    "dmy": ("%d %m %Y", "%d %m %y", *_UNAMBIGUOUS_FORMATS),
    "mdy": ("%m %d %Y", "%m %d %y", *_UNAMBIGUOUS_FORMATS),
    "ymd": ("%y %m %d", *_UNAMBIGUOUS_FORMATS),
}
_IGNORED_DATE_PARTS = re.compile(
    r"^(week (of|starting|commencing)|w/c|(mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
    r"|[T ]\d\d?:\d\d.*|(?<=\d)(st|nd|rd|th)\b",
    re.I,
)
_MONTH_NAME_SUFFIX = re.compile(
    r"(?<=[a-z]{3})(uary|ruary|ch|il|e|y|ust|tember|t|ober|ember)\b", re.I
)
_MONTH = re.compile(
    r"20\d\d[-/.年]\d\d?月?|20\d{4}|(\d\d?|[A-Za-z]{3,9})[-/. ]+20\d\d|20\d\d[- ][A-Za-z]{3,9}"
)
_SHORT_YEAR_MONTH = re.compile(r"^([A-Za-z]{3,9})[- ']+(\d\d)$")
_RANGE_SEPARATOR = re.compile(r"\s+(?:-|to)\s+|\s*(?:[\u2013\u2014~]|\.\.)\s*")
_SERIAL_DATE_EPOCH = datetime.date(1899, 12, 30).toordinal()
_CURRENCY = r"[A-Z]{3}|[A-Z]{0,2}[\p{Sc}元円]|(?:kr|Rs|Fr)\.?|zł|Kč|Ft|lei|R[Mp]?"
_AMOUNT_REWRITES = (
    ("[\\s\\p{Z}\\p{Cf}'\u2019]", ""),
    ("[-\u2013\u2014\u2212]+", "-"),
    (rf"^((?:{_CURRENCY})?)\((.+)\)", r"-\1\2"),  # Accounting brackets mark a negative amount.
    (f"^(-?)(?:{_CURRENCY})([-0-9.,])", r"\1\2"),
    (f"([-0-9])(?:{_CURRENCY})$", r"\1"),
    ("^-?$", "0"),
)
"""The replacements that reduce an amount to its sign, digits and separators."""


def parse_dates(table: TableChunk, key: str, order: str | None) -> Array:
    """Return the ordinals of each cell's first and last day, shape (2, rows).

    They differ for a range, an ISO week or a month. With `order` None, the values must show it.
    """
    texts, indices = table.parse_names(key)
    label = table.labels[key].casefold()
    if "week" in label:  # GA4 writes 202604 for week 4, which is otherwise April.
        texts = [re.sub(r"^(20\d\d)(\d\d)$", r"\1W\2", text) for text in texts]
    elif "month" in label:  # Excel writes Jan-27 for January 2027, which is otherwise a day.
        texts = [_SHORT_YEAR_MONTH.sub(r"\1 20\2", text) for text in texts]
    readings = {
        name: np.array([_parse_period(_DATE_FORMATS[name], text) for text in texts])[indices]
        for name in ([order] if order else _DATE_FORMATS)
    }
    spans = {
        name: np.nanmax(days) - np.nanmin(days)
        for name, days in readings.items()
        if np.isnan(days).mean() < 0.5
    }
    for name, span in spans.items():
        if span > min(spans.values()) + DATE_SPAN_TOLERANCE:
            del readings[name]
    if "month" in label:  # 2/1/2027 is then the first of February.
        readings = {
            name: days for name, days in readings.items() if _are_month_starts(days[:, 0])
        } or readings
    columns = {name: days[None] for name, days in readings.items()}
    return _select_reading(table, [key], columns, "a date", "--date-order")[0].T.astype(int)


def parse_amounts(table: TableChunk, keys: Sequence[str], decimal: str | None) -> Array:
    """Return signed numbers of shape (keys, rows), with 0 for an empty cell or a dash.

    With `decimal` None, the values must show the decimal mark.
    """
    columns = [table.get_values(key, allow_empty=True) for key in keys]
    readings = {
        mark: np.array([_parse_amount_column(values, mark) for values in columns])[..., None]
        for mark in decimal or ".,"
    }
    return _select_reading(table, keys, readings, "a number", "--decimal")[..., 0]


def find_currencies(values: Any) -> set[str]:
    """Return the currency codes and symbols in a column of amounts."""
    marks = pc.extract_regex(values.cast(pa.string()), f"(?P<mark>{_CURRENCY})").drop_null()
    return {mark.rstrip(".") for mark in marks.field("mark").unique().to_pylist()}


def _are_month_starts(ordinals: Array) -> bool:
    return not np.isnan(ordinals).any() and all(
        datetime.date.fromordinal(int(ordinal)).day == 1 for ordinal in np.unique(ordinals)
    )


def _parse_period(date_formats: Sequence[str], text: str) -> tuple[float, float]:
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-?W\d\d", text):
            start = datetime.date.fromisoformat(text).toordinal()
            return start, start + 6
        if _MONTH.fullmatch(text):
            year = re.findall(r"20\d\d", text)[0]
            month = re.sub(r"[\W年月]", "", text.replace(year, "", 1))
            start_date = datetime.datetime.strptime(
                f"{year} {month[:3]}", "%Y %m" if month.isdigit() else "%Y %b"
            )
            day_count = calendar.monthrange(start_date.year, start_date.month)[1]
            return start_date.toordinal(), start_date.toordinal() + day_count - 1
    parts = _RANGE_SEPARATOR.split(text)
    days = [_parse_date(date_formats, part) for part in parts]
    if np.isnan(days[0]) and not np.isnan(days[-1]):  # "Dec 28 - Jan 3, 2027" has one year.
        year = datetime.date.fromordinal(int(days[-1])).year
        starts = (_parse_date(date_formats, f"{parts[0]} {year - offset}") for offset in (0, 1))
        days[0] = next((start for start in starts if start <= days[-1]), np.nan)
    return (days[0], days[-1]) if len(days) <= 2 and days[0] <= days[-1] else (np.nan, np.nan)


def _parse_date(date_formats: Sequence[str], text: str) -> float:
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):  # A spreadsheet's serial date.
        return _SERIAL_DATE_EPOCH + int(text[:5])
    text = _IGNORED_DATE_PARTS.sub("", text)
    with suppress(ValueError):
        return datetime.date.fromisoformat(text).toordinal()
    text = " ".join(re.findall(r"\d+|[A-Za-z]+", _MONTH_NAME_SUFFIX.sub("", text)))
    for date_format in date_formats:
        with suppress(ValueError):
            return datetime.datetime.strptime(text, date_format).toordinal()
    return np.nan


def _parse_amount_column(values: Any, decimal: str) -> Array:
    """Return the numbers in an Arrow array, with NaN for each invalid cell."""
    if not pa.types.is_string(values.type):  # Parquet files and workbooks store numbers.
        values, decimal = values.cast(pa.string()), "."
    text = values.fill_null("0")
    is_plain = not pc.match_substring_regex(text, "[^0-9.,]").true_count
    for pattern, replacement in () if is_plain else _AMOUNT_REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    separator = "," if decimal == "." else "."
    integer = rf"(\d+|[1-9]\d{{0,2}}([{separator}]\d{{2,3}})*[{separator}]\d{{3}})"
    number = rf"^-?({integer}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d{{1,2}})?$"
    text = pc.if_else(pc.match_substring_regex(text, number), text, "nan")
    text = pc.replace_substring(pc.replace_substring(text, separator, ""), decimal, ".")
    amounts = text.cast(pa.float64()).to_numpy()
    return np.where(np.abs(amounts) <= MAX_AMOUNT, amounts, np.nan)


def _select_reading(
    table: TableChunk,
    keys: Sequence[str],
    readings: Mapping[str, Array],
    description: str,
    option: str,
) -> Array:
    """Return the reading that has no NaN. If several have none, they must agree.

    A reading has shape (keys, rows, values per cell). Errors name the expected `description`
    and the command-line `option` that selects a reading.
    """
    failure_counts = {name: np.isnan(values).sum() for name, values in readings.items()}
    names = [name for name in readings if failure_counts[name] == min(failure_counts.values())]
    best_reading = readings[names[0]]
    for key, values in zip(keys, best_reading, strict=True):
        reason = f"is not {description}, written like the others"
        table.raise_if_any(key, np.isnan(values).any(axis=1), reason)
    choice = " or ".join(f"{option} {name!r}" for name in names)
    for name in names[1:]:
        for key, differs in zip(keys, (readings[name] != best_reading).any(axis=2), strict=True):
            table.raise_if_any(key, differs, f"can be read in more than one way. Give {choice}")
    return best_reading
