"""Bring the content of trajectory files from earlier releases up to date as it is read."""

from collections.abc import Mapping
from typing import Any

from autobid_env.base.migrations import migrate_env_settings, migrate_policy_spec
from autobid_env.utils.types import Array


def migrate_metadata(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return `stored` with current setting names in its policy specs, and with an action codec."""
    metadata = dict(stored)
    if "config" in stored:
        metadata["config"] = migrate_env_settings(stored["config"])
    if "policies" in stored:
        metadata["policies"] = [migrate_policy_spec(spec) for spec in stored["policies"]]
    if "action_codec" not in stored:
        metadata["action_codec"] = _infer_action_codec(stored.get("env"), stored.get("config", {}))
    return metadata


def migrate_policy_column(names: Array, stored_metadata: Mapping[str, Any]) -> Array:
    """Return the column "policy" with the names that `migrate_metadata` gives the policies."""
    migrated = names.copy()
    for spec in stored_metadata.get("policies", ()):
        if (new_spec := migrate_policy_spec(spec)) != spec:
            migrated[names == spec] = new_spec
    return migrated


def _infer_action_codec(env_id: str | None, config: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the codec that release 0.1.0 implied, which stored none. An import has no `env_id`."""
    if env_id is not None and "action_base" not in config:
        return None
    log_size = 1 if "limits" in config else None
    return {"base": config.get("action_base", 4.0), "scale_column": "cpa", "log_size": log_size}
