"""The environment that `gym.make` returns: one seat in one market."""

from typing import Any

import gymnasium as gym
import numpy as np

from autobid_env.adapters.episodes import METADATA, EpisodeManager, split_rows
from autobid_env.base.registry import make_config
from autobid_env.utils.types import Array


class AutoBidEnv(gym.Env[Array, Array]):
    metadata = METADATA

    def __init__(self, env_id: str, render_mode: str | None = None, **settings: Any) -> None:
        self.config = make_config(env_id, **settings)
        self.render_mode = render_mode
        self._episodes = EpisodeManager(self.config, 1, render_mode=render_mode)
        self.observation_space = self._episodes.observation_space
        self.action_space = self._episodes.action_space
        self.feature_names = [feature.name for feature in self.config.features()]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        episodes = self._episodes
        with episodes.lock:
            episodes.reset(None if seed is None else [seed], options)
            super().reset(seed=None if seed is None else int(seed))
            self._initial_infos = split_rows(episodes.make_info())
            return episodes.runner.observe()[0], self._initial_infos[0].copy()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        episodes, action = self._episodes, np.asarray(action)
        if action.shape not in (self.action_space.shape, ()):
            raise ValueError(f"an action has shape {self.action_space.shape}, not {action.shape}")
        with episodes.lock:
            reward = episodes.step(action[None]).item()
            done = episodes.simulator.done.item()
            if done:
                (info,) = split_rows(episodes.make_info())
            else:
                (info,) = episodes.make_step_infos(self._initial_infos)
            return episodes.runner.observe()[0], reward, done, False, info

    def render(self) -> Any:
        frames = self._episodes.render_frames()
        return frames and frames[0]
