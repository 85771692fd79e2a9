"""The entry points through which other packages add agents, loaders and commands.

An entry point is imported only when it is used.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

from autobid_env.utils.imports import import_optional

AGENTS = "autobid_env.agents"
"""The group of trainable methods' config classes.

A method's top-level package may hold its checkpoint in shipped/NAME, and may define
`migrate_policy_string(spec)`, which renames the settings of stored specs.
"""
LOADERS = "autobid_env.loaders"
"""The group of functions of (path, settings) that return the policy stored there, or None."""
COMMANDS = "autobid_env.commands"
"""The group of functions that become subcommands of `autobid`."""


@cache
def get_entry_points(group: str) -> dict[str, EntryPoint]:
    """Return the installed entry points of `group`, by name."""
    return {entry_point.name: entry_point for entry_point in entry_points(group=group)}


def load_agent_class(name: str) -> Any:
    """Import and return the config class of the agent `name`."""
    entry_point = get_entry_points(AGENTS)[name]
    import_optional(entry_point.module, extra="agents")
    return entry_point.load()


def import_agent_package(name: str) -> ModuleType:
    """Import and return the top-level package that provides the agent `name`."""
    return import_module(get_entry_points(AGENTS)[name].module.partition(".")[0])


def get_pretrained_directory(name: str) -> Path:
    """Return the directory of the checkpoint that ships with the agent `name`."""
    directory = Path(str(files(import_agent_package(name))), "shipped", name)
    if not directory.is_dir():
        raise ValueError(f"{name!r} ships untrained: run autobid train {name} --out DIR")
    return directory
