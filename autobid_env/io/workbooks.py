"""Read the table in an Excel or OpenDocument workbook."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from autobid_env.io.column_parsers import TableChunk, make_chunk
from autobid_env.io.columns import MAX_PREAMBLE_ROWS, ColumnSelector, Dialect, find_header


def read_workbook(path: Path, select_columns: ColumnSelector, dialect: Dialect) -> TableChunk:
    """Return the rows of the only visible sheet that has the selected columns."""
    chunks, errors = {}, []
    with CalamineWorkbook.from_path(path) as workbook:
        for sheet in workbook.sheets_metadata:
            if sheet.visible != SheetVisibleEnum.Visible:
                continue
            if rows := workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            ):
                source = f"{path}, sheet {sheet.name!r}"
                try:
                    chunks[sheet.name] = _read_sheet(source, rows, select_columns, dialect)
                except ValueError as error:
                    errors.append((len(rows), str(error)))
    if len(chunks) > 1:
        raise ValueError(
            f"{path} has such a table in each of the sheets {', '.join(map(repr, chunks))}. "
            "Hide all but one, or save each as a file"
        )
    if not chunks:
        raise ValueError(max(errors)[1] if errors else f"{path} is empty")
    return chunks.popitem()[1]


def _read_sheet(
    source: str, rows: list[list[Any]], select_columns: ColumnSelector, dialect: Dialect
) -> TableChunk:
    row_indices = [i for i, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    candidates = enumerate(list(map(str, rows[i])) for i in row_indices[: MAX_PREAMBLE_ROWS + 1])
    header_index, header = find_header(source, candidates, select_columns, dialect)
    row_indices = row_indices[header_index + (not dialect.column_names) :]
    columns = {
        index: _make_column([rows[i][index] for i in row_indices], dialect.decimal)
        for index in header.indices.values()
    }
    return make_chunk(source, header, columns, np.array(row_indices, int) + 1, dialect.decimal)


def _make_column(values: list[Any], decimal: str) -> Any:
    """Return an Arrow array of numbers if all non-empty `values` are numbers, or else of text."""
    if all(cell == "" or type(cell) in (int, float) for cell in values):
        return pa.array([None if cell == "" else float(cell) for cell in values], pa.float64())
    return pa.array(
        [str(cell).replace(".", decimal) if type(cell) is float else str(cell) for cell in values]
    )
