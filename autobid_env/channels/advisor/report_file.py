"""Read one exported file into spends and outcomes by channel and date."""

import re
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autobid_env.channels.advisor import column_roles, totals, validation
from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.locale_formats import find_currencies, parse_amounts, parse_dates
from autobid_env.channels.advisor.periods import Period, infer_period
from autobid_env.io.column_parsers import TableChunk
from autobid_env.io.columns import Dialect
from autobid_env.io.table_reader import read_chunks
from autobid_env.utils.types import Array

MAX_ROWS, MAX_CHANNELS = 1_000_000, 2000
MAX_CHANNEL_DATES = 5_000_000
"""The limit on the number of channels times the number of dates."""

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # A terminal would interpret them.
_PLACEHOLDER = r"^[-\x{2013}\x{2014}]*$"
_RESULT_LABELS = "results", "ergebnisse", "resultados", "resultats"


class ReportFile(NamedTuple):
    path: Path
    names: list[str]
    dates: Array
    """The ordinal of each period's first day, in ascending order."""
    period: Period
    spends: Array
    """Shape (channels, dates), like `outcomes`. It is NaN where a credit replaces the spend."""
    outcomes: Array
    is_partial: Array
    """A mask of the dates whose rows state that they cover less than a period."""
    columns: dict[str, str]
    """The name of the column that was read for each role."""
    currencies: set[str]
    result_indicators: set[str]
    notes: list[str]


class _Rows(NamedTuple):
    """The data rows of a table. With several channels per row, `channels` has one column each."""

    table: TableChunk
    amounts: Array
    """The spends and outcomes, shape (2, rows, channels per row)."""
    days: Array
    """The first and last day, shape (2, rows)."""


def read_report_file(path: Path, config: AdvisorConfig, is_only_file: bool) -> ReportFile:
    """Sum the table at `path` by channel and date, without its totals and credits."""
    table = _read_table(path, config, is_only_file)
    amount_keys = [
        [key for key in table.columns if key.partition(column_roles.WIDE_SEPARATOR)[0] == role]
        for role in ("spend", config.outcome)
    ]
    rows = _parse_rows(table, amount_keys, config)
    period = infer_period(*rows.days)
    dates, date_indices = np.unique(rows.days[0], return_inverse=True)
    if len(dates) == 1 and period.days > 1:
        raise ValueError(f"{path} sums {period.days} days in each row. Export it by day or by week")
    names, channels = _encode_channels(rows.table, amount_keys[0], path.stem)
    if len(names) > MAX_CHANNELS or len(names) * len(dates) > MAX_CHANNEL_DATES:
        raise ValueError(
            f"{path} has {len(names):,} channels and {len(dates):,} dates. The limits are "
            f"{MAX_CHANNELS:,} channels, and {MAX_CHANNEL_DATES:,} for channels times dates"
        )

    spends, outcomes = rows.amounts
    sums = np.zeros((4, len(names), len(dates)))
    for total, values in zip(sums, [spends, outcomes, 1, np.minimum(spends, 0)], strict=True):
        np.add.at(total, (channels, date_indices[:, None]), values)
    if sums[totals.ROW_COUNT].max() > 1:
        nonzero_indices = np.flatnonzero(rows.amounts.any(axis=(0, 2)))
        validation.validate_no_duplicate_rows(rows.table.take_rows(nonzero_indices.tolist()))
    is_channel = ~totals.find_total_channels(str(path), names, sums[:3])
    total_row_count = len(table) - len(rows.table) + sums[totals.ROW_COUNT, ~is_channel].sum()
    names = list(compress(names, is_channel))
    net_spends, outcomes, row_counts, credits = sums[:, is_channel]
    validation.validate_reporting_periods(str(path), names, dates, row_counts)
    spends = (net_spends - credits).round(9)
    spends[(credits < 0) & (spends == 0)] = np.nan

    notes = [f"Left out {total_row_count:,.0f} row(s) of totals."] * bool(total_row_count)
    if merged_count := int(row_counts.sum()) - np.count_nonzero(row_counts):
        notes.append(f"Added {merged_count:,} row(s) to others with the same date and channel.")
    if credits.any():
        notes.append(
            f"Left out {np.count_nonzero(credits):,} credit(s) of {-credits.sum():,.2f} in all."
        )
    notes += _describe_empty_values(rows.table, [*amount_keys[0], *amount_keys[1]])
    indicators = _find_result_indicators(rows, amount_keys[1][0])
    notes += _describe_outcome_column(table, config, indicators)
    keys = {"date": ["date"], "channel": ["channel"] * ("channel" in table)}
    keys |= {"spend": amount_keys[0], config.outcome: amount_keys[1]}
    columns = {role: ", ".join(map(table.labels.__getitem__, keys[role])) for role in keys}
    return ReportFile(
        path,
        names,
        dates,
        period,
        spends,
        np.maximum(outcomes, 0),  # Refunds can exceed a date's revenue.
        np.isin(dates, _find_partial_dates(rows, period)),
        {role: label for role, label in columns.items() if label},
        _find_currencies(rows.table, amount_keys[0]),
        indicators,
        notes,
    )


