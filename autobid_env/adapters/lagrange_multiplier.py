"""The dual variable of a constraint on the mean of `constraint_cost`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

CONSTRAINT_COST = "constraint_cost"
"""The key in `info`."""


@dataclass
class LagrangeMultiplier:
    """The penalty per unit of `constraint_cost`, learned by dual ascent.

    Environments in one process can share a multiplier.
    """

    learning_rate: float = 1e-6
    """The increase of `value` per unit of cost, summed over all steps and rows. 0 freezes it."""
    value: float = 0.0
    """The current penalty."""
    min_value: float = 0.0
    """The lower bound of `value`. -inf makes the constraint an equality."""

    def __post_init__(self) -> None:
        if not 0 <= self.learning_rate < math.inf:
            raise ValueError(
                f"learning_rate must be finite and 0 or more, not {self.learning_rate}"
            )
        if not (math.isfinite(self.value) and self.value >= self.min_value):
            raise ValueError(
                f"value must be finite and at least min_value={self.min_value}, not {self.value}"
            )

    def penalize_rewards(self, rewards: Any, costs: Any) -> Any:
        """Return `rewards - value * costs`, and then update `value` with the array `costs`."""
        penalized_rewards = rewards - self.value * costs
        self.value = max(self.min_value, self.value + self.learning_rate * float(costs.sum()))
        return penalized_rewards


def get_constraint_cost(info: Mapping[str, Any]) -> Any:
    if CONSTRAINT_COST not in info:
        raise ValueError(
            f"info has no {CONSTRAINT_COST!r}: the simulator must implement constraint_totals"
        )
    return info[CONSTRAINT_COST]
