"""Every environment's oracle is at least as good as constant policies, at any legal settings."""

import os

import numpy as np
import pytest

import autobid_env
from autobid_env.base.registry import make_config
from autobid_env.bidding.oracle import run_in_seats
from tests.helpers.logs import write_csv

MULTI_CONSTRAINT = "AutoBid-MultiConstraint-v0"
DRAW_COUNT = int(os.environ.get("AUTOBID_ORACLE_DRAWS", "3"))
MIN_WINS, MAX_ORACLE_SHARE = 200, 1.05
RATIOS = 0.003, 0.03, 0.1, 0.3, 0.6, 1, 1.5, 3, 10, 100

GOALS = ["cost-cap", "lowest-cost", "target-cost"]
CAMPAIGN = {"gamma": [0, 1, 2, 5, 20], "noise": [0.2, 1], "budget_ratio": [0.2, 3, 1000]}
MARKET = CAMPAIGN | {
    "seats": [1, 2, 3, 8],
    "slots": [1, 2, 5],
    "pricing": ["first-price", "vcg"],
    "cpa": [1, 30, 1e4],
    "reserve": [0, 0.02],
    "bias": [0.3, 3],
    "density": [0.3, 10],
    "budget_scale": [0.3, 10],
    "cpa_scale": [0.3, 5],
}
MARKET_SIZE = {"impressions": 6000, "seats": 12, "ticks": 12}
TWO_STAGE = MARKET | {"goal": GOALS, "shortlist": [1, 2, 30], "rough_error": [0, 2]}
# For each id: the base settings, and the values from which each other setting is drawn.
SETTING_SPACES = {
    "AutoBid-v0": (MARKET_SIZE, MARKET | {"goal": GOALS}),
    "AutoBid-Dense-v0": (MARKET_SIZE, MARKET | {"goal": GOALS}),
    "AutoBid-Randomized-v0": (MARKET_SIZE, {"seats": [1, 3], "slots": [1, 5], "gamma": [0, 5]}),
    MULTI_CONSTRAINT: (
        MARKET_SIZE | {"limits": "cpa,cpc,cpm,ctr"},
        MARKET | {"cpc": [1, 1e4, 1e18], "cpm": [20, 1e18], "ctr": [1e-6, 0.01], "cvr": [0.01, 1]},
    ),
    "AutoBid-TwoStage-v0": (MARKET_SIZE, TWO_STAGE),
    "AutoBid-TwoStage-Frozen-v0": (MARKET_SIZE, TWO_STAGE),
    "AutoBid-Replay-v0": (
        {"episode_size": 2000, "ticks": 12, "budget": 300, "cpa": 50},
        CAMPAIGN | {"goal": GOALS, "pricing": ["first-price"], "cpa": [5, 1e4]},
    ),
    "AutoBid-Channels-v0": (
        {"impressions": 4000, "ticks": 4, "days": 2, "budget": 300},
        CAMPAIGN
        | {"goal": GOALS, "cpa": [10, 1e4], "bias_strength": [0, 3], "density": [10]}
        | {"seats": [2, 3, 6], "rivals": ["constant", "random"], "affinity": [0.01, 1]}
        | {"channel_budgets": [[20, 300, 0, 100]], "warmup_days": [1], "variation": [1]},
    ),
    "AutoBid-Platforms-v0": (
        {"days": 10},
        {
            "budget": [300, 1e5],
            "roi": [0.3, 2],
            "gamma": [0, 1, 20],
            "action": ["roi", "both"],
            "variation": [0, 1],
            "volatility": [0, 1],
        },
    ),
    "AutoBid-Feed-v0": (
        {"slots": 3, "screens": 2},
        {"slots": [2, 4], "target_share": [0.1, 0.5], "ad_weight": [0.1, 10], "contrast": [0, 2]},
    ),
}


def sample_settings(env_id, seed):
    rng, (base, choices) = np.random.default_rng(seed), SETTING_SPACES[env_id]
    sampled = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    return base | {name: value for name, value in sampled.items() if rng.random() < 0.4}


def make_constant_policies(env_id, settings):
    if env_id == "AutoBid-Feed-v0":
        return ["fixed-slots"]
    if env_id not in ("AutoBid-Channels-v0", "AutoBid-Platforms-v0"):
        return [f"constant:ratio={ratio}" for ratio in RATIOS]
    action_size = make_config(env_id, **settings).action_size
    return {
        f"action {action}": autobid_env.FunctionPolicy(
            lambda observations, action=action: np.full((len(observations), action_size), action)
        )
        for action in (-1, -0.5, 0, 0.5, 1)
    }


