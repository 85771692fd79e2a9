"""What platforms buy under budgets and ROI targets."""

import itertools

import gymnasium as gym
import pytest
from scipy import optimize, stats

from tests.channels.platforms.helpers import (
    ENV_ID,
    FIXED_MARKET,
    run_constant_action,
    solve_linear_program,
)

OFFERS = [[4, 300], [1, 0], [3, 30], [2, 100]]


def test_platform_maximizes_conversions_within_budget_and_roi_target():
    platforms = [{"name": "a", "offers": OFFERS}, {"name": "b", "offers": OFFERS[:1]}]
    env = gym.make(ENV_ID, platforms=platforms, action="both", days=1, budget=1000, **FIXED_MARKET)
    for budget, target in itertools.product([-1, -0.97, -0.8, -0.4, 1], [-1, 0, 0.3, 1]):
        info = run_constant_action(env, budget, -1, target, 0)
        expected = solve_linear_program(OFFERS, 1000 * (1 + budget) / 2, 45 / 4**target)
        assert info["expected_conversions/a"] == pytest.approx(expected)
        assert info["cost/b"] == info["expected_conversions/b"] == 0


def test_supply_curve_matches_lognormal_prices():
    info = run_constant_action(gym.make(ENV_ID, days=400, **FIXED_MARKET), 0, 0, 0, 0)
    prices = stats.lognorm(0.7, scale=90)
    bid = optimize.brentq(lambda bid: 80 * prices.expect(ub=bid) - 750, 1, 500)
    assert info["cost/social"] == pytest.approx(750 * 400)
    daily_conversions = info["expected_conversions/social"] / 400
    assert daily_conversions == pytest.approx(80 * prices.cdf(bid), rel=0.01)
    assert info["marginal/social"] == pytest.approx(bid, rel=0.05)
    assert info["conversions"] == pytest.approx(info["expected_conversions"], rel=0.02)


@pytest.mark.parametrize(("action", "action_size"), [("budgets", 4), ("roi", 4), ("both", 8)])
def test_total_budget_is_never_exceeded(action, action_size):
    env = gym.make(ENV_ID, action=action, budget=500)
    info = run_constant_action(env, *[1] * 4 * (action != "roi"), *[-1] * 4 * (action != "budgets"))
    assert env.action_space.shape == (action_size,)
    assert info["cost"] == 15_000
    assert sum(info[f"cost/{name}"] for name in env.unwrapped.config.names) == pytest.approx(15_000)
