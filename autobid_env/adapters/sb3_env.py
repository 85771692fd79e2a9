"""The native batch as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvStepReturn,
    VecEnvWrapper,
)

from autobid_env.adapters.episodes import METADATA, EpisodeManager, split_rows
from autobid_env.adapters.lagrange_multiplier import LagrangeMultiplier, get_constraint_cost
from autobid_env.utils.types import Array


class SB3VecEnv(VecEnv):
    """Each player seat is one of SB3's environments. A finished market resets in the same step."""

    def __init__(self, episodes: EpisodeManager) -> None:
        self._episodes = episodes
        self.config, self.render_mode = episodes.problem, episodes.render_mode
        self._seed: int | None = None
        player_count = len(episodes.runner.seat_indices)
        super().__init__(player_count, episodes.observation_space, episodes.action_space)
        self.metadata = METADATA

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._seed = seed
        env_indices = np.arange(self.num_envs) // self._episodes.seats_per_env
        return [None if seed is None else seed + int(index) for index in env_indices]

    def reset(self) -> Array:
        merged_options = self._merge_options()
        with self._episodes.lock:
            self._episodes.reset(self._seed, merged_options)
            self._seed = None
            self._reset_options()
            self.reset_infos = split_rows(self._episodes.make_info())
            return self._episodes.runner.observe()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        episodes = self._episodes
        with episodes.lock:
            rewards = episodes.step(self._actions).astype(np.float32)
            observations = episodes.runner.observe()
            done = episodes.simulator.done.repeat(episodes.seats_per_env)
            infos = episodes.make_step_infos(self.reset_infos)
            if done.any():
                indices = np.flatnonzero(done)
                final_infos = self._select_infos(indices)
                episodes.reset(mask=episodes.simulator.done)
                reset_infos = self._select_infos(indices)
                for i, info, reset_info in zip(indices, final_infos, reset_infos, strict=True):
                    info |= {"terminal_observation": observations[i], "TimeLimit.truncated": False}
                    infos[i], self.reset_infos[i] = info, reset_info
                observations = episodes.runner.observe()
            return observations, rewards, done, infos

    def get_images(self) -> Sequence[Array | None]:
        """Return one image per market, of its first player seat."""
        return self._episodes.render_frames() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"cannot set {attr_name!r}: settings are fixed when the batch is made")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError(f"cannot call {method_name!r}: the batch has no single environments")

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Do nothing, since the batch holds no external resources."""

    def _merge_options(self) -> dict[str, list[Any]]:
        """Return each option of `set_options` as a list with one value, or None, per market."""
        merged: dict[str, list[Any]] = {}
        seats_per_env = self._episodes.seats_per_env
        for row, options in enumerate(self._options):
            for name, value in options.items():
                values = merged.setdefault(name, [None] * (self.num_envs // seats_per_env))
                previous_value, values[row // seats_per_env] = values[row // seats_per_env], value
                if previous_value is not None and previous_value != value:
                    raise ValueError(
                        f"the reset option {name} must be equal in all rows of a market, "
                        f"not {previous_value!r} and {value!r}"
                    )
        return merged

    def _select_infos(self, indices: Array) -> list[dict[str, Any]]:
        return split_rows({n: column[indices] for n, column in self._episodes.make_info().items()})


class LagrangianVecEnv(VecEnvWrapper):
    """What `add_lagrangian` returns for a `VecEnv`."""

    def __init__(self, env: VecEnv, multiplier: LagrangeMultiplier) -> None:
        super().__init__(env)
        self.multiplier = multiplier

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, done, infos = self.venv.step_wait()
        costs = np.fromiter(map(get_constraint_cost, infos), rewards.dtype)
        return observations, self.multiplier.penalize_rewards(rewards, costs), done, infos
