"""Parse delimited text and JSON Lines, one block of whole rows at a time."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autobid_env.io.column_parsers import TableChunk, make_chunk
from autobid_env.io.columns import MAX_PREAMBLE_ROWS, ColumnSelector, Dialect, Header, find_header
from autobid_env.io.database import connect_database
from autobid_env.utils.types import Array

BLOCK_SIZE = 2 << 20
"""The number of characters that are parsed at a time. Larger blocks cause many page faults."""
MAX_CELL_SIZE = 1 << 20
"""A quote that is still open after this many characters is an error."""
_BLANK_CHARACTERS = ' \t\n,;|"\x1a'
_MAX_HEADER_LINES = 1000


def read_delimited_text(
    source: str, text: IO[str], select_columns: ColumnSelector, dialect: Dialect
) -> Iterator[TableChunk]:
    """Yield the non-blank rows. A row with quoted line breaks has one number, as in a sheet."""
    lines = list(itertools.islice(text, _MAX_HEADER_LINES))
    candidates = _iter_header_candidates(source, lines, dialect)
    (separator, row_number, line_index), header = find_header(
        source, candidates, select_columns, dialect
    )
    text.seek(0)
    for _ in range(line_index):
        text.readline()
    last_index, empty_last_cell_count = len(header.names) - 1, 0
    for block in _read_blocks(text):
        block, invalid_offset = _complete_quotes(block, text, separator, len(header.names))
        columns, is_row, invalid_rows = _parse_block(block[:invalid_offset], header, separator)
        if summary_row := dialect.summary_row:
            invalid_rows = [row for row in invalid_rows if not summary_row.search(row.text)]
        if invalid_rows:
            raise _make_cell_count_error(source, header, row_number, invalid_rows[0])
        if invalid_offset is not None:
            raise ValueError(
                f"{source}, row {row_number + len(is_row)}: a quote is not closed. "
                "The file is cut off, or a cell has a stray quote"
            )
        row_numbers = row_number + np.flatnonzero(is_row)
        chunk = make_chunk(source, header, columns, row_numbers, dialect.decimal)
        if last_index in columns and len(chunk):
            # A file that ends with a separator is truncated, unless other rows end that way too.
            empty_last_cell_count += columns[last_index].null_count
            is_last_empty = not columns[last_index][-1].is_valid
            if block.endswith(separator) and is_last_empty and empty_last_cell_count == 1:
                chunk = replace(chunk, truncated_label=header.names[last_index])
        yield chunk
        row_number += len(is_row)


def read_json_lines(
    source: str, text: IO[str], select_columns: ColumnSelector, dialect: Dialect
) -> Iterator[TableChunk]:
    """Yield one row per line. The header is the union of all keys, as exports omit null ones."""
    with connect_database() as connection:

        def query_blocks(expression: str, *parameters: Any) -> Iterator[tuple[Any, Array]]:
            text.seek(0)
            row_number = 1
            for block in _read_blocks(text):
                lines = pc.utf8_trim_whitespace(
                    pc.split_pattern(block.removesuffix("\n"), "\n").values
                )
                is_row = pc.not_equal(lines, "")
                connection.register("lines", pa.table({"line": lines.filter(is_row)}))
                result = connection.sql(f"SELECT {expression} FROM lines", params=parameters)
                row_numbers = row_number + np.flatnonzero(is_row)
                yield result.to_arrow_table()[0].combine_chunks(), row_numbers
                row_number += len(lines)

        names: dict[str, None] = {}
        is_object = "starts_with(line, '{') AND json_valid(line)"
        for keys, row_numbers in query_blocks(f"CASE WHEN {is_object} THEN json_keys(line) END"):
            if keys.null_count:
                row_number = row_numbers[pc.index(keys.is_null(), True).as_py()]
                raise ValueError(f"{source}, row {row_number}: the line is not one JSON object")
            names |= dict.fromkeys(keys.flatten().unique().to_pylist())
        _, header = find_header(source, [(0, list(names))] * bool(names), select_columns, dialect)
        pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        indices = list(header.indices.values())
        for rows, row_numbers in query_blocks(
            "json_extract_string(line, ?)", [pointers[index] for index in indices]
        ):
            columns = {index: pc.list_element(rows, i) for i, index in enumerate(indices)}
            yield make_chunk(source, header, columns, row_numbers, dialect.decimal)


def _read_blocks(text: IO[str]) -> Iterator[str]:
    return iter(lambda: text.read(BLOCK_SIZE) + text.readline(), "")


def _iter_header_candidates(
    source: str, lines: list[str], dialect: Dialect
) -> Iterator[tuple[tuple[str, int, int], list[str]]]:
    """Yield ((separator, first data row's number, its line index), cells) per leading row."""
    indices = [index for index, line in enumerate(lines) if line.strip(_BLANK_CHARACTERS)]
    first_line = lines[indices[0]] if indices else ""
    if "\0" in first_line:
        raise ValueError(f"{source} is not text. Save it as .csv, .xlsx or .parquet")
    given_separator = dialect.separator
    if declaration := re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', first_line, re.I):
        given_separator, indices = given_separator or declaration[1], indices[1:]
    for index in indices[: MAX_PREAMBLE_ROWS + 1]:
        separator = given_separator or _detect_separator(lines[index])
        reader = csv.reader(lines[index:], delimiter=separator, skipinitialspace=separator != " ")
        values = next(reader)
        if dialect.column_names:
            yield (separator, index + 1, index), values
        elif (
            given_separator
            or separator != " "
            or any(_is_space_separated(lines[i], values) for i in indices[-2:])
        ):
            yield (separator, index + 2, index + reader.line_num), values


def _detect_separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|, ")  # Names often contain commas and spaces.
    try:
        return sniffer.sniff(line.strip(" \n"), ",;\t |").delimiter
    except csv.Error:
        return ","


def _is_space_separated(data_line: str, header_names: list[str]) -> bool:
    """Distinguish a header with spaces as separators from a title, by a later line."""
    return len(data_line.split()) == len(header_names) or _detect_separator(data_line) == " "


def _complete_quotes(
    block: str, text: IO[str], separator: str, column_count: int
) -> tuple[str, int | None]:
    """Extend `block` from `text` until its quotes close. Also return the offset of any invalid row.

    PyArrow lets a stray quote absorb the following rows silently. So a cell of several lines must
    close at the end of a cell, and must not have exactly the separators of that many rows.
    """
    if '"' not in block:
        return block, None
    boundary = re.escape(separator) + r"\n"
    single_line_values = re.compile(rf'(?:[^"]++|(?<=[^{boundary}])"|"(?:[^"\n]++|"")*+")*+')
    quoted_cell = re.compile(rf'"(?:[^"]++|"")*+(?:(?P<closed>"(?![^{boundary}]))|(?P<open>\Z))')
    offset, row_offset = 0, 0
    while (match := single_line_values.match(block, offset)) and match.end() < len(block):
        row_offset = max(row_offset, block.rfind("\n", offset, match.end()) + 1)
        offset = match.end()
        cell = quoted_cell.match(block, offset)
        may_close = cell and cell.lastgroup == "open" and len(block) - offset < MAX_CELL_SIZE
        if may_close and (continuation := text.read(len(block) - offset) + text.readline()):
            block += continuation
            continue
        if not cell or cell.lastgroup == "open":
            return block, row_offset
        if cell[0].count(separator) == cell[0].count("\n") * (column_count - 1):
            return block, row_offset
        offset = cell.end()
    return block, None


def _parse_block(
    block: str, header: Header, separator: str
) -> tuple[dict[int, Any], Array, list[Any]]:
    """Return the selected columns as text, a mask of the non-blank rows, and the invalid rows."""
    content = (block or "\n").encode()
    skipped_rows: list[Any] = []

    def skip_row(row: Any) -> str:
        skipped_rows.append(row)
        return "skip"

    def parse_columns(indices: Iterable[int]) -> Any:
        skipped_rows.clear()
        types = {str(index): pa.string() for index in indices}
        return pa.csv.read_csv(
            pa.py_buffer(content),
            pa.csv.ReadOptions(
                column_names=[str(index) for index in range(len(header.names))],
                use_threads=False,  # Threads would leave the skipped rows without a number.
                block_size=len(content) + 1,
            ),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_row,
            ),
            pa.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )

    table = parse_columns(header.indices.values())
    if (is_blank := _find_blank_rows(table)).any():
        is_blank = _find_blank_rows(parse_columns(range(len(header.names))))
        table = table.filter(~is_blank)
    is_row = np.zeros(len(is_blank) + len(skipped_rows), bool)
    is_parsed = ~is_row
    is_parsed[[row.number - 1 for row in skipped_rows]] = False
    is_row[is_parsed] = ~is_blank
    columns = {int(name): table[name].combine_chunks() for name in table.column_names}
    invalid_rows = [row for row in skipped_rows if row.text.strip(_BLANK_CHARACTERS)]
    return columns, is_row if block else is_row[:0], invalid_rows


def _find_blank_rows(table: Any) -> Array:
    is_blank = np.ones(len(table), bool)
    for values in table.columns:
        if is_blank.any():
            is_empty = pc.equal(pc.ascii_ltrim(values, _BLANK_CHARACTERS), "")
            is_blank &= is_empty.fill_null(True).to_numpy()
    return is_blank


def _make_cell_count_error(source: str, header: Header, first_number: int, row: Any) -> ValueError:
    count, expected_count = row.actual_columns, len(header.names)
    hint = (
        f"; it is cut off before column {header.names[count]!r}" if count < expected_count else ""
    )
    return ValueError(
        f"{source}, row {first_number + row.number - 1}: {count} cell(s) where the first row has "
        f"{expected_count}{hint}: {row.text[:80]!r}"
    )
