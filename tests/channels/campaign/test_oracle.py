"""The oracle of AutoBid-Channels-v0, against a general solver and against the policies."""

import numpy as np
import pytest
from scipy import optimize, sparse

from autobid_env.base.registry import make_config
from autobid_env.channels.campaign.policies import POLICIES
from tests.channels.campaign.helpers import ENV_ID, SINGLE_CHANNEL, SMALL, get_impressions
from tests.helpers.episodes import run_market


def solve_linear_program(problem, seed):
    """Optimize over every GSP impression, and over every first-price bid of every tick."""
    variables = []
    for day in range(problem.days):
        for index, (rates, prices, ticks) in enumerate(get_impressions(problem, seed, day)):
            for rate, price, tick in zip(rates, prices, ticks, strict=True):
                if problem.channels[index].pricing == "gsp":
                    variables.append((rate, price, day, index, None))
                else:
                    wins = np.count_nonzero(prices[ticks == tick] <= price)
                    variables.append((rate * wins, price * wins, day, index, tick))
    conversions, costs, days, channels, ticks = np.array(variables, float).T
    constraints = [((costs - problem.cpa * conversions) * (problem.goal == "cost-cap"), 0)]
    constraints += [(1.0 * (ticks == tick), 1) for tick in range(problem.steps)]  # one bid per tick
    for day in range(problem.days):
        constraints.append((costs * (days == day), problem.budget))
        for index, budget in enumerate(problem.channel_budgets or []):
            constraints.append((costs * (days == day) * (channels == index), budget))
    matrix, upper_bounds = zip(*constraints, strict=True)
    matrix = sparse.csr_array(np.array(matrix))
    return -optimize.linprog(-conversions, matrix, upper_bounds, bounds=(0, 1)).fun


@pytest.mark.parametrize(
    "settings",
    [
        {"goal": "lowest-cost", "budget": 60},
        {"goal": "lowest-cost", "budget": 90, "channel_budgets": [40, 20, 40, 3]},
        {"budget": 1000},
        {"budget": 75, "cpa": 42, "channel_budgets": [15, 80, 80, 80]},
    ],
)
def test_oracle_matches_linear_program(settings):
    problem = make_config(ENV_ID, impressions=1000, ticks=4, days=2, gamma=1e6, **settings)
    scores = problem.oracle(np.arange(3, dtype=np.uint64), np.zeros(3, int))
    expected = [solve_linear_program(problem, seed) for seed in range(3)]
    assert scores == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("gamma", [0.5, 1, 9])
def test_oracle_exceeds_cpa_limit_where_the_penalty_allows(gamma):
    market = {"channels": [SINGLE_CHANNEL], "impressions": 3000, "days": 1}
    problem = make_config(ENV_ID, **market, gamma=gamma, cpa=20)
    ((rates, prices, _),) = get_impressions(problem, 0)
    costs, conversions = np.sort(prices).cumsum(), rates.cumsum()
    expected = (conversions * np.minimum(1, 20 * conversions / costs) ** gamma).max()
    assert problem.oracle(np.uint64([0]), np.zeros(1, int)) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("goal", ["cost-cap", "lowest-cost", "target-cost"])
@pytest.mark.parametrize("seats", [1, 2])
def test_no_policy_exceeds_the_oracle(goal, seats):
    problem = make_config(ENV_ID, **SMALL, goal=goal, seats=seats)
    oracle_scores = problem.oracle(np.arange(4, dtype=np.uint64), np.zeros(4, int))
    for name in POLICIES if seats == 1 else ["base-offset"]:
        totals = run_market([name], range(4), ENV_ID, **SMALL, goal=goal, seats=seats)
        assert (totals["expected_score"][:, 0] <= oracle_scores).all()
        assert totals["expected_score"][:, 0].sum() > 0.15 * oracle_scores.sum()


@pytest.mark.parametrize("seats", [1, 3])
def test_exploration_noise_does_not_change_the_oracle(seats):
    def compute_scores(noise):
        problem = make_config(ENV_ID, **SMALL, seats=seats, noise=noise)
        return problem.oracle(np.arange(2, dtype=np.uint64), np.zeros(2, int))

    assert np.array_equal(compute_scores(1), compute_scores(0))
