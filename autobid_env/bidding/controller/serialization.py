"""Convert a controller's saved state to and from JSON and NumPy's archive format."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autobid_env.base import plugins
from autobid_env.base.migrations import migrate_policy_spec
from autobid_env.base.registry import POLICIES
from autobid_env.io.files import atomic_write
from autobid_env.utils.types import Array

FORMAT_VERSION = 2


class SavedState(NamedTuple):
    metadata: dict[str, Any]
    """JSON values."""
    arrays: Mapping[str, Any]
    """Arrays, or their JSON values. `read_array` accepts both."""


@contextmanager
def wrap_restore_errors(subject: str) -> Iterator[None]:
    """Raise whatever an invalid state causes as a ValueError about `subject`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot restore {subject}: {cause}") from error


def get_saved_policy_spec(metadata: Mapping[str, Any]) -> str:
    """Return a state's policy. A state is untrusted input, so it cannot name a file."""
    spec = metadata.get("policy")
    listed_names = [*POLICIES, *plugins.get_entry_points(plugins.AGENTS)]
    if str(spec).partition(":")[0] not in listed_names or ".py" in str(spec):
        raise ValueError(
            f"its policy ({spec or 'an object'}) is not a registered name: pass policy="
        )
    return migrate_policy_spec(str(spec))


def encode_json(state: SavedState) -> str:
    arrays = {name: _convert_to_json(array) for name, array in state.arrays.items()}
    return json.dumps(state.metadata | {"arrays": arrays})


def write_archive(path: Path, state: SavedState) -> None:
    """Write an uncompressed .npz file, which has a checksum for each array."""
    metadata = np.frombuffer(json.dumps(state.metadata).encode(), np.uint8)
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, metadata=metadata, allow_pickle=False, **state.arrays)


@contextmanager
def open_archive(path: Path) -> Iterator[SavedState]:
    """Yield a state whose arrays are read from `path` on each access."""
    with path.expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                yield SavedState(json.loads(archive["metadata"].tobytes()), archive)
        except (zipfile.BadZipFile, EOFError, NotImplementedError) as error:
            raise ValueError(f"it is damaged, or was not written by save(): {error}") from error


def read_array(name: str, source: Any, dtype: Any, shape: tuple[int, ...]) -> Array:
    """Return finite numbers with `dtype` and `shape`, in which one length can be -1 for any.

    Fields are matched by name, so a record's layout in memory is not part of the format.
    """
    dtype = np.dtype(dtype)
    if dtype.names and not (isinstance(source, np.ndarray) and source.dtype == dtype):
        array = None
        for field in dtype.names:
            field_shape = shape + dtype[field].shape
            values = read_array(f"{name}.{field}", source[field], dtype[field].base, field_shape)
            if array is None:
                array = np.zeros(shape := values.shape[: len(shape)], dtype)
            array[field] = values
        return np.asarray(array)
    array = np.asarray(source, dtype, order="C").view(dtype)
    lengths = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(expected not in (-1, n) for expected, n in lengths):
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    # The sum is finite only if every entry is, and it needs no temporary array.
    if not all(np.isfinite(values.sum(dtype=float)) for values in iterate_fields(array)):
        raise ValueError(f"{name} has a value that is not finite")
    return array


def iterate_fields(array: Array) -> Iterator[Array]:
    """Yield the innermost fields of structured `array`, or `array` itself if it has none."""
    if not array.dtype.names:
        yield array
    for name in array.dtype.names or ():
        yield from iterate_fields(array[name])


def _convert_to_json(array: Array) -> Any:
    if array.dtype.names:
        return {name: _convert_to_json(array[name]) for name in array.dtype.names}
    return array.tolist()
