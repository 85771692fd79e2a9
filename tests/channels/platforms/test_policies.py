"""The rule-based policies of AutoBid-Platforms-v0, and PPO."""

import itertools

import pytest

import autobid_env
from autobid_env import evaluate
from tests.channels.platforms.helpers import (
    ENV_ID,
)


def test_sgd_ucb_stays_within_budget_and_its_regret_decreases():
    regrets = []
    for days in (30, 200, 2000):
        (row,) = evaluate("sgd-ucb", ENV_ID, 24, purpose="validation", days=days)
        regrets.append(row.means["expected_score"] * (1 / row.of_oracle - 1) / days)
        # A campaign that the environment cuts back has a cost of exactly its budget.
        assert (row.totals["cost"] < row.totals["budget"]).all()
    assert regrets[0] > 1.3 * regrets[1] > 1.3**2 * regrets[2] > 0


def test_adaptive_policies_outscore_even_split_and_random():
    policies = ["sgd-ucb", "test-then-commit", "even-split", "random"]
    table = evaluate(policies, ENV_ID, 96, purpose="validation", days=200)
    for better, worse in itertools.pairwise(policies):
        assert table.difference(better, worse).low > 0
    spends = [table["even-split"].means[f"cost/{name}"] for name in table.config.names]
    assert spends == pytest.approx([750 * 200] * 4, rel=0.02)


def test_ppo_outscores_even_split_and_random():
    sb3 = pytest.importorskip("stable_baselines3")
    env = autobid_env.sb3_vec_env(ENV_ID, 64)
    kwargs = {"n_steps": 30, "batch_size": 480, "n_epochs": 4, "learning_rate": 2e-3, "gamma": 0.8}
    model = sb3.PPO("MlpPolicy", env, **kwargs, policy_kwargs={"log_std_init": -2}, seed=0)
    table = evaluate([model.learn(60_000), "even-split", "random"], ENV_ID, 200, oracle=False)
    assert table.difference(0, "random").low > 0
    assert table.difference(0, "even-split").low > 0
