"""Read what earlier releases stored: format versions, and renamed settings of listed policies."""

import re
from collections.abc import Mapping
from typing import Any

from autobid_env.base import plugins

_PACING_RENAMES = {
    "correct": "correct_for_delay",
    "prior": "prior_conversions",
    "span": "ema_window",
    "largest_step": "max_step_ratio",
}
_SPB_RENAMES = {"explore": "exploration_fraction", "least_conversions": "min_conversions"}

RENAMED_POLICY_SETTINGS: dict[str, dict[str, str]] = {
    "pid": {"start": "initial_ratio"},
    "pacer": {"start": "initial_ratio", "ceiling": "max_ratio", "credit": "cpa_slack_gain"},
    "online-lp": {"start": "initial_ratio", "span": "ema_window", "largest_step": "max_step_ratio"},
    "dual": {"patience": "horizon_offset"},
    **dict.fromkeys(("unified", "per-channel", "base-offset", "lead-channel"), _PACING_RENAMES),
    **dict.fromkeys(("spb", "spb-marginal"), _PACING_RENAMES | _SPB_RENAMES),
    "sgd-ucb": {
        "bonus": "bonus_scale",
        "step": "step_size",
        "grid": "grid_scale",
        "reserve": "reserve_fraction",
    },
    "test-then-commit": {"power": "roi_exponent"},
}
"""For each rule-based policy, the current name of each setting that stored files may still hold."""


def check_format_version(subject: object, version: int, max_version: int) -> None:
    """Raise ValueError if `subject` was written in a format that this release does not know."""
    if version > max_version:
        raise ValueError(
            f"{subject} has format {version}, and this release reads up to {max_version}. "
            "Upgrade autobid-env"
        )


def migrate_policy_spec(spec: str) -> str:
    """Rename the settings in a stored spec such as "pacer:start=1". Other text is unchanged."""
    name, colon, settings = spec.partition(":")
    if settings and name in plugins.get_entry_points(plugins.AGENTS):
        migrate = getattr(plugins.import_agent_package(name), "migrate_policy_string", None)
        return migrate(spec) if migrate else spec
    renames = RENAMED_POLICY_SETTINGS.get(name, {})
    if not renames:
        return spec
    pattern = r"(?:^|(?<=,))\s*(\w+)\s*="
    return name + colon + re.sub(pattern, lambda m: f"{renames.get(m[1], m[1])}=", settings)


def migrate_env_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `migrate_policy_spec` to the stored environment settings that name policies."""
    migrated = dict(settings)
    for name in settings.keys() & {"rivals", "logger"}:
        if isinstance(specs := settings[name], str):
            migrated[name] = migrate_policy_spec(specs)
        elif isinstance(specs, list):
            migrated[name] = [migrate_policy_spec(spec) for spec in specs]
    return migrated