def _read_table(path: Path, config: AdvisorConfig, is_only_file: bool) -> TableChunk:
    select = partial(column_roles.select_columns, config.columns, config.outcome, is_only_file)
    dialect = Dialect(decimal=config.decimal or ".", summary_row=totals.SUMMARY_ROW)
    chunks: list[TableChunk] = []
    row_count = 0
    for chunk in read_chunks(path, select, dialect):
        if chunks and chunk.labels != chunks[0].labels:
            raise ValueError(f"{path} holds tables with different columns. Unpack it")
        if (label := chunk.truncated_label) and label in (
            chunk.labels[key] for key in chunk.columns if key.startswith(("spend", config.outcome))
        ):
            raise ValueError(f"{chunk.source} ends before its last {label!r}, so it seems cut off")
        chunks.append(chunk)
        if (row_count := row_count + len(chunk)) > MAX_ROWS:
            raise ValueError(f"{path} has over {MAX_ROWS:,} rows. Sum it by date and channel")
    if not row_count:
        raise ValueError(f"{path} has no rows")
    return replace(
        chunks[0],
        columns={
            key: pa.concat_arrays([chunk.columns[key] for chunk in chunks])
            for key in chunks[0].columns
        },
        row_numbers=np.concatenate([chunk.row_numbers for chunk in chunks]),
    )


