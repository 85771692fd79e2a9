"""The environment that `parallel_env` returns: one market's seats as PettingZoo agents."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from autobid_env.adapters.episodes import METADATA, EpisodeManager, split_rows
from autobid_env.base.actions import NotFiniteError
from autobid_env.utils.types import Array


class AutoBidParallelEnv(ParallelEnv):  # type: ignore[misc]
    """Every returned dict is new, because RLlib's wrapper modifies them."""

    def __init__(self, env_id: str, episodes: EpisodeManager, seats: list[int]) -> None:
        self._episodes = episodes
        self.config, self.render_mode = episodes.problem, episodes.render_mode
        self.metadata = {**METADATA, "name": env_id, "is_parallelizable": True}
        self.possible_agents = [f"seat_{seat}" for seat in seats]
        self.agents: list[str] = []
        self.feature_names = [feature.name for feature in self.config.features()]
        box = episodes.observation_space
        self.observation_spaces = self._key_by_agent(copy.copy(box) for _ in seats)
        self.action_spaces = self._key_by_agent(copy.copy(episodes.action_space) for _ in seats)
        self.state_space = spaces.Box(*np.tile([box.low, box.high], self.config.seats))

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        episodes = self._episodes
        # PettingZoo's API test passes the option "options", which must be ignored.
        options = {k: v for k, v in (options or {}).items() if k != "options"}
        with episodes.lock:
            episodes.reset(None if seed is None else [seed], options)
            self.agents = list(self.possible_agents)
            self._initial_infos = split_rows(episodes.make_info())
            infos = map(dict.copy, self._initial_infos)
            return self._key_by_agent(episodes.runner.observe()), self._key_by_agent(infos)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        episodes = self._episodes
        with episodes.lock:
            agents = self.agents
            episodes.check_has_reset()
            if not agents:
                return {}, {}, {}, {}, {}
            try:
                rewards = episodes.step(self._stack_actions(actions))
            except NotFiniteError as error:
                raise ValueError(f"{agents[error.index]}'s action is {error.cause}") from None
            if done := episodes.simulator.done.item():
                self.agents = []
                infos = split_rows(episodes.make_info())
            else:
                infos = episodes.make_step_infos(self._initial_infos)
            return (
                self._key_by_agent(episodes.runner.observe()),
                self._key_by_agent(rewards.tolist()),
                dict.fromkeys(agents, done),
                dict.fromkeys(agents, False),
                self._key_by_agent(infos),
            )

    def state(self) -> Array:
        """Return all seats' observations, rivals' included, concatenated. It is for critics."""
        self._episodes.check_has_reset()
        seat_indices = np.arange(self.config.seats)
        with self._episodes.lock:
            return self._episodes.simulator.observe(seat_indices, self.config.observation).ravel()

    def render(self, mode: str | None = None) -> Array | None:
        """Return an image of the first agent's episode. RLlib passes `mode`, which is ignored."""
        frames = self._episodes.render_frames()
        return frames[0] if frames else None

    def _stack_actions(self, actions: Mapping[str, Any]) -> Array:
        if not isinstance(actions, Mapping):
            raise ValueError(f"actions must be a dict by agent, not {type(actions).__name__}")
        if actions.keys() != self.action_spaces.keys():
            missing = [agent for agent in self.agents if agent not in actions]
            extra = [agent for agent in actions if agent not in self.action_spaces]
            raise ValueError(f"no action for {missing[0]}" if missing else f"no agent {extra[0]!r}")
        shape = self._episodes.action_space.shape
        arrays = [np.asarray(actions[agent]) for agent in self.agents]
        for agent, action in zip(self.agents, arrays, strict=True):
            if action.shape not in (shape, ()) or action.dtype.kind not in "fiu":
                raise ValueError(
                    f"{agent}'s action must be numbers of shape {shape}, not {action!r}"
                )
        return np.concatenate(arrays, axis=None).reshape(len(arrays), -1)

    def _key_by_agent(self, values: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
