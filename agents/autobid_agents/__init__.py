"""Reference agents and their shared trainer. Torch is imported when a name is first accessed."""

from typing import TYPE_CHECKING, Any

from autobid_env.utils.imports import import_optional

if TYPE_CHECKING:
    from autobid_agents.bidding import Bidder, BiddingMethod
    from autobid_agents.checkpoints.storage import load
    from autobid_agents.method import Agent, Method
    from autobid_agents.training.run import train

__all__ = ["Agent", "Bidder", "BiddingMethod", "Method", "load", "train"]

_MODULE_BY_NAME = {
    "Agent": "method",
    "Bidder": "bidding",
    "BiddingMethod": "bidding",
    "Method": "method",
    "load": "checkpoints.storage",
    "migrate_policy_string": "checkpoints.migration",  # the hook that `autobid_env` looks up
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_optional(f"{__name__}.{_MODULE_BY_NAME[name]}", extra="agents"), name)
