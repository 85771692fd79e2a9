"""What every environment API needs: episode seeds, player seats, infos and rendering."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import error

from autobid_env.adapters.lagrange_multiplier import CONSTRAINT_COST
from autobid_env.adapters.spaces import make_action_space, make_observation_space
from autobid_env.base.problem import Problem
from autobid_env.base.runner import Runner
from autobid_env.base.seeds import check_seed, derive_training_seeds, sample_seats
from autobid_env.base.settings import make_unknown_name_error
from autobid_env.base.types import Columns
from autobid_env.utils.threads import CopyableLock
from autobid_env.utils.types import Array

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 8}

type Seeds = int | Sequence[int | None] | None


class EpisodeManager:
    """A batch of environments whose player seats the caller controls.

    Its arrays have one entry per player seat. Adapters hold `lock` during each call, because
    kernels release the GIL and do not check array bounds.
    """

    def __init__(
        self,
        problem: Problem,
        num_envs: int,
        thread_count: int = 1,
        render_mode: str | None = None,
        seats: Sequence[int] | None = None,
    ) -> None:
        """`seats` fixes the player seats. By default there is one, which `problem.seat` selects."""
        if render_mode is not None and render_mode not in METADATA["render_modes"]:
            raise make_unknown_name_error("render_mode", render_mode, METADATA["render_modes"])
        self.problem, self.seats_per_env = problem, len(seats) if seats else 1
        self.render_mode, self.lock = render_mode, CopyableLock()
        self.runner = Runner(problem, num_envs, (), self.seats_per_env, thread_count)
        self.simulator = self.runner.simulator
        self.has_reset = False
        self._player_seats = seats or problem.seat
        self._initial_seeds = np.zeros(num_envs, np.uint64)
        self._is_seeded = np.zeros(num_envs, bool)
        self._episode_counts = np.zeros(num_envs, np.int64)
        self._initial_info: dict[str, Array] = {}
        self.constraint_costs: Array | None = None
        """Each player seat's cost in the last step, or None if the problem has no constraint."""
        self._constraint_totals = np.zeros(num_envs * self.seats_per_env)
        self._histories: list[list[Columns]] | None = None
        if render_mode:
            self._histories = [[] for _ in range(num_envs)]

        self.observation_space = make_observation_space(problem.features())
        self.action_space = make_action_space(problem.choices, problem.action_size)
        # Saved models keep their spaces, so this attribute records what their actions meant.
        self.action_space.action_scale = problem.action_scale  # type: ignore[attr-defined]

    def reset(
        self, seed: Seeds = None, options: dict[str, Any] | None = None, mask: Array | None = None
    ) -> None:
        """Start the next episode in all environments, or in `mask`. Environment i gets seed + i."""
        num_envs, problem = len(self._initial_seeds), self.problem
        env_indices = np.arange(num_envs) if mask is None else np.flatnonzero(mask)
        if not self.has_reset and len(env_indices) < num_envs:
            raise error.ResetNeeded("the first reset must cover every environment")
        options, logged_count = options or {}, problem.recorded_episodes
        valid_keys = ["seat", "episode"] if logged_count else ["seat"]
        valid_keys += problem.episode_settings
        if unknown_keys := options.keys() - valid_keys:
            raise make_unknown_name_error("reset option", min(unknown_keys), valid_keys)
        seats = self._select_seats(options.get("seat"))
        log_episodes = _parse_per_env(
            "episode", options.get("episode"), logged_count or 0, num_envs
        )
        episode_settings = self._parse_episode_settings(options)
        if seed is not None:
            self._set_seeds(seed, env_indices)
        if episode_settings:
            self.simulator.set_next_settings(
                env_indices, [episode_settings[i] for i in env_indices]
            )

        seeds = self._advance_seeds(env_indices)
        if logged_count and log_episodes is not None:
            seeds = seeds - seeds % logged_count + log_episodes[env_indices].astype(np.uint64)
        seats = sample_seats(seeds, problem.seats)[:, None] if seats is None else seats[env_indices]
        if env_indices.size:
            self.runner.reset(env_indices, seeds, seats[:, None])
            self._store_initial_info(env_indices)
        self.has_reset = True
        if self._histories is not None:
            for env_index in env_indices:
                self._histories[env_index] = []

    def step(self, actions: Any) -> Array:
        """Step the environments that are not done, and return the rewards."""
        self.check_has_reset()
        runner, histories = self.runner, self._histories
        if histories is None:
            runner.step(actions)
        else:
            active_indices = np.flatnonzero(~self.simulator.done)
            runner.step(actions)
            for env_index in active_indices:
                first_seat = runner.seat_indices[[env_index * self.seats_per_env]]
                histories[env_index].append(self.simulator.readings(first_seat))
        if (totals := self.simulator.constraint_totals(runner.seat_indices)) is not None:
            self.constraint_costs = totals - self._constraint_totals
            self._constraint_totals = totals
        return self.simulator.rewards.take(runner.seat_indices)

    def observe(self) -> Array:
        return self.runner.observe()

    def check_has_reset(self) -> None:
        if not self.has_reset:
            raise error.ResetNeeded("call reset first")

    def make_info(self) -> dict[str, Array]:
        """Return new arrays with what identifies each episode, its totals and the step's cost.

        The keys never change, as TorchRL and Minari require. Totals keep their initial values
        until the episode ends: running totals would reveal conversions before they are reported.
        """
        done, info = self.simulator.done, {n: c.copy() for n, c in self._initial_info.items()}
        if done_count := np.count_nonzero(done):
            rows = slice(None) if done_count == len(done) else done.repeat(self.seats_per_env)
            for name, total in self.simulator.totals(self.runner.seat_indices).items():
                info[name][rows] = total[rows]
        if self.constraint_costs is not None:
            info[CONSTRAINT_COST] = self.constraint_costs.copy()
        return info

    def make_step_infos(self, initial_infos: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the rows of `make_info` for unfinished episodes, from their rows at reset."""
        if self.constraint_costs is None:
            return [info.copy() for info in initial_infos]
        costs = self.constraint_costs.tolist()
        return [{**info, CONSTRAINT_COST: costs[row]} for row, info in enumerate(initial_infos)]

    def render_frames(self) -> list[Array] | None:
        """Return an image of each environment's first player seat, or None if not rendering."""
        if self._histories is None:
            return None
        with self.lock:
            return [self.problem.render(history) for history in self._histories]

    def _set_seeds(self, seed: int | Sequence[int | None], env_indices: Array) -> None:
        num_envs = len(self._initial_seeds)
        is_list = isinstance(seed, Sequence | np.ndarray)
        all_seeds: Any = seed if is_list else range(check_seed(seed), check_seed(seed) + num_envs)
        if len(all_seeds) != num_envs:
            raise ValueError(f"expected one seed or a list of {num_envs}, not of {len(all_seeds)}")
        indices = [index for index in env_indices.tolist() if all_seeds[index] is not None]
        self._initial_seeds[indices] = [check_seed(all_seeds[index]) for index in indices]
        self._episode_counts[indices], self._is_seeded[indices] = 0, True

    def _advance_seeds(self, env_indices: Array) -> Array:
        """Return each environment's next episode seed.

        An unseeded environment draws new entropy for every episode, so that its copies and forks
        do not repeat its episodes.
        """
        if (unseeded := env_indices[~self._is_seeded[env_indices]]).size:
            entropy = np.frombuffer(os.urandom(8 * unseeded.size), np.uint64)
            self._initial_seeds[unseeded], self._episode_counts[unseeded] = entropy % 2**48, 0
        counts = self._episode_counts[env_indices]
        self._episode_counts[env_indices] = counts + 1
        return derive_training_seeds(self._initial_seeds[env_indices], counts)

    def _parse_episode_settings(self, options: dict[str, Any]) -> list[dict[str, Any]]:
        """Return each environment's overridden settings, or [] if `options` overrides none."""
        names = [name for name in self.problem.episode_settings if name in options]
        rows: list[dict[str, Any]] = [{} for _ in self._initial_seeds] if names else []
        for name in names:
            values = np.array(options[name], object)
            if values.shape not in ((), (len(rows),)):
                raise ValueError(
                    f"{name} must be one value or a list of {len(rows)}, not {options[name]!r}"
                )
            for row, value in zip(rows, np.broadcast_to(values, len(rows)), strict=True):
                if value is not None:
                    row[name] = value
        return [self.problem.parse_episode_settings(row) for row in rows]

    def _select_seats(self, requested: Any) -> Array | None:
        """Return seats of shape (num_envs, seats_per_env), or None if they are to be sampled."""
        num_envs = len(self._initial_seeds)
        if isinstance(self._player_seats, Sequence):
            if requested is not None:
                raise ValueError(f"the reset option seat={requested!r} conflicts with controlled")
            return np.tile(self._player_seats, (num_envs, 1))
        requested = self._player_seats if requested is None else requested
        seats = _parse_per_env("seat", requested, self.problem.seats, num_envs)
        return None if seats is None else seats[:, None]

    def _store_initial_info(self, env_indices: Array) -> None:
        rows = (env_indices[:, None] * self.seats_per_env + np.arange(self.seats_per_env)).ravel()
        seat_indices = self.runner.seat_indices[rows]
        seeds = self.runner.seeds[env_indices].astype(np.int64).repeat(self.seats_per_env)
        info = {"seed": seeds, "seat": seat_indices % self.problem.seats}
        if logged_count := self.problem.recorded_episodes:
            info["log_episode"] = seeds % logged_count
        info.update(self.simulator.totals(seat_indices))
        if not self._initial_info:  # the first reset covers every environment
            self._initial_info = {name: np.array(column) for name, column in info.items()}
            if self.simulator.constraint_totals(seat_indices) is not None:
                self.constraint_costs = np.zeros(len(rows))
        if self.constraint_costs is not None:
            self.constraint_costs[rows] = self._constraint_totals[rows] = 0
        for name, column in info.items():
            self._initial_info[name][rows] = column


def _parse_per_env(name: str, argument: Any, limit: int, num_envs: int) -> Array | None:
    if argument is None:
        return None
    values = np.ravel(argument)
    is_valid_list = values.dtype.kind in "iu" and len(values) in (1, num_envs)
    if not (is_valid_list and (values >= 0).all() and (values < limit).all()):
        raise ValueError(
            f"{name} must be from 0 to {limit - 1}, or a list of {num_envs} such, not {argument!r}"
        )
    return np.resize(values, num_envs).astype(np.int64)


def split_rows(columns: Columns) -> list[dict[str, Any]]:
    """Return one dict of Python numbers per row of `columns`."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
