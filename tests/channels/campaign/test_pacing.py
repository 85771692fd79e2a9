"""Pacing policies bid the same inside the simulator as through `Policy.act`."""

import numpy as np
import pytest

from autobid_env import make_policy
from autobid_env.base.registry import make_config
from autobid_env.base.runner import Runner
from autobid_env.channels.campaign.pacing import PacingPolicy
from tests.channels.campaign.helpers import ENV_ID

SETTINGS = {"impressions": 4000, "ticks": 6, "days": 3, "budget": 300, "seats": 3}
SPECS = "unified", "per-channel:elasticity=2", "base-offset:shade=0.5", "lead-channel"


class PythonPacingPolicy(PacingPolicy):
    """The simulator adopts no subclass, so the runner calls `act`."""


def run_two_episodes(rivals, settings):
    """Return all seats' rewards. The caller takes a rival's seat in the second episode."""
    config = make_config(ENV_ID, **SETTINGS | settings, rivals=rivals)
    runner, env_indices, rewards = Runner(config, 2), np.arange(2), []
    for seat in (0, 1):
        runner.reset(env_indices, env_indices.astype(np.uint64), np.full((2, 1, 1), seat))
        for _ in range(config.steps):
            runner.step(np.zeros((2, config.action_size)))
            rewards.append(runner.simulator.rewards.copy())
    return np.array(rewards)


@pytest.mark.parametrize("settings", [{}, {"channel_budgets": [20, 300, 0, 100]}])
@pytest.mark.parametrize("spec", SPECS)
def test_adopted_rivals_match_rivals_that_act_in_python(spec, settings):
    specs = [spec, "base-offset"]
    python_rivals = [PythonPacingPolicy(make_policy(spec).config) for spec in specs]
    rewards = run_two_episodes(specs, settings)
    assert rewards.any(axis=0).all()
    assert np.array_equal(rewards, run_two_episodes(python_rivals, settings))
