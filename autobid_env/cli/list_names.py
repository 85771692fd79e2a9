"""The `autobid list` command."""

import inspect
import json
from typing import Annotated, Any

import typer
from tabulate import tabulate

from autobid_env.base import plugins
from autobid_env.base.registry import ENVIRONMENTS, POLICIES
from autobid_env.base.settings import Settings, make_unknown_name_error
from autobid_env.cli import options


def list_names(
    name: Annotated[
        str | None, typer.Argument(help="The environment, policy or agent whose settings to list.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List environments, policies and agents, or the settings of the one that is named."""
    if name:
        settings = _describe_settings(name)
        rows = [
            [key, json.dumps(setting["default"]), setting["meaning"]]
            for key, setting in settings.items()
        ]
        headers = ["setting", "default", "meaning"]
        text = tabulate(rows, headers, maxcolwidths=[None, 30, 55], disable_numparse=True)
        print(json.dumps(settings) if as_json else text)
        return
    groups = {
        "environments": {
            env_id: registration.summary for env_id, registration in ENVIRONMENTS.items()
        },
        "policies": {
            key: (inspect.getdoc(policy_class) or "").partition("\n")[0]
            for key, policy_class in POLICIES.items()
        },
        "agents": {
            key: entry_point.module
            for key, entry_point in plugins.get_entry_points(plugins.AGENTS).items()
        },
    }
    if as_json:
        print(json.dumps({kind: list(group) for kind, group in groups.items()}))
    else:
        tables = [tabulate(group.items(), [kind, ""]) for kind, group in groups.items() if group]
        print("\n\n".join(tables))


def _describe_settings(name: str) -> dict[str, dict[str, Any]]:
    names = [*ENVIRONMENTS, *POLICIES, *plugins.get_entry_points(plugins.AGENTS)]
    if name not in names:
        raise make_unknown_name_error("environment, policy or agent", name, names)
    settings_class: type[Settings]
    if name in ENVIRONMENTS:
        _, settings_class, preset = ENVIRONMENTS[name]
    else:
        settings_class, preset = POLICIES.get(name) or plugins.load_agent_class(name), {}
    return {
        key: {"default": preset.get(key, field.default), "meaning": field.description}
        for key, field in settings_class.model_fields.items()
    }
