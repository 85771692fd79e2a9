"""The assignment of policies to the seats of a batch of episodes."""

from collections.abc import Sequence
from typing import NamedTuple

from autobid_env.base.policy import Policy
from autobid_env.utils.types import Array

NO_SEAT = -1
"""The padding value in an array of seats."""


class SeatAssignment(NamedTuple):
    """The seats that each policy controls in each episode. Rivals control the other seats."""

    policies: Sequence[Policy]
    seats: Array
    """Seat numbers with shape (episodes, policies, seats per policy), padded with `NO_SEAT`."""

    def select_episodes(self, episode_indices: slice | Array) -> SeatAssignment:
        """Return the assignment of only the episodes at `episode_indices`."""
        return SeatAssignment(self.policies, self.seats[episode_indices])
