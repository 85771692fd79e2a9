"""Read users' tables in chunks, with errors that name the file, the row and the column.

PyArrow parses delimited text and Parquet, DuckDB parses JSON Lines, and Calamine parses workbooks.
These libraries are slow to load, so `import autobid_env` must not import this module.
"""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError

from autobid_env.io.column_parsers import TableChunk, make_chunk
from autobid_env.io.columns import ColumnSelector, Dialect, find_header
from autobid_env.io.files import make_natural_sort_key
from autobid_env.io.text_formats import read_delimited_text, read_json_lines
from autobid_env.io.workbooks import read_workbook

_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_CORRUPTION_ERRORS = (
    CalamineError,
    EOFError,
    OSError,
    UnicodeError,
    csv.Error,
    lzma.LZMAError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)
_PARQUET_CHUNK_ROWS = 1 << 17
_LEGACY_ERROR_HANDLER = "autobid-windows-1252"


def _decode_legacy_bytes(error: Any) -> tuple[str, int]:
    """Decode invalid bytes as Windows-1252. Tables have too little text to detect a code page."""
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


codecs.register_error(_LEGACY_ERROR_HANDLER, _decode_legacy_bytes)


def read_chunks(
    path: Path, select_columns: ColumnSelector, dialect: Dialect
) -> Iterator[TableChunk]:
    """Yield the rows of the table at `path`, in file order. The suffix determines the format."""
    suffixes, suffix = {suffix.lower() for suffix in path.suffixes[-2:]}, path.suffix.lower()
    try:
        if suffixes & {".parquet", ".pq"}:
            yield from _read_parquet(path, select_columns, dialect)
        elif suffix in _WORKBOOK_SUFFIXES:
            yield read_workbook(path, select_columns, dialect)
        elif suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                for member in _list_tables(path, archive):
                    with archive.open(member) as file:
                        yield from _read_text(f"{path}/{member}", file, select_columns, dialect)
        else:
            with _OPENERS.get(suffix, open)(path, "rb") as file:
                yield from _read_text(str(path), file, select_columns, dialect)
    except PermissionError, FileNotFoundError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from error


def _list_tables(path: Path, archive: zipfile.ZipFile) -> list[str]:
    """Return the names of the archive's members, except documentation and hidden files."""
    tables = []
    for name in (member.filename for member in archive.infolist() if not member.is_dir()):
        member = Path(name.lower())
        is_note = member.stem in ("readme", "license", "licence") or member.suffix in (
            ".md",
            ".pdf",
        )
        if is_note or member.name.startswith("."):
            continue
        if member.suffix not in (".csv", ".tsv", ".txt", ".jsonl", ".ndjson"):
            raise ValueError(
                f"{path} holds {name}, which is no .csv, .tsv, .txt or .jsonl. Unpack it"
            )
        tables.append(name)
    if not tables:
        raise ValueError(f"{path} holds no table")
    return sorted(tables, key=make_natural_sort_key)


def _read_text(
    source: str, file: IO[bytes], select_columns: ColumnSelector, dialect: Dialect
) -> Iterator[TableChunk]:
    encoding = dialect.encoding or json.detect_encoding(file.read(4))  # UTF-8, UTF-16 or UTF-32
    file.seek(0)
    path = Path(source.lower())
    is_json = Path(path.stem if path.suffix in _OPENERS else path).suffix in _JSON_SUFFIXES
    read_format = read_json_lines if is_json else read_delimited_text
    with io.TextIOWrapper(file, encoding, _LEGACY_ERROR_HANDLER) as text:
        yield from read_format(source, text, select_columns, dialect)


def _read_parquet(
    path: Path, select_columns: ColumnSelector, dialect: Dialect
) -> Iterator[TableChunk]:
    with pa.parquet.ParquetFile(
        path, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
    ) as file:
        stored_names = file.schema_arrow.names
        # Spark's INT96 timestamps are in UTC, but PyArrow reads them without a time zone.
        int96_names = {column.path for column in file.schema if column.physical_type == "INT96"}
        # A partitioned table stores some columns in directory names, as in campaign=7/.
        pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
        partitions = {name: unquote(value) for name, value in pairs if name not in stored_names}
        names = [*stored_names, *partitions]
        _, header = find_header(str(path), [(0, names)], select_columns, dialect)
        selected_names = {names[index] for index in header.indices.values()}
        row_number = 1
        for batch in file.iter_batches(
            _PARQUET_CHUNK_ROWS, columns=list(selected_names - partitions.keys())
        ):
            columns = {}
            for index in header.indices.values():
                name = names[index]
                values = (
                    pa.repeat(partitions[name], len(batch)) if name in partitions else batch[name]
                )
                columns[index] = (
                    values.cast(pa.timestamp("us", "UTC")) if name in int96_names else values
                )
            row_numbers = row_number + np.arange(len(batch))
            yield make_chunk(
                str(path), header._replace(names=names), columns, row_numbers, dialect.decimal
            )
            row_number += len(batch)