def _parse_rows(table: TableChunk, amount_keys: list[list[str]], config: AdvisorConfig) -> _Rows:
    """Parse the rows that are not totals. `totals.find_total_channels` handles the named ones."""
    has_total_word = _match_any_cell(table, totals.TOTAL_WORD)
    is_total = (
        _match_values(table, "date", totals.TOTAL_WORD)
        | _match_any_cell(table, totals.GOOGLE_TOTAL)
        | (_match_values(table, "channel", _PLACEHOLDER) & has_total_word)
        | (_match_values(table, "date", _PLACEHOLDER) & has_total_word)
    )
    if is_total.all():
        raise ValueError(f"{table.source} has no rows other than totals")
    table = table.take_rows(np.flatnonzero(~is_total).tolist())
    amounts = parse_amounts(table, [*amount_keys[0], *amount_keys[1]], config.decimal)
    amounts = amounts.reshape(2, len(amount_keys[0]), len(table)).swapaxes(1, 2)
    for key, outcomes in zip(amount_keys[1], amounts[1].T, strict=True):
        table.raise_if_any(key, (outcomes < 0) & (config.outcome != "revenue"), "is negative")

    is_unnamed = _match_values(table, "channel", _PLACEHOLDER)
    is_undated = _match_values(table, "date", r"^\D*$")
    groupings = [_encode_values(table, key) for key in ("date", "channel") if key in table]
    is_candidate = is_unnamed | is_undated
    is_total = totals.find_sum_rows(amounts[0].sum(axis=1), is_candidate, groupings)
    is_total |= is_candidate & ~amounts.any(axis=(0, 2))
    is_total |= _find_subtotal_rows(table, amounts.sum(axis=2), groupings)
    if "channel" in table:
        reason = "names no channel, and its row is not the sum of others"
        table.raise_if_any("channel", is_unnamed & ~is_undated & ~is_total, reason)
    if is_total.all():
        raise ValueError(f"{table.source} has no row with a date, a channel and a spend")
    table, amounts = table.take_rows(np.flatnonzero(~is_total).tolist()), amounts[:, ~is_total]

    days = parse_dates(table, "date", config.date_order)
    if "end" in table and (ends := _parse_end_dates(table, config)) is not None:
        days[1] = ends
    lengths = days[1] - days[0] + 1
    is_long = lengths > 1.5 * np.quantile(lengths, 0.5, method="higher")
    groupings = [_encode_values(table, "channel")] if "channel" in table else []
    is_total = totals.find_sum_rows(amounts[0].sum(axis=1), is_long, groupings)
    table.raise_if_any("date", is_long & ~is_total, "starts a longer period than the other rows")
    table = table.take_rows(np.flatnonzero(~is_total).tolist())
    return _Rows(table, amounts[:, ~is_total], days[:, ~is_total])


def _find_subtotal_rows(table: TableChunk, amounts: Array, groupings: list[Array]) -> Array:
    """Return a mask of the rows that repeat the `amounts` of others with their date and channel.

    A subtotal has "All", "Total" or a placeholder in another column. Segments that have outcomes
    but no spend, such as conversion actions, are masked instead of their subtotal.
    """
    groups = np.ravel_multi_index(groupings, [len(table)] * len(groupings))
    groups = np.unique(groups, return_inverse=True)[1]
    no_rows = np.zeros(len(table), bool)
    if groups.max() + 1 == len(table):
        return no_rows
    spends, outcomes = amounts
    keys = [key for key in table.columns if key.startswith("other")]
    is_labeled = _match_any_cell(table, totals.PIVOT_TOTAL, keys)
    for is_marked in [is_labeled, *(_match_values(table, key, _PLACEHOLDER) for key in keys)]:
        is_marked &= spends > 0
        has_parts = np.bincount(groups, ~is_marked)[groups] > 0
        is_segment = ~is_marked & (np.bincount(groups, is_marked)[groups] > 0)
        candidates = [(spends, is_marked & has_parts)]
        if not spends[is_segment].any():
            candidates.append((outcomes, is_segment))
        for values, mask in candidates:
            is_sum = totals.find_sum_rows(values, is_marked, [groups])
            # A mark can also be an ordinary value, so most groups with such a row must add up.
            marked_count = len(np.unique(groups[is_marked & (values > 0)]))
            if len(np.unique(groups[is_sum])) > marked_count / 2:
                return mask
    return no_rows


def _parse_end_dates(table: TableChunk, config: AdvisorConfig) -> Array | None:
    """Return each row's last day, or None if the end column pairs with another start column."""
    label = column_roles.normalize_label(table.labels["date"])
    is_start = re.search("start|inicio|debut", label)
    return parse_dates(table, "end", config.date_order)[1] if is_start else None


def _match_values(table: TableChunk, key: str, pattern: str) -> Array:
    """Return a mask of the cells that contain `pattern`. It is all false without the column."""
    if key not in table or pa.types.is_nested(table.columns[key].type):
        return np.zeros(len(table), bool)
    values = table.get_values(key, allow_empty=True).cast(pa.string()).fill_null("")
    return pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)


