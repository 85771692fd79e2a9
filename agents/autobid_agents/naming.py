"""Resolve a method's name to its class, and a class to the name that a checkpoint stores."""

import hashlib
import inspect
import sys
from pathlib import Path
from typing import Any

import platformdirs

from autobid_agents.method import Method
from autobid_env.base import plugins, user_modules
from autobid_env.base.registry import parse_file_spec
from autobid_env.base.settings import make_unknown_name_error

_CLASS_PREFIX = "class "
"""Starts the stored name of a user's method that was passed as a class."""


def find(method: Any) -> type[Method]:
    """Return the method class for a listed name, for "file.py:Name" or for the class itself."""
    entry_points = plugins.get_entry_points(plugins.AGENTS)
    if isinstance(method, str):
        if source := _parse_source(method):
            method = user_modules.load_attribute(*source)
        elif method in entry_points:
            method = plugins.load_agent_class(method)
        else:
            raise make_unknown_name_error("agent", method, entry_points)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise ValueError(f"{method!r} is not a subclass of autobid_agents.Method")
    if inspect.isabstract(method):
        missing_names = ", ".join(sorted(method.__abstractmethods__))
        raise ValueError(f"{method.__name__} does not implement {missing_names}")
    return method


def get_stored_name(method: Any) -> str:
    """Return the name that a checkpoint stores for `method`, which is an argument of `find`."""
    if not isinstance(method, str):
        for entry_point in plugins.get_entry_points(plugins.AGENTS).values():
            if entry_point.attr == method.__name__ and entry_point.load() is method:
                return entry_point.name
        return f"{_CLASS_PREFIX}{method.__name__}"
    if source := _parse_source(method):
        path, class_name = source
        return f"{path.resolve()}:{class_name}"
    return method


def mark_trusted(stored_name: str) -> None:
    """Allow this user's checkpoints to execute the file in `stored_name`, if it names one."""
    if _parse_source(stored_name):
        marker_path = _get_trust_marker_path(stored_name)
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()


def find_stored_method(stored_name: str, directory: Path) -> type[Method]:
    """Return the method class of the checkpoint in `directory`.

    A checkpoint is untrusted input, so a file that it names runs only after `mark_trusted`.
    """
    is_untrusted = _parse_source(stored_name) and not _get_trust_marker_path(stored_name).exists()
    if is_untrusted or stored_name.startswith(_CLASS_PREFIX):
        raise ValueError(
            f"{directory} holds the user-defined method {stored_name}. Specify its code: "
            f"{directory}:method=file.py:Name, or autobid_agents.load(directory, method=Name)"
        )
    return find(stored_name)


def find_source_file(method: Any) -> Path | None:
    """Return the file that defines a user's method, or None for a listed or interactive one."""
    if isinstance(method, str):
        source = _parse_source(method)
        return source[0] if source else None
    file = getattr(sys.modules.get(method.__module__), "__file__", None)
    return Path(file) if file and get_stored_name(method).startswith(_CLASS_PREFIX) else None


def _parse_source(name: str) -> tuple[Path, str | None] | None:
    """Return the path and class name of "file.py:Name". A method's name takes no settings."""
    match parse_file_spec(name):
        case (path, class_name, None):
            return Path(path).expanduser(), class_name
    return None


def _get_trust_marker_path(stored_name: str) -> Path:
    digest = hashlib.sha256(stored_name.encode()).hexdigest()
    return platformdirs.user_data_path("autobid-env") / "trained-methods" / digest
