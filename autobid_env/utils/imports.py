"""Import optional dependencies."""

import importlib
from types import ModuleType


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`. If a dependency is missing, the error names the `extra` that has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: in the project's directory, run pip install '.[{extra}]'",
            name=error.name,  # an outer call repeats it
        ) from error
