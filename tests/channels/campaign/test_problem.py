"""The settings of AutoBid-Channels-v0, and its use through reports, files and examples."""

import json
import runpy

import gymnasium as gym
import pytest

from autobid_env import data
from tests.channels.campaign.helpers import (
    ENV_ID,
    SINGLE_CHANNEL,
    SMALL,
)
from tests.helpers.commands import run_autobid
from tests.helpers.episodes import run_episode
from tests.helpers.paths import ROOT


def test_ppo_example_trains_and_evaluates(capsys):
    pytest.importorskip("stable_baselines3")
    example = runpy.run_path(str(ROOT / "examples/ppo_channels.py"))
    example["main"]("channels", steps=1, episodes=2)
    output = capsys.readouterr().out
    assert "base-offset" in output
    assert "PPO over untrained" in output


def test_channels_from_config_file_appear_in_table_and_report(tmp_path):
    (tmp_path / "market.toml").write_text(
        "days = 3\nticks = 6\nimpressions = 3000\n"
        '[[channels]]\nname = "<b>mail"\nshare = 1\nrate = 0.01\nprice = 40\ndelay = 3\n'
        '[[channels]]\nname = "$tv$"\nshare = 3\nrate = 0.02\nprice = 70\ndelay = {least = 5}\n'
    )
    arguments = ["--env", ENV_ID, "--config", "market.toml", "--episodes", 3, "--report", "r.html"]
    (row,) = json.loads(run_autobid("evaluate", "spb", *arguments, "--json", cwd=tmp_path).stdout)
    assert row["means"]["marginal_cost/$tv$"] > row["means"]["expected_cpa/$tv$"] > 0
    html = (tmp_path / "r.html").read_text()
    assert "<b>" not in html
    for title in ("Spend", "Expected CPA", "Marginal cost"):
        assert f"{title} by channel" in html
        assert f"{title}: $tv$" in html


def test_stored_actions_reproduce_the_trajectory(tmp_path):
    data.collect("spb", tmp_path / "t.parquet", ENV_ID, 1, noise=0.05, **SMALL)
    trajectories = data.read_trajectories(tmp_path / "t.parquet")
    env = gym.make(ENV_ID, **trajectories.metadata["config"] | {"noise": 0})
    actions = iter(trajectories.actions())
    rewards = run_episode(env, trajectories.metadata["seeds"][0], lambda _: next(actions))[1]
    assert rewards.sum() == pytest.approx(trajectories["reward"].sum(), rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"channels": [SINGLE_CHANNEL] * 2}, "two channels are called 'only'"),
        ({"channels": [SINGLE_CHANNEL | {"bais": 2}]}, "Did you mean 'bias'"),
        ({"channels": [SINGLE_CHANNEL | {"rate": 2}]}, "rate=2"),
        ({"channels": [{"name": "x"}]}, "share.*required"),
        ({"channel_budgets": [1, 2]}, "lists 2 for 4 channels"),
        ({"warmup_days": 8}, "warmup_days=8 must be less than days=8"),
        ({"density": 100}, "above 1 in channel 'search': rate=0.02, density=100"),
        ({"seats": 2, "rivals": "pacer"}, "try 'unified'"),
        ({"seats": 2, "rivals": "lead-channel:lead=serch"}, "Did you mean 'search'"),
    ],
)
def test_invalid_settings_raise_with_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ENV_ID, **settings)
