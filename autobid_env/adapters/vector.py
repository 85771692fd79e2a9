"""The environment that `gym.make_vec` returns: many markets in one compiled call per step."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from autobid_env.adapters.episodes import METADATA, EpisodeManager, Seeds
from autobid_env.adapters.pettingzoo import Controlled, parse_controlled_seats
from autobid_env.base.registry import make_config
from autobid_env.base.settings import check_count
from autobid_env.utils.types import Array


class AutoBidVectorEnv(VectorEnv[Array, Array, Array]):
    """One row per market, or with `controlled` one consecutive row per seat of each market."""

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    episode_manager_type: type[EpisodeManager] = EpisodeManager

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        threads: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        controlled: Controlled | None = None,
        **settings: Any,
    ) -> None:
        self.config = make_config(env_id, **settings)
        self.num_markets = check_count("num_envs", num_envs)
        seats = None if controlled is None else parse_controlled_seats(self.config, controlled)
        self.render_mode, self.autoreset_mode = render_mode, AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self._episodes = self.episode_manager_type(
            self.config, self.num_markets, threads, render_mode, seats
        )
        self.num_envs = self.num_markets * self._episodes.seats_per_env
        self.single_observation_space = self._episodes.observation_space
        self.single_action_space = self._episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.feature_names = [feature.name for feature in self.config.features()]

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}")
        market_mask = mask[:: self._episodes.seats_per_env]
        if (market_mask.repeat(self._episodes.seats_per_env) != mask).any():
            raise ValueError(f"reset_mask must be equal in all rows of a market, not {mask!r}")
        with self._episodes.lock:
            self._episodes.reset(seed, options, market_mask)
            super().reset(seed=seed if isinstance(seed, int) else None)
            return self._episodes.observe(), self._make_info(mask)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        episodes, mode = self._episodes, self.autoreset_mode
        with episodes.lock:
            was_done = episodes.simulator.done.copy()
            rewards = episodes.step(actions)
            done = episodes.simulator.done.copy()
            final_info: dict[str, Any] = {}
            if mode is AutoresetMode.NEXT_STEP and was_done.any():
                done &= ~was_done
                episodes.reset(mask=was_done)
            elif mode is AutoresetMode.SAME_STEP and done.any():
                final_info = self._make_final_info(done.repeat(episodes.seats_per_env))
                episodes.reset(mask=done)
            truncated = np.zeros(self.num_envs, bool)
            return (
                episodes.observe(),
                rewards,
                done.repeat(episodes.seats_per_env),
                truncated,
                final_info | self._make_info(),
            )

    def render(self) -> Any:
        frames = self._episodes.render_frames()
        return frames and tuple(frames)

    def _make_info(self, mask: Array | None = None) -> dict[str, Any]:
        """Return one array per key, and under "_key" the mask of the environments that have it."""
        info = self._episodes.make_info()
        masks = np.ones((len(info), self.num_envs), bool)
        if mask is not None:
            masks &= mask
            info = {name: np.where(mask, column, 0) for name, column in info.items()}
        return info | {f"_{name}": row for name, row in zip(info, masks, strict=True)}

    def _make_final_info(self, done: Array) -> dict[str, Any]:
        return {
            "final_obs": self._select_final_observations(self._episodes.observe(), done),
            "_final_obs": done.copy(),
            "final_info": self._make_info(done),
            "_final_info": done.copy(),
        }

    def _select_final_observations(self, observations: Array, done: Array) -> Array:
        """Return an object array with the rows of `observations` where `done`, and else None."""
        final_observations = np.full(len(done), None)
        for env_index in np.flatnonzero(done):
            final_observations[env_index] = observations[env_index]
        return final_observations
