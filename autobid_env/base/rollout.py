"""The loop that runs policies through complete episodes."""

from collections.abc import Callable

import numpy as np

from autobid_env.base.problem import Problem
from autobid_env.base.runner import Runner
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.utils.types import Array

type StepCallback = Callable[[Runner], None]


def run_episodes(
    config: Problem,
    assignment: SeatAssignment,
    seeds: Array,
    after_step: StepCallback | None = None,
    before_step: StepCallback | None = None,
) -> Columns:
    """Run one episode per seed, and call `before_step` and `after_step` around every step.

    Return the totals, each with the shape of `assignment.seats`. They are undefined where that
    array holds `NO_SEAT`.
    """
    runner = Runner(config, len(seeds), assignment.policies, assignment.seats.shape[2])
    runner.reset(np.arange(len(seeds)), seeds, assignment.seats)
    while not runner.simulator.done.all():
        if before_step:
            before_step(runner)
        runner.step()
        if after_step:
            after_step(runner)
    totals = runner.simulator.totals(runner.seat_indices)
    return {name: total.reshape(assignment.seats.shape) for name, total in totals.items()}
