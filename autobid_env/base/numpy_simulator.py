"""A base class for single-seat simulators that are written in NumPy."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from autobid_env.base.problem import Problem
from autobid_env.base.simulator import Simulator
from autobid_env.base.types import ActionScale, Columns
from autobid_env.utils.types import Array


class NumpySimulator(Simulator):
    """A single-seat simulator that tracks step counts, actions, rewards and their totals.

    A subclass implements `reset_envs`, `step_envs` and `observe`. With one seat, a seat index
    equals an environment index.
    """

    step_counts: Array
    """The number of steps that each episode has completed."""

    def __init__(self, config: Problem, num_envs: int) -> None:
        if config.seats != 1:
            raise ValueError(f"{type(self).__name__} needs seats=1, not seats={config.seats}")
        self.config = config
        self.step_counts = np.zeros(num_envs, np.int64)
        self._actions = np.zeros((num_envs, config.action_size), int if config.choices else float)
        self._rewards = np.zeros(num_envs)
        self._returns = np.zeros(num_envs)
        self._done = np.ones(num_envs, bool)

    @abstractmethod
    def reset_envs(self, env_indices: Array, seeds: Array, /) -> None:
        """Initialize the state of `env_indices`. All randomness must derive from `seeds`."""

    @abstractmethod
    def step_envs(self, env_indices: Array, actions: Array, /) -> ArrayLike:
        """Advance the episodes at `env_indices` by one step, and return their rewards.

        `actions` has shape (len(env_indices), action_size). It holds floats in [-1, 1], or
        integers if the problem has `choices`. An episode ends after `config.steps` steps, or
        earlier if this method sets its entry of `done`.
        """

    @property
    def rewards(self) -> Array:
        return self._rewards

    @property
    def done(self) -> Array:
        return self._done

    def reset(self, env_indices: Array, seeds: Array, player_mask: Array, /) -> None:
        for array in (self.step_counts, self._actions, self._rewards, self._returns, self._done):
            array[env_indices] = 0
        self.reset_envs(env_indices, seeds)

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None, /) -> None:
        if scale != self.config.action_scale:
            raise ValueError(
                f"the policy has action_scale={scale!r}, but {type(self).__name__} needs "
                f"action_scale={self.config.action_scale!r}"
            )
        self._actions[seat_indices] = actions if self.config.choices else actions.clip(-1, 1)

    def step(self) -> None:
        env_indices = np.flatnonzero(~self._done)
        # `step_envs` may read the previous rewards, so they are cleared only afterwards.
        rewards = np.zeros_like(self._rewards)
        if env_indices.size:
            step_rewards = np.asarray(self.step_envs(env_indices, self._actions[env_indices]))
            if step_rewards.shape != env_indices.shape:
                raise ValueError(
                    f"step_envs must return rewards of shape {env_indices.shape}, "
                    f"not {step_rewards.shape}"
                )
            rewards[env_indices] = step_rewards
        self._rewards[:] = rewards
        self._returns += rewards
        self.step_counts[env_indices] += 1
        self._done |= self.step_counts >= self.config.steps

    def totals(self, seat_indices: Array, /) -> Columns:
        return {"reward": self._returns[seat_indices]}

    def outcomes(self, seat_indices: Array, /) -> Columns:
        return {"action": self._actions[seat_indices]}
