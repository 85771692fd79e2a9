"""Agents with a multiplier for each limit."""

import json

import numpy as np
import pytest

import autobid_agents
import autobid_env
from autobid_agents import naming
from autobid_agents.checkpoints.manifest import read_manifest
from autobid_agents.dataset import get_log_action_size, total
from autobid_agents.diffbid import conditions
from autobid_env.base.registry import make_config
from autobid_env.data import collect, read_trajectories
from autobid_env.data.recording import record_episodes
from tests.helpers import toy
from tests.helpers.paths import FIXTURES

ENV_ID = "AutoBid-MultiConstraint-v0"
SMALL_MARKET = {"seats": 8, "ticks": 8, "impressions": 8000}


@pytest.fixture(scope="module")
def teacher_data(tmp_path_factory):
    """Return noisy data around the multipliers (CPA limit / 2, 0, 0.5)."""
    path = tmp_path_factory.mktemp("limits") / "days.parquet"
    teacher = autobid_env.FunctionPolicy(
        lambda observations: np.tile([-0.5, 0, 0.5], (len(observations), 1))
    )
    collect(teacher, path, ENV_ID, 24, noise=0.1, cpc=2, **SMALL_MARKET)
    return path


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("iql", {}),
        ("gave", {"value_guidance_weight": 0}),
        ("dt", {"action_window": 2, "steps": 300}),
        ("diffbid", {}),
    ],
)
def test_learns_all_three_multipliers(name, overrides, teacher_data, tmp_path):
    settings = toy.TINY_SETTINGS[name] | {"steps": 100, "learning_rate": 0.005} | overrides
    agent = autobid_agents.train(name, tmp_path / "run", teacher_data, episodes=0, **settings)
    collect(agent, tmp_path / "played.parquet", ENV_ID, 2, seed=1, cpc=2, **SMALL_MARKET)
    trajectories = read_trajectories(tmp_path / "played.parquet")
    actions = trajectories.actions()[trajectories["action"].any(axis=1)]
    assert np.median(actions, axis=0) == pytest.approx([-0.5, 0, 0.5], abs=0.15)


def test_return_penalizes_every_constraint(teacher_data):
    data = read_trajectories(teacher_data)
    returns = naming.find("gave")().for_data(data).columns(data)["day_return"][:, 0]
    assert returns * data["budget"] / data["cpa"] == pytest.approx(total(data, data["reward"]))
    is_last_step = data["done"]
    cost, clicks = (total(data, data[name])[is_last_step] for name in ("cost", "expected_clicks"))
    is_violated = cost > clicks * data["cpc"][is_last_step]
    assert is_violated.any()
    assert (conditions.compute_labels(data, 0.25)[is_last_step, 0][is_violated] == -1).all()


def test_default_data_varies_every_multiplier(tmp_path):
    env_settings = {**SMALL_MARKET, "impressions": 800, "limits": ["cpa", "cpc", "ctr"]}
    agent = autobid_agents.train(
        "iql", tmp_path, env=ENV_ID, env_settings=env_settings, episodes=2, steps=5
    )
    normalizer = agent.spec.normalizers["action"]
    assert (np.subtract(normalizer.high, normalizer.low) > 1).tolist() == [True] * 4
    assert read_manifest(tmp_path).validation["env"] == ENV_ID


def test_explored_episodes_have_the_action_layout_of_logged_data(teacher_data):
    problem, policy = make_config(ENV_ID, **SMALL_MARKET), autobid_env.make_policy("pacer")
    explored = record_episodes(problem, policy, np.arange(1))
    assert (
        get_log_action_size(explored) == get_log_action_size(read_trajectories(teacher_data)) == 1
    )


@pytest.mark.parametrize(("env", "expected"), [(ENV_ID, 1), ("AutoBid-v0", None)])
def test_format_1_manifest_gets_its_action_layout(env, expected, tmp_path):
    content = json.loads((FIXTURES / "formats/checkpoint-1/checkpoint.json").read_text())
    content["spec"]["features"] = [feature.name for feature in make_config(env).features()]
    (tmp_path / "checkpoint.json").write_text(json.dumps(content))
    assert read_manifest(tmp_path).spec.log_action_size == expected
