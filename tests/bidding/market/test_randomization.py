"""Settings that are sampled per episode, or set per environment at a reset."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import autobid_env
from autobid_env.base.registry import make_config
from autobid_env.bidding.market.randomization import (
    CATEGORIES,
    EPISODE_SETTINGS,
    INTEGER_SETTINGS,
    sample_settings,
)
from autobid_env.data import collect, read_trajectories
from tests.helpers.episodes import run_episode

MARKET = "AutoBid-v0"
SIZES = {"seats": 6, "ticks": 6}
DISTRIBUTIONS = {name: list(values) for name, values in CATEGORIES.items()} | {
    name: {"low": low, "high": high}
    for name, low, high in [
        ("value_sigma", 0.5, 1.5),
        ("value_correlation", 0, 0.8),
        ("prediction_noise_std", 0, 0.5),
        ("outside_bids", 0, 6),
        ("outside_sigma", 0.5, 1.5),
        ("budget_ratio", 0.1, 10),
        ("budget_scale", 0.5, 2),
        ("cpa_scale", 0.5, 2),
        ("impressions", 1000, 3000),
        ("density", 1, 10),
        ("outside_mean_bid", 0.02, 0.1),
        ("prediction_bias_std", 0, 0.5),
        ("shock_rate", 0, 3),
        ("shock_std", 0.1, 0.5),
        ("rival_participation", 0.2, 1),
        ("rival_bid_scale", 0.5, 2),
    ]
}


def run_batch(envs, seed, options=None):
    """Return observations of shape (envs, steps + 1, features), and every info."""
    observations, info = envs.reset(seed=seed, options=options)
    history, infos = [observations], [info]
    for _ in range(SIZES["ticks"]):
        observations, *_, info = envs.step(np.zeros((envs.num_envs, 1), np.float32))
        history.append(observations)
        infos.append(info)
    return np.stack(history, axis=1), infos


def decode_settings(info, index):
    """Return fixed settings that are equivalent to the sampled ones of environment `index`."""
    settings = {name: info[f"sampled_{name}"][index] for name in DISTRIBUTIONS}
    settings |= {name: values[int(settings[name])] for name, values in CATEGORIES.items()}
    settings |= {name: int(settings[name]) for name in INTEGER_SETTINGS}
    if settings["value_distribution"] == "normal":
        del settings["value_sigma"]
    if not settings["outside_bids"]:
        del settings["outside_sigma"], settings["outside_mean_bid"]
    return settings


@pytest.mark.parametrize("env_id", [MARKET, "AutoBid-TwoStage-v0"])
def test_each_episode_equals_market_with_its_sampled_settings(env_id):
    assert DISTRIBUTIONS.keys() == set(EPISODE_SETTINGS)
    envs = gym.make_vec(env_id, 6, randomize=DISTRIBUTIONS, **SIZES)
    run_batch(envs, seed=100)  # a later episode must not depend on this one
    observations, infos = run_batch(envs, seed=0)
    for index in range(6):
        env = gym.make(env_id, **decode_settings(infos[-1], index), **SIZES)
        expected_observations, _, expected_info = run_episode(env, index)
        np.testing.assert_array_equal(observations[index], expected_observations)
        assert infos[-1]["expected_score"][index] == expected_info["expected_score"]
    for info in infos[:-1]:
        assert not any(info[f"sampled_{name}"].any() for name in DISTRIBUTIONS)


def test_draws_are_independent_and_have_documented_distributions():
    distributions = make_config(MARKET, randomize=DISTRIBUTIONS).randomize
    draws = sample_settings(distributions, np.arange(2000, dtype=np.uint64))
    assert stats.kstest(draws["budget_ratio"], stats.loguniform(0.1, 10).cdf).pvalue > 1e-3
    assert stats.kstest(draws["shock_rate"], stats.uniform(0, 3).cdf).pvalue > 1e-3
    assert stats.spearmanr(draws["budget_ratio"], draws["shock_rate"]).pvalue > 1e-3
    for name, value_count in ("pricing", 3), ("outside_bids", 7):
        counts = np.unique_counts(draws[name]).counts
        assert len(counts) == value_count
        assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("randomize", [None, {"pricing": ["gsp"]}])
def test_reset_options_set_each_environment_for_one_episode(randomize):
    sizes = SIZES | {"impressions": 2000}
    envs = gym.make_vec(MARKET, 2, randomize=randomize, **sizes)
    options = {"budget_ratio": np.array([0.2, 3]), "pricing": "first-price"}
    observations, _ = run_batch(envs, 0, options)
    later_observations, _ = run_batch(envs, 0)
    for index, ratio in enumerate(options["budget_ratio"]):
        env = gym.make(MARKET, budget_ratio=ratio, pricing="first-price", **sizes)
        np.testing.assert_array_equal(observations[index], run_episode(env, index)[0])
        default_observations = run_episode(gym.make(MARKET, **sizes), index)[0]
        np.testing.assert_array_equal(later_observations[index], default_observations)


def test_evaluation_and_oracle_use_sampled_settings():
    sizes = SIZES | {"impressions": 2000, "episodes": 6}
    row = autobid_env.evaluate("pacer", randomize={"budget_ratio": [0.3]}, **sizes)[0]
    expected = autobid_env.evaluate("pacer", budget_ratio=0.3, **sizes)[0]
    assert row.of_oracle == expected.of_oracle
    assert (row.totals["sampled_budget_ratio"] == 0.3).all()


def test_trajectory_file_stores_distributions(tmp_path):
    collect("pacer", tmp_path / "data.parquet", episodes=2, randomize=DISTRIBUTIONS, **SIZES)
    settings = read_trajectories(tmp_path / "data.parquet").metadata["config"]
    assert make_config(MARKET, **settings) == make_config(MARKET, randomize=DISTRIBUTIONS, **SIZES)


@pytest.mark.parametrize(
    ("randomize", "message"),
    [
        ({"seats": [2, 3]}, "unknown episode setting 'seats'"),
        ({"budget_ratio": {"low": 2, "high": 1}}, "randomize"),
        ({"budget_ratio": {"low": 0, "high": 1}}, "budget_ratio=0"),
        ({"budget_ratio": []}, "budget_ratio needs a non-empty list"),
        ({"pricing": "gsp"}, "pricing needs a non-empty list"),
        ({"density": 2}, "density needs a non-empty list"),
        ("{density: [1, 2]}", "a JSON object"),
        ({"budget_ratio": [float("nan")]}, "budget_ratio=nan"),
        ({"outside_bids": {"low": 0.5, "high": 2}}, "outside_bids=0.5"),
        ({"pricing": {"low": 0, "high": 1}}, "needs a list"),
        ({"pricing": ["gsp", "dutch"]}, "pricing='dutch'"),
        ({"density": [1, 1000]}, "at most 0.07"),
        ({"value_sigma": [0.5]}, "needs value_distribution"),
    ],
)
def test_invalid_distributions_are_rejected(randomize, message):
    with pytest.raises(ValueError, match=message):
        make_config(MARKET, randomize=randomize)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        (MARKET, {"pricing": "vcg"}, "conflicts with its entry in randomize"),
        ("AutoBid-MultiConstraint-v0", {}, "is not supported"),
        ("AutoBid-TwoStage-Frozen-v0", {}, "is not supported"),
    ],
)
def test_unsupported_combinations_are_rejected(env_id, settings, message):
    with pytest.raises(ValueError, match=message):
        make_config(env_id, randomize={"pricing": ["gsp"]}, **settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget_ratio": [1, 2, 3]}, "a list of 2"),
        ({"budget_ratio": -1}, "budget_ratio=-1"),
        ({"value_correlation": 0.5}, "needs an entry in randomize"),
        ({"outside_bids": 3}, "at most 2"),
        ({"density": 1000}, "at most 0.07"),
        ({"shock_std": 0.5}, "needs shock_rate"),
    ],
)
def test_invalid_reset_options_are_rejected(options, message):
    envs = gym.make_vec(MARKET, 2, randomize={"outside_bids": [0, 2]}, **SIZES)
    with pytest.raises(ValueError, match=message):
        envs.reset(options=options)
