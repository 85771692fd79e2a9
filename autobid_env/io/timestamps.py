"""Parse a column of times into microseconds on the wall clock of a time zone."""

import datetime
import re
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autobid_env.io.column_parsers import TableChunk
from autobid_env.utils.types import Array

_MICROSECONDS_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_YEAR_2100 = 4102444800e6
_DATE_LIKE_RANGES = ((40_000, 50_000), (20_000_101, 21_000_101), (2_000_010_100, 2_100_010_100))
"""The ranges of a spreadsheet's serial dates, of YYYYMMDD and of YYYYMMDDHH."""
_ZONE_NAME = r"[A-Za-z][A-Za-z0-9_/+-]*"
_ABBREVIATION_OFFSETS = {
    **dict.fromkeys(["Z", "UTC", "GMT", "WET"], "+00:00"),
    **dict.fromkeys(["BST", "CET", "WEST"], "+01:00"),
    **dict.fromkeys(["CEST", "EET"], "+02:00"),
    **dict.fromkeys(["EEST", "MSK"], "+03:00"),
    **dict.fromkeys(["JST", "KST"], "+09:00"),
    **dict.fromkeys(["EST", "CDT"], "-05:00"),
    **dict.fromkeys(["MST", "PDT"], "-07:00"),
    **{"EDT": "-04:00", "MDT": "-06:00", "PST": "-08:00", "AEST": "+10:00", "AEDT": "+11:00"},
}
"""CST and IST are absent, because each is in common use for several offsets."""


def parse_times(
    chunk: TableChunk, key: str, unit: str | None, time_format: str | None, timezone: str
) -> Array:
    """Return microseconds since 1970. Times that denote an instant are converted to `timezone`."""
    values = chunk.get_values(key)
    if pa.types.is_temporal(values.type):
        times = values
    elif time_format:
        reason = f"does not fit time_format {time_format!r}"
        times = chunk.convert_values(key, values, partial(_parse_format, time_format), reason)
        if "%Z" in time_format and "%z" not in time_format:  # PyArrow skips the zone's name.
            later_field_count = len(re.findall(r"\s+", time_format.partition("%Z")[2].rstrip()))
            pattern = rf"(?P<zone>{_ZONE_NAME})(?:\s+\S+){{{later_field_count}}}$"
            times = _localize_times(chunk, key, times, pc.extract_regex(values, pattern), timezone)
    elif pa.types.is_string(values.type) and not re.fullmatch(r"[\d.,eE+]+", str(values[0])):
        times = _parse_iso_times(chunk, key, values, timezone)
    else:
        chunk.raise_if_rounded(key, [str(values[0])], np.arange(1))
        times = _parse_epoch_times(chunk, key, unit)
    convert = partial(_convert_to_wall_clock, timezone)
    return chunk.convert_values(key, times, convert, "is no date").cast(pa.int64()).to_numpy()


def _convert_to_wall_clock(timezone: str, times: Any) -> Any:
    if getattr(times.type, "tz", None):
        times = pc.local_timestamp(times.cast(pa.timestamp(times.type.unit, timezone)))
    return times.cast("timestamp[us]", safe=False)


def _parse_format(time_format: str, values: Any) -> Any:
    """Apply strptime. PyArrow has no %f, so a fraction of a second is parsed separately."""
    text = values.cast(pa.string())
    if "%f" not in time_format:
        return pc.strptime(text, time_format, "us")
    pattern = r"^(.*?:\d\d:\d\d|\d{14}|.*:\d\d)[.,]?(\d*)(.*)$"
    whole_seconds, fraction_digits = (
        pc.replace_substring_regex(text, pattern, part) for part in (r"\1\3", r"\2")
    )
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fraction_digits, 6, "0"), 0, 6).cast(pa.int64())
    seconds = pc.strptime(whole_seconds, re.sub(r"[.,]?%f", "", time_format), "us")
    return pc.add(seconds, fraction.cast(pa.duration("us")))


