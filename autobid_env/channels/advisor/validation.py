"""Reject duplicate rows, and mixed currencies, result types or periods in a spend report."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from autobid_env.io.column_parsers import TableChunk
from autobid_env.utils.types import Array

_SYMBOL_CODES = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "US$": "USD", "R$": "BRL"}
_SHARED_SYMBOLS = {
    "$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP"},
    "¥": {"JPY", "CNY"},
    "kr": {"SEK", "NOK", "DKK", "ISK"},
}
_NOT_A_CONVERSION = re.compile(r"click|reach|impression|view|engagement|thruplay|like", re.I)


def validate_single_currency(source: str, currencies: Collection[str]) -> None:
    """Raise unless the codes and symbols in `currencies` can all stand for one currency."""
    codes = [_SHARED_SYMBOLS.get(mark, {_SYMBOL_CODES.get(mark, mark)}) for mark in currencies]
    if codes and not set.intersection(*codes):
        raise ValueError(
            f"{source} mixes currencies: {sorted(currencies)[:5]}. "
            "Convert all spend to one, and write it in one way"
        )


def validate_single_result_type(source: str, indicators: Collection[str]) -> None:
    """Raise if Meta's result `indicators` differ. An empty one stands for plain conversions."""
    named = sorted(indicator for indicator in indicators if indicator)
    # Meta has several indicators for one event, such as purchase and fb_pixel_purchase.
    types = {re.sub(r".*(purchase|lead).*", r"\1", indicator.casefold()) for indicator in named}
    if len(types) > 1 or ("" in indicators and any(map(_NOT_A_CONVERSION.search, types))):
        listed = ", ".join([*map(repr, named[:8]), *["conversions"] * ("" in indicators)])
        raise ValueError(
            f"{source} mixes result types: the result indicator has {listed}. Export the "
            "campaigns of one type, or a column for one event with --column conversions=NAME"
        )


def validate_no_duplicate_rows(table: TableChunk) -> None:
    """Raise if a row repeats an earlier one in every column, which would inflate a sum."""
    previous_rows = set()
    columns = [table.get_values(key, allow_empty=True).to_pylist() for key in table.columns]
    for number, row in zip(table.row_numbers, map(repr, zip(*columns, strict=True)), strict=True):
        if row in previous_rows:
            raise ValueError(
                f"{table.source}, row {number} repeats an earlier row in every column. Delete the "
                "repeats or, if they are real, add a column that tells them apart, such as campaign"
            )
        previous_rows.add(row)


def validate_reporting_periods(
    source: str, names: Sequence[str], dates: Array, row_counts: Array
) -> None:
    """Raise if one channel is weekly or monthly and others are more frequent."""
    for name, channel_counts in zip(names, row_counts, strict=True):
        gaps = np.diff(dates[channel_counts > 0])
        if not len(gaps) or gaps.min() < max(7, 2 * np.median(np.diff(dates))):
            continue
        is_sporadic = len(gaps) < 3 and gaps.sum() < np.ptp(dates) / 3
        if (gap := int(np.median(gaps))) in (7, 14, 28, 29, 30, 31) and not is_sporadic:
            raise ValueError(
                f"{source}: {name!r} has a row every {gap} days, and others more often. If its "
                "rows are sums over that time, sum the other channels likewise. If it spent "
                "nothing in between, add rows of 0"
            )
