"""Load a function or class from a user's Python file."""

import __future__

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from autobid_env.base.error_messages import describe_error
from autobid_env.base.settings import make_unknown_name_error
from autobid_env.base.source_files import find_import_root

_sibling_modules: set[str] = set()
"""The names of the modules that the most recently loaded file imported from its directories."""


def load_attribute(path: Path, name: str | None) -> Any:
    """Execute `path` and return its global `name`. It may import its siblings and its package."""
    path = path.expanduser()
    if not path.is_file():
        raise ValueError(f"no such Python file: {path}")
    if not name:
        raise ValueError(f"name the function or class, as in {path}:Name")
    try:
        namespace = _execute_with_siblings(path.resolve())
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} failed to load: {describe_error(error)}") from error
    if name not in namespace:
        public_names = (key for key in namespace if not key.startswith("_"))
        raise make_unknown_name_error(f"name in {path}:", name, public_names)
    return namespace[name]


def _execute_with_siblings(path: Path) -> dict[str, Any]:
    """Execute `path` with its directory and its import root first on `sys.path`."""
    root = find_import_root(path)
    directories = [str(path.parent), str(root)]
    # Two experiments may each have a model.py, so the previous file's siblings are unloaded.
    while _sibling_modules:
        sys.modules.pop(_sibling_modules.pop(), None)
    loaded_modules, search_path = set(sys.modules), list(sys.path)
    sys.path[:0] = directories
    try:
        module_name = ".".join([*path.parent.relative_to(root).parts, "_policy_file"])
        return _execute_module(path, module_name)
    finally:
        sys.path[:] = dict.fromkeys(search_path + directories)
        for name in sys.modules.keys() - loaded_modules:
            if _is_imported_from(name, directories):
                _sibling_modules.add(name)
                # A worker process may be unable to import the module.
                cloudpickle.register_pickle_by_value(sys.modules[name])


def _is_imported_from(module_name: str, directories: list[str]) -> bool:
    source = Path(getattr(sys.modules[module_name], "__file__", None) or "")
    package = module_name.partition(".")[0]
    return source.suffix == ".py" and any(
        source.with_suffix("").is_relative_to(Path(directory, package)) for directory in directories
    )


def _execute_module(path: Path, module_name: str) -> dict[str, Any]:
    """Execute `path` as a temporary module, and return its namespace."""
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__, module.__package__ = str(path), module_name.rpartition(".")[0]
    try:
        # Annotations are compiled as strings, because pickling a function would evaluate them.
        flags = __future__.annotations.compiler_flag
        exec(compile(path.read_bytes(), path, "exec", flags), vars(module))
    finally:
        del sys.modules[module_name]
    return vars(module)
