"""Structured dtypes for kernel state, and arrays of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autobid_env.utils.types import Array

CACHE_LINE = 64
"""Bytes in a CPU cache line."""


def make_record_dtype(**fields: DTypeLike) -> np.dtype[Any]:
    """Return an aligned structured dtype whose fields are attributes, with the JIT on or off."""
    assert not fields.keys() & dir(np.record), "a field name shadows an attribute of np.record"
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def add_alias_field(
    dtype: np.dtype[Any], name: str, field_dtype: DTypeLike, itemsize: int | None = None
) -> np.dtype[Any]:
    """Return `dtype` with another field at offset 0, and optionally padded to `itemsize`."""
    fields: dict[str, Any] = dict(dtype.fields or {}) | {name: (field_dtype, 0)}
    formats, offsets = ([field[i] for field in fields.values()] for i in range(2))
    layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets}
    return np.dtype((np.record, np.dtype(layout | {"itemsize": itemsize or dtype.itemsize})))


def make_record(dtype: np.dtype[Any], values: Mapping[str, Any]) -> Array:
    """Return an array of shape (1,) in which each field of `dtype` is set from `values` by name."""
    return np.array([tuple(values[name] for name in dtype.names or ())], dtype)


def allocate_packed(*specs: tuple[int, np.dtype[Any]]) -> list[Array]:
    """Allocate one zeroed array per (length, dtype), adjacent in memory.

    Adjacent arrays do not evict each other from the cache. Each starts on its own cache line, so
    no vector load straddles two lines and no line is shared between threads.
    """
    byte_counts = [length * dtype.itemsize for length, dtype in specs]
    buffer = np.zeros(sum(byte_counts) + CACHE_LINE * (len(specs) + 1), np.uint8)
    arrays = []
    for byte_count, (_, dtype) in zip(byte_counts, specs, strict=True):
        buffer = buffer[-buffer.ctypes.data % CACHE_LINE :]
        arrays.append(buffer[:byte_count].view(dtype))
        buffer = buffer[byte_count:]
    return arrays


def view_as_bytes(records: Array) -> Array:
    """View records as bytes along a new last axis. NumPy copies bytes far faster than fields."""
    return records.view(np.uint8).reshape(*records.shape, -1)


def copy_templates(
    records: Array, row_indices: Array, templates: Array, template_indices: Array | int = 0
) -> None:
    """Set `records[row_indices[i], j]` to `templates[template_indices[i, j], j]`."""
    column_indices = np.arange(records.shape[1])
    view_as_bytes(records)[row_indices] = view_as_bytes(templates)[template_indices, column_indices]