def _match_any_cell(table: TableChunk, pattern: str, keys: list[str] | None = None) -> Array:
    """Return a mask of the rows with `pattern` in any column of `keys`, by default of all."""
    mask = np.zeros(len(table), bool)
    for key in table.columns if keys is None else keys:
        mask |= _match_values(table, key, pattern)
    return mask


def _encode_values(table: TableChunk, key: str) -> Array:
    values = table.get_values(key, allow_empty=True)
    return values.dictionary_encode(null_encoding="encode").indices.to_numpy()


def _encode_channels(
    table: TableChunk, spend_keys: list[str], default_name: str
) -> tuple[list[str], Array]:
    """Return the channel names, and indices into them of shape (rows or 1, channels per row).

    Letter case is ignored, and a channel keeps its first spelling.
    """
    if "channel" in table:
        names, indices = table.parse_names("channel")
        table.raise_if_rounded("channel", names, indices)
        indices = indices[:, None]
    else:
        names = [
            key.partition(column_roles.WIDE_SEPARATOR)[2] or default_name for key in spend_keys
        ]
        indices = np.arange(len(names))[None]
    names = [" ".join(_CONTROL_CHARACTERS.sub(" ", name).split()) for name in names]
    _, first_indices, channels = np.unique(
        [make_channel_key(name) for name in names], return_index=True, return_inverse=True
    )
    return [names[index] for index in first_indices], channels[indices]


def make_channel_key(name: str) -> str:
    """Return a key that is equal for all spellings of one channel."""
    return " ".join(name.casefold().split()).rstrip(".")


def _find_partial_dates(rows: _Rows, period: Period) -> Array:
    """Return the dates whose stated range, or whose distance to the next date, is too short."""
    starts, ends = rows.days
    if (ends > starts).any():
        return starts[ends - starts + 1 < period.count_days(starts)]
    dates = np.unique(starts)[:2]
    return dates[:-1][np.diff(dates) < period.count_days(dates[:-1])]


def _find_currencies(table: TableChunk, spend_keys: list[str]) -> set[str]:
    currencies = set()
    for key in spend_keys:
        currencies |= find_currencies(table.get_values(key, allow_empty=True))
        currencies |= set(re.findall(r"[(\[]([A-Z]{3}|[$€£¥])[)\]]", table.labels[key]))
    if "currency" in table:
        values = table.get_values("currency", allow_empty=True).drop_null().unique().to_pylist()
        currencies |= {str(value).upper() for value in values if str(value).strip("-")}
    return currencies


def _find_result_indicators(rows: _Rows, outcome_key: str) -> set[str]:
    """Return the types of the results that were read, or {""} for any other outcome column."""
    label = column_roles.normalize_label(rows.table.labels[outcome_key])
    if "indicator" not in rows.table or label not in _RESULT_LABELS:
        return {""}
    values = rows.table.get_values("indicator", allow_empty=True)
    return set(map(str, values.filter(rows.amounts.any(axis=(0, 2))).drop_null().to_pylist()))


def _describe_empty_values(table: TableChunk, keys: list[str]) -> list[str]:
    """Return a note on empty amounts. A workbook's error cells, such as #N/A, arrive as empty."""
    is_empty = np.array([_match_values(table, key, "^$") for key in keys])
    return [
        f"Read {is_empty.sum():,} empty cell(s) as 0. The first is in row {number}."
        for number in table.row_numbers[is_empty.any(axis=0)][:1]
    ]


def _describe_outcome_column(
    table: TableChunk, config: AdvisorConfig, indicators: set[str]
) -> list[str]:
    notes = [f"The results are of type {indicator!r}." for indicator in sorted(indicators - {""})]
    role = config.outcome
    if role in table and role not in config.columns:
        labels = [label for key, label in table.labels.items() if key != role]
        notes += [
            f"The {role} are from {table.labels[role]!r}. For {labels[index]!r}, give --column."
            for index in column_roles.find_role_columns(role, labels)[:1]
        ]
    return notes
