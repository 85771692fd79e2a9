"""A simulator with a policy in every seat, or in every seat that the caller does not control."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autobid_env.base.actions import NotFiniteError
from autobid_env.base.error_messages import describe_error
from autobid_env.base.policy import POLICY_EXCEPTIONS, Policy, PolicyError
from autobid_env.base.problem import Problem
from autobid_env.base.registry import make_policy
from autobid_env.base.seats import NO_SEAT
from autobid_env.base.seeds import derive_policy_seeds, format_seeds
from autobid_env.base.settings import check_count
from autobid_env.utils.types import Array


class PolicyBinding:
    """A policy, and the seats that it holds across a batch of environments."""

    def __init__(self, policy: Policy, num_envs: int, seats_per_env: int, problem: Problem) -> None:
        """`problem` supplies the observation set and action scale unless `policy` declares them."""
        self.policy = policy
        self.observation = problem.observation_for(policy)
        self.scale = policy.action_scale or problem.action_scale
        problem.check_policy(policy)
        policy.meet(problem)
        self.seat_indices = np.full((num_envs, seats_per_env), NO_SEAT)
        """Flat seat indices. The policy's row numbers index this array when it is flattened."""
        self.runs_in_kernel = False
        try:
            policy.start(self.seat_indices.size)
        except POLICY_EXCEPTIONS as error:
            cause = describe_error(error)
            raise PolicyError(f"policy {policy.name!r} failed to start: {cause}") from error


