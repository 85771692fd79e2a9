"""Run a batch of episodes, and record them as the columns of a trajectory file."""

from typing import Any

import numpy as np
import pyarrow as pa

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.rollout import run_episodes
from autobid_env.base.runner import Runner
from autobid_env.base.seats import NO_SEAT, SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.data.trajectories import Trajectories
from autobid_env.utils.types import Array

_COPIES_PER_STEP = 4
"""A recorded step exists as a step's arrays, stacked, filtered, and in an Arrow table."""
_SCALAR_BYTES_PER_STEP = 160
"""An allowance of 20 float64 columns besides the observation and the action."""


def record_episodes(config: Problem, policy: Policy, seeds: Array) -> Trajectories:
    """Return the trajectories of `policy` in the player's seat, one for each of `seeds`."""
    assignment = SeatAssignment([policy], config.get_player_seats(seeds)[:, None, None])
    metadata = {
        "features": [feature.name for feature in config.features()],
        "action_codec": config.action_codec and config.action_codec._asdict(),
    }
    return Trajectories(record_columns(config, assignment, seeds, int(seeds[0])), metadata)


def estimate_recording_bytes(config: Problem, player_count: int) -> int:
    """Estimate the peak memory of recording `player_count` seats for one episode."""
    step_bytes = 4 * len(config.features()) + 8 * config.action_size + _SCALAR_BYTES_PER_STEP
    return _COPIES_PER_STEP * step_bytes * player_count * config.steps


def record_columns(
    config: Problem, assignment: SeatAssignment, seeds: Array, first_seed: int
) -> dict[str, Any]:
    """Return a row for each episode, assigned seat and step, in that order.

    The episode of `seeds[i]` gets the number `seeds[0] - first_seed + i`.
    """
    is_assigned = assignment.seats != NO_SEAT
    env_indices, policy_indices, _ = np.nonzero(is_assigned)
    seat_indices = env_indices * config.seats + assignment.seats[is_assigned]
    order = np.argsort(seat_indices)
    env_indices, policy_indices = env_indices[order], policy_indices[order]
    seat_indices = seat_indices[order]
    step_inputs: list[Columns] = []
    step_outputs: list[Columns] = []

    def record_inputs(runner: Runner) -> None:
        simulator = runner.simulator
        observations = simulator.observe(seat_indices, config.observation)
        step_inputs.append({"observation": observations, "is_active": ~simulator.done[env_indices]})

    def record_outputs(runner: Runner) -> None:
        simulator = runner.simulator
        step_outputs.append(
            {
                "reward": simulator.rewards[seat_indices],
                "done": simulator.done[env_indices],
                **simulator.outcomes(seat_indices),
                **simulator.campaigns(seat_indices),
            }
        )

    run_episodes(config, assignment, seeds, record_outputs, record_inputs)
    stacked = {
        name: np.stack([step[name] for step in steps], axis=1)
        for steps in (step_inputs, step_outputs)
        for name in steps[0]
    }
    trajectory_indices, step_indices = np.nonzero(stacked.pop("is_active"))
    policy_names = pa.array([policy.name for policy in assignment.policies])
    return {
        "episode": (int(seeds[0]) - first_seed) + env_indices[trajectory_indices],
        "seat": seat_indices[trajectory_indices] % config.seats,
        "step": step_indices,
        "policy": policy_names.take(policy_indices[trajectory_indices]),
        **{name: values[trajectory_indices, step_indices] for name, values in stacked.items()},
    }
