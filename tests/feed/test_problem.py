"""Input validation, and the feed behind the shared interfaces."""

import gymnasium as gym
import pytest

import autobid_env
from autobid_env import data

from .reference import (
    ENV_ID,
)


@pytest.mark.parametrize("action", [-1, 32, 1.5])
def test_out_of_range_pattern_is_rejected(action):
    env = gym.make(ENV_ID)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=f"from 0 to 31, not {action}"):
        env.step(action)


@pytest.mark.parametrize(("policy", "env"), [("pacer", ENV_ID), ("fixed-slots", "AutoBid-v0")])
def test_policy_of_another_problem_is_rejected(policy, env):
    with pytest.raises(ValueError, match="feed"):
        autobid_env.evaluate(policy, env, 1)


def test_sb3_model_trains_and_evaluates():
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", autobid_env.sb3_vec_env(ENV_ID, 16, seed=0), n_steps=8, seed=0)
    (row,) = autobid_env.evaluate(model.learn(128), ENV_ID, 50, oracle=False)
    assert row.means["expected_reward"] > 0


def test_export_has_discrete_actions(tmp_path):
    data.collect("random-slots", tmp_path / "visits.parquet", ENV_ID, 50)
    actions = data.to_d3rlpy(tmp_path / "visits.parquet")["actions"]
    assert actions.dtype.kind == "i"
    assert 0 <= actions.min() < actions.max() < 32
