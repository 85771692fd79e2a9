"""The Simulator interface, which steps a batch of episodes with one or more seats each."""

from abc import ABC, abstractmethod
from typing import Any

from autobid_env.base.policy import Policy
from autobid_env.base.types import ActionScale, Columns
from autobid_env.utils.types import Array


class Simulator(ABC):
    """Steps `num_envs` independent episodes. `NumpySimulator` implements most of this interface.

    An environment index selects an episode. A seat index selects one seat of one episode, and
    equals environment index * seats + seat. Methods return new arrays, whereas each step
    overwrites `rewards` and `done`.
    """

    @property
    @abstractmethod
    def rewards(self) -> Array:
        """Each seat's reward for the last step, with shape (num_envs * seats,)."""

    @property
    @abstractmethod
    def done(self) -> Array:
        """Whether each episode has ended, with shape (num_envs,). It is true before any reset."""

    @abstractmethod
    def reset(self, env_indices: Array, seeds: Array, player_mask: Array, /) -> None:
        """Start an episode in each of `env_indices`.

        `player_mask` has shape (len(env_indices), seats). It selects the seats to which the
        player's settings apply.
        """

    @abstractmethod
    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None, /) -> None:
        """Store validated `actions`, with shape (len(seat_indices), action_size), for `step`."""

    @abstractmethod
    def step(self) -> None:
        """Advance every episode that is not done by one step."""

    @abstractmethod
    def observe(self, seat_indices: Array, observation: str, /) -> Array:
        """Return the set named `observation` as float32, with one row per seat index."""

    @abstractmethod
    def totals(self, seat_indices: Array, /) -> Columns:
        """Return each seat's cumulative results, which include the problem's `objective`."""

    @abstractmethod
    def outcomes(self, seat_indices: Array, /) -> Columns:
        """Return the last step's columns for a trajectory file, with the applied "action"."""

    def campaigns(self, seat_indices: Array, /) -> Columns:
        """Return the constants that a policy receives at reset. By default there are none."""
        return {}

    def feedback(self, seat_indices: Array, /) -> Columns:
        """Return the last step's results that a policy receives. By default there are none."""
        return {}

    def constraint_totals(self, seat_indices: Array, /) -> Array | None:
        """Return how far each seat is over its constraint so far, or None if there is none.

        It is 0 at reset, and at most 0 while the constraint holds. Its change in a step is the
        `constraint_cost` of that step's info.
        """
        return None

    def readings(self, seat_indices: Array, /) -> Columns:
        """Return the last step's values for the plots, by default its "reward"."""
        return {"reward": self.rewards[seat_indices]}

    def set_next_settings(self, env_indices: Array, settings: list[dict[str, Any]], /) -> None:
        """Override settings in the next episode of each of `env_indices`.

        It is called only for a problem with `episode_settings`, with validated values.
        """
        raise NotImplementedError(f"{type(self).__name__} has no episode settings")

    def adopt(self, policy: Policy, seat_indices: Array, seeds: Array, /) -> bool:
        """Register `policy` to run inside `step` until these seats are reset, if it is supported.

        Return whether it was registered. If it was not, the caller submits its actions.
        """
        return False
