"""Saving and restoring the state of a bidder."""

import numpy as np
import pytest

from autobid_env import make_policy
from autobid_env.base.registry import make_config
from autobid_env.base.runner import Runner
from tests.helpers.episodes import SMALL


@pytest.mark.parametrize("name", ["planner", "pid", "random", "online-lp:correct_bias=true"])
def test_restored_policy_continues_with_identical_actions(name):
    problem, rows = make_config("AutoBid-Dense-v0", ticks=12, **SMALL), np.arange(3)
    runner, policy = Runner(problem, 3), make_policy(name)
    runner.reset(rows, rows.astype(np.uint64), rows[:, None, None])
    simulator, seat_indices = runner.simulator, runner.seat_indices
    policy.start(3)
    policy.reset(rows, simulator.campaigns(seat_indices), rows)
    for _ in range(problem.ticks):
        restored = make_policy(name)
        restored.start(8)
        restored.set_states(7 - rows, np.frombuffer(policy.get_states(rows), policy.state_dtype))
        observations, feedback = runner.observe(), simulator.feedback(seat_indices)
        actions = policy.act(observations, rows, feedback)
        assert (restored.act(observations, 7 - rows, feedback) == actions).all()
        simulator.submit(seat_indices, actions.reshape(3, 1), policy.action_scale)
        simulator.step()
    assert simulator.totals(seat_indices)["cost"].any()


def test_set_states_rejects_other_policy_states():
    pacer, corrected = make_policy("pacer"), make_policy("pacer:correct_bias=true")
    pacer.start(2)
    corrected.start(2)
    with pytest.raises(ValueError, match="expected 2 states of dtype"):
        corrected.set_states(np.arange(2), pacer.get_states(np.arange(2)))
