"""A bidder whose whole state is one fixed-size record per campaign."""

from typing import Any

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.base.types import Columns
from autobid_env.utils.types import Array


class ResumablePolicy(Policy):
    """A policy that can be saved, restored and rolled back without replaying past ticks.

    Each call of `act` advances the states of its rows by one tick, and changes nothing else.
    """

    state_dtype: np.dtype[Any]
    """A structured dtype of numbers. It has the fields `budget` and `cpa`."""

    def start(self, size: int) -> None:
        self._states = np.zeros(size, self.state_dtype)

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        self.set_states(rows, np.zeros(len(rows), self.state_dtype))
        self.update_campaigns(rows, campaigns)

    def update_campaigns(self, rows: Array, campaigns: Columns) -> None:
        """Set the `budget` and `cpa` to which later observations of `rows` are relative."""
        for name in ("budget", "cpa"):
            self._states[name][rows] = campaigns[name]

    def rescale_multipliers(self, rows: Array, factors: Array) -> None:
        """Account for bounds that multiplied the last multipliers of `rows` by `factors`.

        A policy that reads its last multiplier from the observation has nothing to do.
        """

    def hold_multipliers(self, rows: Array, factors: Array, previous_states: Array) -> None:
        """Account for a tick in which `rows` did not bid, and which began in `previous_states`.

        `factors` convert the policy's last multipliers to the last ones that were bid.
        """
        self.rescale_multipliers(rows, factors)

    def get_states(self, rows: Array) -> Array:
        """Return a copy of the states of `rows`, with dtype `state_dtype`."""
        return self._states.take(rows)

    def set_states(self, rows: Array, states: Array) -> None:
        """Replace the states of `rows` by records that `get_states` returned."""
        if states.dtype != self.state_dtype or states.shape != np.shape(rows):
            raise ValueError(
                f"expected {len(rows)} states of dtype {self.state_dtype}, "
                f"not shape {states.shape} and dtype {states.dtype}"
            )
        raw_dtype = np.dtype((np.void, self.state_dtype.itemsize))  # faster than a copy by field
        self._states.view(raw_dtype)[rows] = states.view(raw_dtype)
