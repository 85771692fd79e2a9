"""Run a policy so that a tick's decision can be repeated, and the policy saved and restored."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import cast

import numpy as np

from autobid_env.base.policy import Policy, StatelessPolicy
from autobid_env.base.problem import Problem
from autobid_env.base.runner import PolicyBinding
from autobid_env.base.types import Columns
from autobid_env.bidding.controller.serialization import SavedState, iterate_fields, read_array
from autobid_env.bidding.controller.state import CAMPAIGN
from autobid_env.bidding.impression_policy import ImpressionPolicyAdapter
from autobid_env.bidding.kernels import observe_seats, submit_actions
from autobid_env.bidding.resumable_policy import ResumablePolicy
from autobid_env.bidding.statistics import FEEDBACK
from autobid_env.utils.types import Array

CHUNK_SIZE = 2048
"""The campaigns per call of a resumable policy, which bounds the temporary arrays."""


class PolicyRunner(ABC):
    """`act` can be repeated within a tick, and `commit` accepts the latest call."""

    def __init__(self, policy: Policy, problem: Problem, settings: Array) -> None:
        self._template, self._problem, self._settings = policy, problem, settings
        self._rows = np.arange(len(settings))
        self._binding = self._bind_policy(len(settings))

    @abstractmethod
    def act(self, campaigns: Array) -> None:
        """Write the field `multiplier` of the `CAMPAIGN` records."""

    @abstractmethod
    def commit(self, campaigns: Array, multipliers: Array, factors: Array) -> None:
        """End the tick, with the result of `write_bounded_multipliers`."""

    @abstractmethod
    def update_settings(self, settings: Array) -> None:
        """Apply new budgets and CPA limits from the next `act` on."""

    @abstractmethod
    def get_state(self) -> SavedState:
        """Return the policy's memory as of the last `commit`."""

    @abstractmethod
    def restore(self, state: SavedState) -> None:
        """Load a state. Memory that another kind of policy saved keeps its initial value."""

    def _bind_policy(self, size: int) -> PolicyBinding:
        return PolicyBinding(self._template.clone(), size, 1, self._problem)

    def _get_campaign_columns(self, rows: Array) -> Columns:
        columns = {name: self._settings[name][rows] for name in ("budget", "cpa")}
        return columns | {"category": np.zeros(len(rows), np.int64)}

    def _reset_rows(self, rows: Array) -> None:
        seeds = self._settings["seed"][rows]
        self._binding.policy.reset(rows, self._get_campaign_columns(rows), seeds)

    def _act_on_rows(self, campaigns: Array, rows: Array) -> None:
        binding = self._binding
        observations = observe_seats(campaigns, rows, binding.observation)
        feedback = dict(zip(FEEDBACK, campaigns["feedback"][rows].T.copy(), strict=True))
        actions = binding.policy.act(observations, rows, feedback)
        submit_actions(
            campaigns, rows, self._problem.check_actions(actions, len(rows)), binding.scale
        )


