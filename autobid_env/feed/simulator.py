"""The feed's simulator. An episode is one visit, and its only seat is the platform."""

import numpy as np

from autobid_env.auction.buffers import make_auction_buffers
from autobid_env.base.compiled_simulator import CompiledSimulator
from autobid_env.base.seeds import ENV_STREAM
from autobid_env.base.types import ActionScale, Columns
from autobid_env.feed.config import FeedConfig
from autobid_env.feed.generator import count_normals_per_stream
from autobid_env.feed.kernels import reset_envs, step_envs
from autobid_env.feed.observations import ObservationLayout, make_features, write_observations
from autobid_env.feed.patterns import make_slot_weights
from autobid_env.feed.state import (
    ATTRIBUTE_COUNT,
    ITEM,
    SLOT,
    STAT_NAMES,
    VISIT,
    FeedState,
    make_params,
)
from autobid_env.utils.records import allocate_packed
from autobid_env.utils.rng import get_normal_table
from autobid_env.utils.types import Array


class FeedSimulator(CompiledSimulator):
    """With one seat per environment, a seat index equals its environment index."""

    state: FeedState

    def __init__(self, config: FeedConfig, num_envs: int, thread_count: int) -> None:
        item_count = config.slots * config.screens
        self._target_share = config.target_share
        self._observation_size = len(make_features(ObservationLayout.from_config(config)))
        state = FeedState(
            params=make_params(config),
            aversion_table=np.c_[config.aversions, np.cumsum(config.aversion_chances)].copy(),
            slot_weights=make_slot_weights(config.position_weights, config.slots),
            normal_table=get_normal_table(count_normals_per_stream(item_count, config.history)),
            episodes=np.zeros(num_envs, VISIT),
            queues=np.zeros((num_envs, 2, item_count), ITEM),
            user_features=np.zeros((num_envs, (1 + config.history) * ATTRIBUTE_COUNT), np.float32),
            done=np.ones(num_envs, bool),
            rewards=np.zeros(num_envs),
            excess_ads=np.zeros(num_envs),
        )
        super().__init__(state, thread_count, lambda: tuple(allocate_packed((config.slots, SLOT))))
        self._auction_buffers = make_auction_buffers(
            item_count + 1, np.ones(item_count), "gsp", np.zeros(1), np.ones(1)
        )
        self._patterns = np.zeros(num_envs)

    def reset(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        # Visits last only a few steps, so the kernel also sets the fields that the base class
        # would set with slower NumPy calls.
        self.reset_envs(np.array(env_indices, np.int64), np.array(seeds, np.uint64), player_mask)

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        reset_envs(env_indices, self.state_arrays, seeds, ENV_STREAM, *self._auction_buffers)

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None) -> None:
        self._patterns[seat_indices] = actions[:, 0]

    def step(self) -> None:
        self.executor.run(step_envs, self._patterns)

    def observe(self, seat_indices: Array, observation: str) -> Array:
        out = np.empty((len(seat_indices), self._observation_size), np.float32)
        write_observations(self.state_arrays, seat_indices, out)
        return out

    def campaigns(self, seat_indices: Array) -> Columns:
        return {"target_share": np.full(len(seat_indices), self._target_share)}

    def feedback(self, seat_indices: Array) -> Columns:
        stats = self._get_stats("step_stats", seat_indices)
        feedback = {name: stats[name] for name in STAT_NAMES if name != "expected_reward"}
        return feedback | {"clicked_slot": self.state.episodes["clicked_slot"][seat_indices]}

    def totals(self, seat_indices: Array) -> Columns:
        return self._get_stats("episode_stats", seat_indices)

    def constraint_totals(self, seat_indices: Array) -> Array:
        return self.state.excess_ads.take(seat_indices)

    def readings(self, seat_indices: Array) -> Columns:
        return {**self.outcomes(seat_indices), **self.campaigns(seat_indices)}

    def outcomes(self, seat_indices: Array) -> Columns:
        return {
            **self.feedback(seat_indices),
            "action": self.state.episodes["last_pattern"][seat_indices, None],
        }

    def _get_stats(self, field_name: str, seat_indices: Array) -> Columns:
        return dict(zip(STAT_NAMES, self.state.episodes[field_name][seat_indices].T, strict=True))
