"""The set-up that all simulators with compiled kernels share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from autobid_env.base.seeds import ENV_STREAM
from autobid_env.base.simulator import Simulator
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.rng import split_keys
from autobid_env.utils.threads import ShardedExecutor
from autobid_env.utils.types import Array, ArrayTuple, Record


class CompiledSimulator(Simulator):
    """A simulator whose state is a named tuple of arrays, which kernels update in place.

    The state has at least these fields:

    - `episodes`, shape (num_envs,): records with the episode's RNG `key`, zeroed at each reset;
    - `done`, shape (num_envs,);
    - `rewards`, shape (num_envs, seats) or (num_envs,).
    """

    def __init__(
        self, state: Any, thread_count: int, make_workspace: Callable[[], ArrayTuple]
    ) -> None:
        """Call `make_workspace` once per thread, for the kernel arguments that follow the state."""
        self.state = state
        self.state_arrays = tuple(state)
        kernel_args = [(self.state_arrays, *make_workspace()) for _ in range(thread_count)]
        self.executor = ShardedExecutor(len(state.done), kernel_args)

    @abstractmethod
    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        """Initialize the rest of the state, after `reset` has set the fields above."""

    @property
    def rewards(self) -> Array:
        # The view is made on demand, since a copied or pickled view would detach from its base.
        return self.state.rewards.ravel()

    @property
    def done(self) -> Array:
        return self.state.done

    def reset(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        state = self.state
        state.episodes[env_indices] = 0
        state.episodes["key"][env_indices] = split_keys(seeds, ENV_STREAM)
        state.rewards[env_indices], state.done[env_indices] = 0, False
        self.reset_envs(np.array(env_indices, np.int64), seeds, player_mask)


@jit_inline
def update_cumulative_reward(record: Record, objective: float) -> float:
    """Return the step's reward: the change from `record.cumulative_reward` to `objective`."""
    reward = objective - record.cumulative_reward
    record.cumulative_reward = objective
    return reward