def _parse_iso_times(chunk: TableChunk, key: str, values: Any, timezone: str) -> Any:
    """Parse ISO 8601, with the spaces, slashes and zone names that data warehouses write."""
    first_text, zones = str(values[0]), None
    if first_text.endswith(" UTC") or pc.ends_with(values, " UTC").true_count:
        values = pc.replace_substring(values, " UTC", "Z")
    elif re.search(rf"\d (?![AaPp][Mm]$){_ZONE_NAME}$", first_text):
        zones = pc.extract_regex(values, rf" (?P<zone>{_ZONE_NAME})$")
        values = pc.replace_substring_regex(values, rf" {_ZONE_NAME}$", "")
    if re.search(r" [+-][\d:]+$", first_text):
        values = pc.replace_substring(pc.replace_substring(values, " +", "+"), " -", "-")
    if re.match(r"\d{4}/\d\d/\d\d", first_text):
        values = pc.replace_substring(values, "/", "-")
    has_offset = re.search(r":.*(Z|[+-][\d:]+)$", str(values[0]))
    time_type = pa.timestamp("ns", "UTC" if has_offset else None)
    reason = (
        "is not an ISO 8601 time like the others, such as 2027-01-31 14:05:00. "
        "For another form set time_format, as in '%d/%m/%Y %H:%M'"
    )
    times = chunk.convert_values(key, values, lambda part: part.cast(time_type), reason)
    return (
        times
        if zones is None or has_offset
        else _localize_times(chunk, key, times, zones, timezone)
    )


def _localize_times(chunk: TableChunk, key: str, times: Any, zones: Any, timezone: str) -> Any:
    """Convert `times` to the wall clock of `timezone`, from the zone that each of `zones` names."""
    names = pc.struct_field(zones, "zone").fill_null("")
    zone = datetime.UTC if timezone == "UTC" else ZoneInfo(timezone)
    year = times[0].cast("timestamp[s]", safe=False).as_py().year
    local_names = {zone.tzname(datetime.datetime(year, month, 15)) for month in (1, 7)}
    result = times
    for name in names.unique().to_pylist():
        if name in local_names:
            continue
        has_name = pc.equal(names, name)
        try:
            source_zone = _ABBREVIATION_OFFSETS.get(name.upper()) or ZoneInfo(name).key
        except KeyError, OSError, ValueError:
            reason = "has an unknown or ambiguous time zone. Set timezone to the zone that it means"
            raise chunk.make_cell_error(key, pc.index(has_name, True).as_py(), reason) from None
        instants = pc.assume_timezone(
            times, source_zone, ambiguous="earliest", nonexistent="latest"
        )
        result = pc.if_else(has_name, _convert_to_wall_clock(timezone, instants), result)
    return result


def _parse_epoch_times(chunk: TableChunk, key: str, unit: str | None) -> Any:
    numbers = chunk.parse_numbers(key)
    if unit is None and _may_be_dates(numbers):
        reason = (
            "may be a date. Write it as 2027-01-31, or set time_format, as in '%y%m%d%H'. "
            "If it counts from 1970, set time_unit"
        )
        raise chunk.make_cell_error(key, 0, reason)
    microseconds = numbers * _MICROSECONDS_PER_UNIT[unit or "s"]
    reason = f"is no time from 1970 to 2100 in {unit or 's'}. Set time_unit or time_format"
    chunk.raise_if_any(key, microseconds >= _YEAR_2100, reason)
    return pa.array(microseconds.astype(np.int64), pa.timestamp("us", "UTC"))


def _may_be_dates(numbers: Array) -> bool:
    """Return whether all `numbers` are in one date-like range, or are YYMMDD[HH[MM]]."""
    minimum, maximum = numbers.min(), numbers.max()
    if any(low <= minimum and maximum <= high for low, high in _DATE_LIKE_RANGES):
        return True
    # Ten digits that start below 20 are the seconds of the years up to 2033.
    for scale, first_year in ((1, 10), (100, 10), (10_000, 20)):
        if first_year * 10_000 * scale <= minimum and maximum < 50 * 10_000 * scale:
            month, day = numbers // (100 * scale) % 100, numbers // scale % 100
            hour = numbers % scale * 100 // scale
            return bool(
                ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (hour < 24)).all()
            )
    return False