def compute_oracle_shares(env_id, settings):
    """Return each constant policy's share of the oracle, if it has MIN_WINS wins per episode."""
    episode_count = 3000 if env_id == "AutoBid-Feed-v0" else 4
    policies = make_constant_policies(env_id, settings)
    return {
        row.policy: row.of_oracle
        for row in autobid_env.evaluate(policies, env_id, episode_count, **settings)
        if row.means.get("wins", MIN_WINS) >= MIN_WINS and not row.missed_target
    }


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    rng = np.random.default_rng(0)
    values = rng.lognormal(-5, 0.7, 8000)
    prices = 40 * values * rng.lognormal(0, 0.8, len(values))
    return write_csv(tmp_path_factory.mktemp("log") / "log.csv", value=values, price=prices)


@pytest.mark.parametrize("env_id", SETTING_SPACES)
def test_no_constant_policy_exceeds_the_oracle_at_random_settings(env_id, log_path):
    violations, checked_count = [], 0
    for seed in range(DRAW_COUNT):
        settings = sample_settings(env_id, seed)
        if env_id == "AutoBid-Replay-v0":
            settings["log"] = log_path
        shares = compute_oracle_shares(env_id, settings)
        checked_count += bool(shares)
        if excess := {name: share for name, share in shares.items() if share > MAX_ORACLE_SHARE}:
            violations.append(f"{settings}: {excess}")
    assert not violations, "\n".join(violations)
    assert checked_count >= DRAW_COUNT / 3


@pytest.mark.parametrize(
    "settings", [{"seats": 2, "pricing": "first-price"}, {"cpc": 1e18}, {"cpa": 1e12}]
)
def test_multi_constraint_oracle_holds_at_degenerate_settings(settings):
    shares = compute_oracle_shares(MULTI_CONSTRAINT, MARKET_SIZE | settings)
    assert max(shares.values()) <= MAX_ORACLE_SHARE


def test_channels_oracle_holds_when_rivals_react_to_a_large_budget():
    env_id, settings = "AutoBid-Channels-v0", {"seats": 6, "budget_ratio": 1000}
    settings |= SETTING_SPACES[env_id][0] | {"bias_strength": 3, "variation": 1}
    assert max(compute_oracle_shares(env_id, settings).values()) <= MAX_ORACLE_SHARE


@pytest.mark.parametrize(
    ("settings", "ratio"),
    [
        ({"bias": 0.3, "density": 10, "goal": "target-cost"}, 10),
        ({"impressions": 3000, "slots": 1, "budget_scale": 10, "shortlist": 30}, 150),
    ],
)
def test_search_passes_local_maxima_of_few_wins(settings, ratio):
    config = make_config("AutoBid-TwoStage-v0", **MARKET_SIZE | {"cpa": 1} | settings)
    indices = np.arange(64)
    seeds, seats = (100 + indices).astype(np.uint64), indices % config.seats
    policy = autobid_env.make_policy(f"constant:ratio={ratio}")
    totals = run_in_seats(config, policy, seeds, seats, None, indices)
    shares = totals["expected_score"] / config.oracle(seeds, seats)
    assert shares[totals["wins"] >= MIN_WINS].max() <= MAX_ORACLE_SHARE


def compute_oracle_scores(env_id, **settings):
    config = make_config(env_id, **MARKET_SIZE | settings)
    return config.oracle(np.arange(4, dtype=np.uint64), np.arange(4))


def test_nonbinding_limit_does_not_change_the_oracle():
    expected = compute_oracle_scores(MULTI_CONSTRAINT, limits="cpa,ctr")
    scores = compute_oracle_scores(MULTI_CONSTRAINT, limits="cpa,ctr,cpc", cpc=1e18)
    assert scores.sum() == pytest.approx(expected.sum(), rel=0.02)


def test_search_reaches_market_prices_from_the_largest_cpa_limit():
    expected = compute_oracle_scores("AutoBid-v0", goal="lowest-cost")
    scores = compute_oracle_scores("AutoBid-v0", goal="lowest-cost", cpa=1e18)
    assert scores.sum() == pytest.approx(expected.sum(), rel=0.02)


@pytest.mark.parametrize("env_id", ["AutoBid-v0", MULTI_CONSTRAINT, "AutoBid-TwoStage-Frozen-v0"])
def test_exploration_noise_does_not_change_the_oracle(env_id):
    assert np.array_equal(compute_oracle_scores(env_id, noise=1), compute_oracle_scores(env_id))