class Runner:
    """Each of `players` has up to `seats_per_player` seats per episode, and rivals take the rest.

    With no `players`, the caller is the only player, and passes its actions to `step`.
    """

    def __init__(
        self,
        problem: Problem,
        num_envs: int,
        players: Sequence[Any] = (),
        seats_per_player: int = 1,
        thread_count: int = 1,
    ) -> None:
        problem.check_memory(num_envs)
        self.config = problem
        thread_count = min(num_envs, check_count("threads", thread_count))
        self.simulator = problem.build(num_envs, thread_count)
        self.seeds = np.zeros(num_envs, np.uint64)
        self.seat_indices = np.zeros(num_envs * max(len(players), 1) * seats_per_player, np.int64)
        """The players' flat seat indices: shape (num_envs, players, seats_per_player), raveled."""
        self._players = [
            PolicyBinding(make_policy(spec), num_envs, seats_per_player, problem)
            for spec in players
        ]
        rivals = make_opponents(problem)
        unique_rivals = list({id(rival): rival for rival in rivals}.values())
        rival_indices = np.resize([unique_rivals.index(rival) for rival in rivals], problem.seats)
        rival_seats = [np.flatnonzero(rival_indices == i) for i in range(len(unique_rivals))]
        self._rivals = [
            (PolicyBinding(rival, num_envs, len(seats), problem.for_rivals()), seats)
            for rival, seats in zip(unique_rivals, rival_seats, strict=True)
            if seats.size
        ]
        self._python_bindings: list[PolicyBinding] = []

    def reset(self, env_indices: Array, seeds: Array, seats: Array) -> None:
        """Start episodes. `seats` has shape (envs, players, seats_per_player), or holds NO_SEAT."""
        seat_offsets = env_indices[:, None] * self.config.seats
        # NO_SEAT is -1, so it sets the extra last column.
        player_mask = np.zeros((len(env_indices), self.config.seats + 1), bool)
        player_mask[np.arange(len(env_indices))[:, None, None], seats] = True
        self.seeds[env_indices] = seeds
        self.simulator.reset(env_indices, seeds, player_mask[:, :-1])

        seat_indices = np.where(seats == NO_SEAT, NO_SEAT, seat_offsets[:, None] + seats)
        self.seat_indices.reshape(-1, *seats.shape[1:])[env_indices] = seat_indices
        for player_index, binding in enumerate(self._players):
            self._reset_policy(binding, env_indices, seat_indices[:, player_index])
        for binding, rival_seats in self._rivals:
            indices = np.where(player_mask[:, rival_seats], NO_SEAT, seat_offsets + rival_seats)
            self._reset_policy(binding, env_indices, indices)
        bindings = self._players + [binding for binding, _ in self._rivals]
        self._python_bindings = [
            binding
            for binding in bindings
            if not binding.runs_in_kernel and (binding.seat_indices != NO_SEAT).any()
        ]

    def step(self, actions: Any = None) -> None:
        """Run one step. If the caller is the player, `actions` has one row per `seat_indices`."""
        if not self._players:
            actions = self.config.check_actions(actions, len(self.seat_indices))
            self.simulator.submit(self.seat_indices, actions, self.config.action_scale)
        for binding in self._python_bindings:
            self._submit_policy_actions(binding)
        self.simulator.step()

    def observe(self) -> Array:
        """Return the observations of the player seats."""
        return self.simulator.observe(self.seat_indices, self.config.observation)

    def get_python_policy_names(self) -> list[str]:
        """Return the names of the seated policies that do not run inside the simulator's step."""
        return [binding.policy.name for binding in self._python_bindings]

    def _reset_policy(
        self, binding: PolicyBinding, env_indices: Array, seat_indices: Array
    ) -> None:
        binding.seat_indices[env_indices] = seat_indices
        is_seated, seats_per_env = seat_indices != NO_SEAT, seat_indices.shape[1]
        if not is_seated.any():
            return
        policy_rows = (env_indices[:, None] * seats_per_env + np.arange(seats_per_env))[is_seated]
        seat_indices = seat_indices[is_seated]
        episode_seeds = self._get_episode_seeds(seat_indices)
        seeds = derive_policy_seeds(episode_seeds, seat_indices % self.config.seats)
        try:
            binding.runs_in_kernel = self.simulator.adopt(binding.policy, seat_indices, seeds)
            if not binding.runs_in_kernel:
                binding.policy.reset(policy_rows, self.simulator.campaigns(seat_indices), seeds)
        except POLICY_EXCEPTIONS as error:
            raise make_policy_error(binding.policy, episode_seeds, error) from error

    def _submit_policy_actions(self, binding: PolicyBinding) -> None:
        simulator = self.simulator
        policy_rows = np.flatnonzero((binding.seat_indices != NO_SEAT) & ~simulator.done[:, None])
        if not policy_rows.size:
            return
        seat_indices = binding.seat_indices.take(policy_rows)
        observations = simulator.observe(seat_indices, binding.observation)
        try:
            actions = binding.policy.act(
                observations, policy_rows, simulator.feedback(seat_indices)
            )
            actions = self.config.check_actions(actions, len(seat_indices))
        except POLICY_EXCEPTIONS as error:
            if isinstance(error, NotFiniteError):
                seat_indices = seat_indices[[error.index]]
            seeds = self._get_episode_seeds(seat_indices)
            raise make_policy_error(binding.policy, seeds, error) from error
        simulator.submit(seat_indices, actions, binding.scale)

    def _get_episode_seeds(self, seat_indices: Array) -> Array:
        return self.seeds[seat_indices // self.config.seats]


def make_policy_error(policy: Policy, seeds: Array, error: BaseException) -> PolicyError:
    cause = str(error) if isinstance(error, NotFiniteError) else describe_error(error)
    return PolicyError(f"policy {policy.name!r} failed on {format_seeds(seeds)}: {cause}")


def make_opponents(problem: Problem) -> list[Policy]:
    """Return the rivals as policies. A repeated spec is one object, so one call serves it."""
    specs = problem.default_rivals() if problem.rivals is None else problem.rivals
    specs = specs if isinstance(specs, list | tuple) else [specs]
    if not specs and problem.rivals is not None:
        raise ValueError("rivals must name at least one policy")
    if problem.rivals is not None and len(specs) > problem.seats:
        raise ValueError(f"rivals lists {len(specs)} policies for {problem.seats} seats")
    keys = [spec if isinstance(spec, str) else id(spec) for spec in specs]
    unique_specs = dict(zip(keys, specs, strict=True))
    try:
        policies = {key: make_policy(spec) for key, spec in unique_specs.items()}
    except ValueError as error:
        raise ValueError(f"bad setting rivals: {error}") from error
    return [policies[key] for key in keys[: problem.seats]]
