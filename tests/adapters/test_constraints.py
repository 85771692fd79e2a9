"""`constraint_cost`, the feed's `ad_price`, and the wrappers that hand the cost to a learner."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import LagrangeMultiplier, SafeRLWrapper, add_lagrangian, parallel_env, sb3_vec_env
from tests.helpers.commands import run_script
from tests.helpers.episodes import make_action
from tests.helpers.paths import ROOT

FEED, TWO_ADS = "AutoBid-Feed-v0", 0b10001
SHORT = {"impressions": 20_000, "ticks": 4}


def run_constant_action(env, action, seed=0):
    """Return the rewards, the constraint costs and the last info of one episode."""
    assert env.reset(seed=seed)[1]["constraint_cost"] == 0
    steps = [env.step(action)]
    while not steps[-1][2]:
        steps.append(env.step(action))
    return *np.array([(step[1], step[4]["constraint_cost"]) for step in steps]).T, steps[-1][4]


@pytest.mark.parametrize(
    ("env_id", "settings", "total"),
    [
        ("AutoBid-v0", SHORT, "expected_conversions"),
        ("AutoBid-Dense-v0", SHORT | {"reward": "score", "delay": 2}, "conversions"),
        ("AutoBid-Channels-v0", {"days": 3, "warmup_days": 1, "seats": 2}, "expected_conversions"),
        ("AutoBid-Channels-v0", {"days": 2, "warmup_days": 0, "reward": "score"}, "conversions"),
        ("AutoBid-Platforms-v0", {}, "expected_conversions"),
    ],
)
def test_costs_sum_to_missing_conversions(env_id, settings, total):
    env = gym.make(env_id, **settings)
    for seed in range(2):
        _, costs, info = run_constant_action(env, make_action(env.action_space, 0.3), seed)
        assert np.count_nonzero(costs) > 1
        assert costs.sum() == pytest.approx(info["cost"] / info["cpa"] - info[total])


def test_lowest_cost_goal_has_no_constraint_cost():
    env = gym.make("AutoBid-v0", goal="lowest-cost", **SHORT)
    _, costs, info = run_constant_action(env, np.float32([0.5]))
    assert info["cost"] > 0
    assert not costs.any()


@pytest.mark.parametrize(("reward", "prefix"), [("expected-score", "expected_"), ("score", "")])
@pytest.mark.parametrize("cpc", [0.01, 1000])
def test_costs_sum_to_largest_violation(reward, prefix, cpc):
    settings = {"limits": ["cpa", "cpc"], "cpc": cpc, "reward": reward, **SHORT}
    env = gym.make("AutoBid-MultiConstraint-v0", **settings)
    _, costs, info = run_constant_action(env, np.float32([0.5, 0, 0]))
    allowed_costs = info["cpa"] * info[prefix + "conversions"], cpc * info[prefix + "clicks"]
    assert info["cost"] > 0
    assert costs.sum() == pytest.approx((info["cost"] - min(allowed_costs)) / info["cpa"])


def test_parallel_env_reports_each_seat():
    env = parallel_env(seats=3, **SHORT)
    env.reset(seed=0)
    infos = [env.step(dict.fromkeys(env.agents, 0.1))[4] for _ in range(4)]
    for agent, last in infos[-1].items():
        expected = last["cost"] / last["cpa"] - last["expected_conversions"]
        assert sum(info[agent]["constraint_cost"] for info in infos) == pytest.approx(expected)


def test_ad_price_changes_rewards_but_not_totals():
    for seed in range(10):
        rewards, costs, info = run_constant_action(gym.make(FEED), TWO_ADS, seed)
        priced = run_constant_action(gym.make(FEED, ad_price=0.5), TWO_ADS, seed)
        assert costs == pytest.approx(2 - 0.2 * 5)
        assert priced[0] == pytest.approx(rewards - 0.5)
        assert priced[2] == info


def test_safe_rl_wrapper_separates_cost_from_spend():
    reference = gym.make("AutoBid-v0", **SHORT)
    envs = [SafeRLWrapper(gym.make("AutoBid-v0", **SHORT), flag) for flag in (False, True)]
    reference.reset(seed=0)
    assert [env.reset(seed=0)[1]["spend"] for env in envs] == [0, 0]
    for _ in range(4):
        observation, reward, *flags, info = reference.step(np.float32([0.3]))
        cost = info["constraint_cost"]
        info = info | {"cost": cost, "spend": info["cost"]}
        np.testing.assert_equal(
            [env.step(np.float32([0.3])) for env in envs],
            [(observation, reward, *flags, info), (observation, reward, cost, *flags, info)],
        )
    assert info["spend"] > 0


@pytest.mark.parametrize("api", ["single", "vector", "tensor", "sb3"])
def test_lagrangian_follows_dual_ascent(api):
    def make_env():
        if api == "single":
            return gym.make(FEED, screens=1)
        if api == "vector":
            return gym.make_vec(FEED, 3, autoreset_mode="SameStep")
        if api == "tensor":
            pytest.importorskip("torch")
            return gym.make_vec(FEED, 3, autoreset_mode="SameStep", device="cpu")
        pytest.importorskip("stable_baselines3")
        return sb3_vec_env(FEED, 3, seed=0)

    reference, env = make_env(), add_lagrangian(make_env(), LagrangeMultiplier(0.01, 0.5))
    action = np.array(TWO_ADS) if api == "single" else np.full(3, TWO_ADS)
    for step in range(12):
        if step == 0 or api == "single":
            for item in (reference, env):
                item.reset(**{} if api == "sb3" else {"seed": step})
        expected_value = 0.5 + 0.01 * step * action.size  # Every screen has a cost of 1.
        assert env.multiplier.value == pytest.approx(expected_value)
        expected_rewards = np.asarray(reference.step(action)[1]) - expected_value
        assert np.asarray(env.step(action)[1]) == pytest.approx(expected_rewards, abs=1e-6)


def test_multiplier_makes_best_response_meet_target():
    envs = add_lagrangian(gym.make_vec(FEED, 64), LagrangeMultiplier(1e-3))
    envs.reset(seed=0)
    for _ in range(200):  # The best response to a price p is to show 2 ads with probability 1 - p.
        envs.step(np.where((np.arange(64) + 0.5) / 64 > envs.multiplier.value, TWO_ADS, 0))
    assert envs.multiplier.value == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("min_value", "expected_value"), [(0, 0), (-np.inf, -1)])
def test_slack_lowers_multiplier_to_min_value(min_value, expected_value):
    multiplier = LagrangeMultiplier(0.5, min_value=min_value)
    multiplier.penalize_rewards(np.zeros(2), np.full(2, -1.0))
    assert multiplier.value == expected_value


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="learning_rate"):
        LagrangeMultiplier(-1)
    with pytest.raises(ValueError, match="min_value"):
        LagrangeMultiplier(value=np.nan)
    with pytest.raises(ValueError, match="not str"):
        add_lagrangian(FEED)


def test_dqn_example_saves_and_evaluates_model(tmp_path):
    pytest.importorskip("stable_baselines3")
    options = ["--steps", 2000, "--episodes", 50]
    assert "dqn.zip" in run_script(ROOT / "examples/dqn_feed.py", *options, cwd=tmp_path)
