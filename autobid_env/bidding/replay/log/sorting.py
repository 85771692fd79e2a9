"""Sort a log by campaign and time. DuckDB spills to disk, so memory does not bound its size."""

import errno
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from autobid_env.bidding.replay.log.rows import Columns
from autobid_env.io.database import connect_database

ROWS_PER_BATCH = 1 << 18


def sort_rows(batches: Iterator[Columns], directory: Path) -> Iterator[Columns]:
    """Yield the rows in a stable order. Temporary files are created in `directory`."""
    first_batch = next(batches)
    batches = itertools.chain([first_batch], batches)
    keys: list[str] = [key for key in ("campaign", "time") if key in first_batch]
    if not keys:
        yield from batches
        return
    path = directory / "unsorted"
    is_sorted = _write_batches(batches, keys, path)
    with pa.OSFile(str(path)) as file, pa.ipc.open_stream(file) as reader:
        for batch in reader if is_sorted else _sort_stream(reader, keys, directory / "spill"):
            yield {name: batch[name].to_numpy() for name in first_batch}
    path.unlink()


def _write_batches(batches: Iterator[Columns], keys: list[str], path: Path) -> bool:
    """Write an Arrow stream with a row index, and return whether it is sorted by `keys`."""
    is_sorted, last_key, row_count, writer = True, None, 0, None
    with path.open("wb") as file:
        for columns in batches:
            size = len(columns[keys[0]])
            batch = pa.record_batch(columns | {"row_index": row_count + np.arange(size)})
            writer = writer or pa.ipc.new_stream(file, batch.schema)
            writer.write_batch(batch)
            if is_sorted:
                is_ascending = np.ones(size - 1, bool)
                for steps in (np.diff(columns[key]) for key in reversed(keys)):
                    is_ascending = (steps > 0) | ((steps == 0) & is_ascending)
                first_key = [columns[key][0] for key in keys]
                is_sorted = bool(is_ascending.all()) and (last_key or first_key) <= first_key
                last_key = [columns[key][-1] for key in keys]
            row_count += size
    return is_sorted


def _sort_stream(
    reader: pa.RecordBatchReader, keys: list[str], spill_directory: Path
) -> Iterator[pa.RecordBatch]:
    try:
        with connect_database(spill_directory) as connection:
            # A C stream is read on demand, whereas DuckDB would let PyArrow prefetch a reader.
            rows = connection.from_arrow(reader.__arrow_c_stream__())
            rows = rows.sort(*keys, "row_index").project("* EXCLUDE (row_index)")
            yield from rows.to_arrow_reader(ROWS_PER_BATCH)
    except (duckdb.Error, OSError) as error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # DuckDB reports only the text.
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code)) from error
        raise
