"""Open DuckDB for offline use within a memory limit."""

import os
from pathlib import Path

import duckdb

MEMORY_LIMIT = "800MB"
MAX_THREADS = 4
"""Each thread of a sort needs its own share of `MEMORY_LIMIT`."""


def connect_database(spill_directory: Path | None = None) -> duckdb.DuckDBPyConnection:
    """Return an in-memory database that spills to `spill_directory` and loads no extension."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(spill_directory or ""),
            "threads": min(os.process_cpu_count() or 1, MAX_THREADS),
        }
    )
    return connection.execute("SET enable_progress_bar = false")