class ResumingRunner(PolicyRunner):
    """Keeps the states from before the current tick. The policy holds those from after it."""

    def __init__(self, policy: ResumablePolicy, problem: Problem, settings: Array) -> None:
        super().__init__(policy, problem, settings)
        self._policy = cast(ResumablePolicy, self._binding.policy)
        self._digests = self._compute_digests()
        for rows in self._iterate_chunks():
            self._reset_rows(rows)
        self._states: Array = self._policy.get_states(self._rows)

    def act(self, campaigns: Array) -> None:
        for rows in self._iterate_chunks():
            self._policy.set_states(rows, self._states[rows[0] : rows[-1] + 1])
            self._act_on_rows(campaigns, rows)

    def commit(self, campaigns: Array, multipliers: Array, factors: Array) -> None:
        if (rows := np.flatnonzero((factors != 1) & (multipliers > 0))).size:
            self._policy.rescale_multipliers(rows, factors[rows])
        for chunk in self._iterate_chunks():
            if (rows := chunk[multipliers[chunk] == 0]).size:
                self._policy.hold_multipliers(rows, factors[rows], self._states[rows])
        self._copy_policy_states()

    def update_settings(self, settings: Array) -> None:
        self._settings = settings
        for rows in self._iterate_chunks():
            self._policy.set_states(rows, self._states[rows[0] : rows[-1] + 1])
            self._policy.update_campaigns(rows, self._get_campaign_columns(rows))
        self._copy_policy_states()

    def get_state(self) -> SavedState:
        return SavedState({"policy_digests": self._digests}, {"policy_states": self._states})

    def restore(self, state: SavedState) -> None:
        saved_digests, dtype = state.metadata.get("policy_digests", {}), self._states.dtype
        if saved_digests == self._digests:
            del self._states  # frees its memory before the saved states are read
            source = state.arrays["policy_states"]
            self._states = read_array("policy_states", source, dtype, self._rows.shape)
        elif saved_digests:
            source = state.arrays["policy_states"]
            for name, digest in self._digests.items():
                if saved_digests.get(name) == digest:
                    field = self._states[name]
                    field[:] = read_array(name, source[name], field.dtype, field.shape)

    def _compute_digests(self) -> dict[str, int]:
        """Hash the names, shapes and initial values in each field of the policy's state.

        Initial values include a heuristic's parameters, which a saved state must not replace.
        """
        rows, ones = np.zeros(1, np.int64), np.ones(1)
        self._policy.reset(rows, {"budget": ones, "cpa": ones}, np.zeros(1, np.uint64))
        state, digests = self._policy.get_states(rows), {}
        for name in state.dtype.names or ():
            values = [field.tolist() for field in iterate_fields(state[name])]
            digests[name] = zlib.crc32(repr((state[name].dtype.names, values)).encode())
        return digests

    def _iterate_chunks(self) -> Iterator[Array]:
        for start in range(0, len(self._rows), CHUNK_SIZE):
            yield self._rows[start : start + CHUNK_SIZE]

    def _copy_policy_states(self) -> None:
        raw_dtype = np.dtype((np.void, self._states.itemsize))  # faster than a copy by field
        for rows in self._iterate_chunks():
            self._states.view(raw_dtype)[rows] = self._policy.get_states(rows).view(raw_dtype)


class ReplayingRunner(PolicyRunner):
    """Rebuilds a policy's memory by repeating the inputs of all completed ticks."""

    def __init__(self, policy: Policy, problem: Problem, settings: Array) -> None:
        super().__init__(policy, problem, settings)
        self._reset_rows(self._rows)
        self._history: list[Array] = []
        self._needs_replay = False

    def act(self, campaigns: Array) -> None:
        if self._needs_replay:
            self._binding = self._bind_policy(len(self._rows))
            self._reset_rows(self._rows)
            for past_campaigns in self._history:
                self._act_on_rows(past_campaigns.copy(), self._rows)
        self._needs_replay = True
        self._act_on_rows(campaigns, self._rows)

    def commit(self, campaigns: Array, multipliers: Array, factors: Array) -> None:
        self._needs_replay = False
        if not isinstance(self._template, StatelessPolicy):
            self._history.append(campaigns.copy())

    def update_settings(self, settings: Array) -> None:
        self._settings, self._needs_replay = settings, True
        for past_campaigns in self._history:
            for name in ("budget", "cpa"):
                past_campaigns["stats"][name] = settings[name]

    def get_state(self) -> SavedState:
        return SavedState({}, {"history": np.stack(self._history)} if self._history else {})

    def restore(self, state: SavedState) -> None:
        if "history" in state.arrays:
            shape = -1, len(self._rows)
            self._history = list(read_array("history", state.arrays["history"], CAMPAIGN, shape))
            self._needs_replay = True


def make_policy_runner(policy: Policy, problem: Problem, settings: Array) -> PolicyRunner:
    if isinstance(policy, ImpressionPolicyAdapter):
        raise ValueError(f"{policy.name} bids on each impression, and has no multiplier")
    if isinstance(policy, ResumablePolicy):
        return ResumingRunner(policy, problem, settings)
    return ReplayingRunner(policy, problem, settings)
