"""The checkpoint loader of `make_policy`. It runs for every path, so it does not import torch."""

from pathlib import Path
from typing import Any

import autobid_agents
from autobid_agents.checkpoints.manifest import MANIFEST_NAME, read_manifest
from autobid_agents.planner import policy as planner
from autobid_env.base.policy import Policy


def load_checkpoint(path: Path, settings: dict[str, Any]) -> Policy | None:
    """Return the agent stored in the directory `path`, or None if that is not a checkpoint."""
    if not (path / MANIFEST_NAME).is_file() and not any(path.glob("weights-*.safetensors")):
        return None
    if (manifest := read_manifest(path)).method == "planner" and settings.keys() <= {"strict_cpa"}:
        policy = planner.load_policy(path, manifest, settings)
        policy.pricing_rules = manifest.pricing_rules
        return policy
    return autobid_agents.load(path, **settings)
