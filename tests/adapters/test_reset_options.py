"""Every adapter applies the per-episode reset options, or rejects them."""

import gymnasium as gym
import numpy as np
import pytest

import autobid_env

MARKET, SIZES = "AutoBid-v0", {"seats": 3, "impressions": 2000, "ticks": 4}
OPTIONS = {"budget_ratio": 0.25, "goal": "lowest-cost"}


def get_initial_observations(**settings):
    return gym.make_vec(MARKET, 1, controlled="all", **SIZES, **settings).reset(seed=0)[0]


@pytest.mark.parametrize("is_rllib", [False, True])
def test_parallel_env_applies_options_to_one_episode(is_rllib):
    pytest.importorskip("pettingzoo")
    env = autobid_env.parallel_env(**SIZES)
    if is_rllib:
        env = pytest.importorskip("ray.rllib.env.wrappers.pettingzoo_env").ParallelPettingZooEnv(
            env
        )
    for options in (OPTIONS, {}):
        observations = list(env.reset(seed=0, options=options)[0].values())
        np.testing.assert_array_equal(observations, get_initial_observations(**options))


@pytest.mark.parametrize(
    ("env_id", "name"), [(MARKET, "budget_rate"), ("AutoBid-MultiConstraint-v0", "budget_ratio")]
)
def test_parallel_env_rejects_unknown_options(env_id, name):
    pytest.importorskip("pettingzoo")
    with pytest.raises(ValueError, match=f"unknown reset option '{name}'"):
        autobid_env.parallel_env(env_id, **SIZES).reset(options={name: 2})


def test_sb3_applies_each_row_option_to_its_market():
    pytest.importorskip("stable_baselines3")
    envs = autobid_env.sb3_vec_env(MARKET, 2, controlled="all", seed=0, **SIZES)
    envs.set_options([OPTIONS] * 3 + [{}] * 3)
    observations = envs.reset()
    np.testing.assert_array_equal(observations[:3], get_initial_observations(**OPTIONS))
    envs.seed(0)
    np.testing.assert_array_equal(observations[3:], envs.reset()[3:])
    envs.set_options([{"budget_ratio": row + 1} for row in range(6)])
    with pytest.raises(ValueError, match="budget_ratio must be equal in all rows of a market"):
        envs.reset()
