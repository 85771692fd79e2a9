"""The disk cache of compiled kernels, which never loads a stale or corrupt entry.

Numba's own cache has no checksums, and ignores edits outside the file that defines a kernel.
"""

import hashlib
import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from autobid_env.utils.checksums import append_checksum, read_verified_bytes

_PACKAGE_NAME = __name__.partition(".")[0]
_LIBRARY_NAMES = frozenset({"numba", "numpy", *sys.stdlib_module_names})


@cache
def get_cache_directory() -> Path:
    """Return the directory for results that depend on this package's exact source code."""
    digest = hashlib.sha256()
    for package_directory in sys.modules[_PACKAGE_NAME].__path__:
        for source_path in sorted(Path(package_directory).rglob("*.py")):
            digest.update(source_path.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("autobid-env")
    return Path(root, digest.hexdigest()[:16])


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache the compiled code of `dispatcher`, if the cache directory is writable."""
    directory = get_cache_directory()
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK):
        return
    config: Any = numba.config
    previous_directory, config.CACHE_DIR = config.CACHE_DIR, str(directory)
    try:
        dispatcher._cache = _KernelCache(dispatcher.py_func)
    finally:
        config.CACHE_DIR = previous_directory


def hash_external_dependencies(kernel: Callable[..., Any]) -> str:
    """Hash the bytecode and constants that `kernel` reaches outside this package.

    That covers the agents' and users' kernels. `get_cache_directory` covers the package itself.
    """
    descriptions: set[str] = set()
    visited: set[FunctionType] = set()
    pending: list[Any] = [kernel]
    while pending:
        value = pending.pop()
        function = getattr(value, "py_func", value)
        if not isinstance(function, FunctionType) or function in visited:
            continue
        visited.add(function)
        package_name = (function.__module__ or "").partition(".")[0]
        if hasattr(function, "registry"):  # a hook
            pending.extend(function.registry.values())
        elif package_name not in _LIBRARY_NAMES:
            references = dict(_iter_references(function))
            pending.extend(references.values())
            if package_name != _PACKAGE_NAME:
                options = sorted(getattr(value, "targetoptions", {}).items())
                parts = function.__code__, function.__defaults__, options, [*references.items()]
                descriptions.add(f"{function.__qualname__} {_describe_value(parts)}")
    return hashlib.sha256("\n".join(sorted(descriptions)).encode()).hexdigest()


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)


def _iter_references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each global, closure variable and module attribute in use."""
    names = dict.fromkeys(_iter_names(function.__code__))
    closure = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    pending = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    pending += [(name, cell.cell_contents) for name, cell in closure]
    visited: set[ModuleType] = set()
    while pending:
        path, value = pending.pop()
        yield path, value
        if inspect.ismodule(value) and value not in visited:
            visited.add(value)
            if value.__name__.partition(".")[0] not in _LIBRARY_NAMES:
                members = vars(value)
                pending += [(f"{path}.{name}", members[name]) for name in names if name in members]


def _describe_value(value: Any) -> str:
    """Serialize a compile-time constant identically in every process."""
    match value:
        case CodeType():
            return _describe_value((value.co_code, value.co_names, value.co_consts))
        case tuple() | list():
            return f"{getattr(value, '_fields', '')}({','.join(map(_describe_value, value))})"
        case frozenset():
            return str(sorted(map(_describe_value, value)))
        case np.ndarray():
            return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        case None | int() | float() | complex() | str() | bytes() | np.generic() | np.dtype():
            return repr(value)
        case type() if issubclass(value, Enum):
            return repr(list(value))
        case type():
            return f"{value.__qualname__}{getattr(value, '_fields', '')}"
    return f"{type(value).__name__} {getattr(value, '__name__', '')}"


class _VerifiedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Treats an index (.nbi) or data file (.nbc) with a wrong checksum as a cache miss."""

    def load(self, key: Any) -> Any:
        # After a lost or concurrent index write, a data file can belong to another key.
        entry = super().load(key)
        return entry[2] if entry and entry[:2] == (self._source_stamp, key) else None

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        """Append a checksum, which pickle ignores because it follows the STOP opcode."""
        buffer = io.BytesIO()
        yield buffer
        with super()._open_for_write(filepath) as file:
            file.write(append_checksum(buffer.getvalue()))


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedCacheFile(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of Numba's implementations, and SciPy's linear algebra.
        # Only the compiler needs those. Compiled code needs just the runtime's symbols.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:  # the kernel is compiled, so the run can continue
            message = f"cannot write the compile cache {self.cache_path}: {error.strerror}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), hash_external_dependencies(self._py_func)


def _is_intact(path: str) -> bool:
    try:
        read_verified_bytes(Path(path))
    except OSError, ValueError:
        return False
    return True
