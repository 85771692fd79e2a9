"""The oracle of AutoBid-Platforms-v0, against theory and a general solver."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env.base.registry import make_config
from tests.channels.platforms.helpers import (
    ENV_ID,
    FIXED_MARKET,
    run_constant_action,
    solve_linear_program,
)


@pytest.mark.parametrize("x", [3, 50])
def test_roi_targets_score_1_where_budgets_and_oracle_score_1_plus_x(x):
    platforms = [
        {"name": "free", "offers": [[1, 0]]},
        {"name": "expensive", "offers": [[x, 1 + x], [2 * x, 2 + 2 * x]]},
    ]
    settings = {"platforms": platforms, "worth": 1, "budget": 4 + 4 * x, "days": 1, "gamma": 1e4}
    roi_env = gym.make(ENV_ID, action="roi", **settings, **FIXED_MARKET)
    budget_env = gym.make(ENV_ID, action="budgets", **settings, **FIXED_MARKET)
    infos = [run_constant_action(roi_env, 0, action) for action in np.linspace(-1, 1, 401)]
    assert max(info["expected_score"] for info in infos) == pytest.approx(1)
    assert run_constant_action(budget_env, -1, -0.5)["expected_score"] == pytest.approx(1 + x)
    assert budget_env.unwrapped.config.oracle(np.uint64([0]), [0]) == pytest.approx([1 + x])


@pytest.mark.parametrize("budget", [1000, 9000])
def test_oracle_matches_linear_program(budget):
    problem = make_config(ENV_ID, days=5, budget=budget, gamma=1e6)
    simulator = problem.build(1, 1)
    simulator.reset(np.arange(1), np.uint64([4]), np.ones((1, 1), bool))
    offers = simulator.get_segments(0)[::-1].T
    expected = solve_linear_program(offers, 5 * budget, 45)
    assert problem.oracle(np.uint64([4]), [0]) == pytest.approx([expected])
    info = run_constant_action(gym.make(ENV_ID, days=5, budget=1e9), 1, 1, 1, 1, seed=4)
    assert offers.sum(axis=0) == pytest.approx([info["expected_conversions"], info["cost"]])
