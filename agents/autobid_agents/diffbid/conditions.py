"""The binary conditions of a plan. Each is 1 for true, -1 for false, or 0 for unspecified."""

from typing import Literal

import numpy as np

from autobid_agents.dataset import compute_episode_bounds, total
from autobid_env.data import Trajectories
from autobid_env.utils.types import Array

LABEL_NAMES = ("limit_held", "smooth", "early", "late")
type Spend = Literal["any", "early", "late"]


def compute_spend_statistics(data: Trajectories) -> dict[str, Array]:
    """Return two statistics of each row's trajectory, as fractions of its total cost.

    "roughness" is the sum of absolute changes of cost between ticks, and "first_half" is the cost
    in the first half of the ticks.
    """
    cost, steps = data["cost"], data["step"]
    episode_cost = np.maximum(total(data, cost), 1e-300)
    changes = np.abs(np.diff(cost, prepend=0)) * (steps > 0)
    is_first_half = steps < total(data, np.ones(len(data))) / 2
    return {
        "roughness": total(data, changes) / episode_cost,
        "first_half": total(data, cost * is_first_half) / episode_cost,
    }


def compute_labels(data: Trajectories, label_fraction: float) -> Array:
    """Return the labels of each row's trajectory, shape (rows, len(LABEL_NAMES)).

    Smooth, early and late are each true for the most extreme `label_fraction` of the episodes.
    """
    cost, statistics = total(data, data["cost"]), compute_spend_statistics(data)
    has_spend = cost > 0

    def is_in_lowest_fraction(values: Array) -> Array:
        episode_values = values[has_spend & data["done"]]
        return has_spend & (
            values <= (np.quantile(episode_values, label_fraction) if episode_values.size else 0)
        )

    limit_held = cost <= total(data, data["expected_conversions"]) * data["cpa"]
    if "compliance" in data.columns:
        limit_held &= data["compliance"][compute_episode_bounds(data["done"])[1]] == 1
    first_half_fraction = statistics["first_half"]
    flags = (
        limit_held,
        is_in_lowest_fraction(statistics["roughness"]),
        is_in_lowest_fraction(-first_half_fraction),
        is_in_lowest_fraction(first_half_fraction),
    )
    return np.where(np.stack(flags, 1), np.float32(1), np.float32(-1))


def encode_requested_labels(limit_held: bool, smooth: bool, spend: Spend) -> Array:
    """Return the labels for inference. A condition that is not requested is unspecified."""
    return np.array([limit_held, smooth, spend == "early", spend == "late"], np.float32)
