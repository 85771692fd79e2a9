"""The settings of AutoBid-Platforms-v0, and its use through reports and files."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import data, evaluate
from tests.channels.platforms.helpers import (
    ENV_ID,
)
from tests.helpers.episodes import run_episode


def test_report_shows_each_platform(tmp_path):
    evaluate("even-split", ENV_ID, 3, action="both").save(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert "Marginal cost by platform" in html
    assert "Expected CPA: video" in html


@pytest.mark.parametrize("policy", ["sgd-ucb", "random"])
def test_stored_actions_reproduce_the_trajectory(policy, tmp_path):
    data.collect(policy, tmp_path / "t.parquet", ENV_ID, 1)
    trajectories = data.read_trajectories(tmp_path / "t.parquet")
    env, actions = gym.make(ENV_ID, **trajectories.metadata["config"]), iter(trajectories.actions())
    rewards = run_episode(env, trajectories.metadata["seeds"][0], lambda _: next(actions))[1]
    assert rewards == pytest.approx(trajectories["reward"], abs=0.01)


def test_export_keeps_boundary_actions_without_warning(tmp_path, caplog):
    path = tmp_path / "t.parquet"
    data.collect(lambda observations: np.ones((len(observations), 4)), path, ENV_ID, 1)
    assert (data.to_d3rlpy(path)["actions"] == 1).all()
    assert not caplog.records


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("pacer", {}, "is a bidder"),
        ("sgd-ucb", {"action": "roi"}, "with budgets in its action"),
        ("random", {"platforms": [{"name": "a", "price": 3}]}, "either offers, or"),
        ("random", {"seats": 2}, "no seats or rivals"),
    ],
)
def test_invalid_policies_and_settings_raise_with_the_cause(policy, settings, message):
    with pytest.raises(ValueError, match=message):
        evaluate(policy, ENV_ID, 1, **settings)
