"""The auctions, budgets and rewards of AutoBid-Channels-v0."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import autobid_env
from autobid_env.base.registry import make_config
from autobid_env.channels.campaign.config import DEFAULT_CHANNELS
from tests.channels.campaign.helpers import (
    CHANNEL_NAMES,
    ENV_ID,
    SINGLE_CHANNEL,
    SMALL,
    get_impressions,
)
from tests.helpers.episodes import run_episode, run_market
from tests.helpers.logs import write_csv


def make_constant_policy(*action):
    return lambda _: np.float32(action)


def test_channel_totals_match_lognormal_prices():
    env = gym.make(ENV_ID, variation=0, days=2, budget=1e6)
    info = run_episode(env, 0, make_constant_policy(0.25, 0.25, 0.25, 0.25))[2]
    for channel in DEFAULT_CHANNELS:
        name, prices = channel["name"], stats.lognorm(channel["spread"], scale=channel["price"])
        bid, supply = 45 * 4**0.25 * channel["bias"], 400_000 * channel["share"] * channel["rate"]
        cost, marginal_cost = prices.expect(ub=bid), bid
        if channel["pricing"] == "first-price":
            cost, marginal_cost = bid * prices.cdf(bid), bid + prices.cdf(bid) / prices.pdf(bid)
        conversions = supply * prices.cdf(bid)
        assert info[f"expected_conversions/{name}"] == pytest.approx(conversions, rel=0.02)
        assert info[f"conversions/{name}"] == pytest.approx(conversions, abs=4 * conversions**0.5)
        assert info[f"cost/{name}"] == pytest.approx(supply * cost, rel=0.02)
        assert info[f"marginal/{name}"] == pytest.approx(marginal_cost)


def test_traffic_peaks_at_configured_hours():
    impressions = get_impressions(make_config(ENV_ID), 0)
    assert sum(len(rates) for rates, _, _ in impressions) == 200_000
    for channel, (_, _, ticks) in zip(DEFAULT_CHANNELS, impressions, strict=True):
        peak_hour = np.bincount(ticks.astype(int)).argmax() / 2
        assert min(abs(peak_hour - expected) for expected in channel["peaks"]) <= 1


@pytest.mark.parametrize("pricing", ["gsp", "first-price"])
@pytest.mark.parametrize("budget", [400, 1e6])
def test_single_unbiased_channel_matches_replay_of_its_impressions(pricing, budget, tmp_path):
    channel = SINGLE_CHANNEL | {"pricing": pricing, "peaks": [9]}
    market = {"channels": [channel], "impressions": 5000, "days": 1, "bias_strength": 0}
    campaign = {"budget": budget, "cpa": 45, "gamma": 2, "action_base": 4}
    env = gym.make(ENV_ID, **market, **campaign)
    ((rates, prices, ticks),) = get_impressions(env.unwrapped.config, 3)
    log = write_csv(tmp_path / "log.csv", time=ticks * 1800 + 1, price=prices, value=rates)
    replay_env = gym.make("AutoBid-Replay-v0", log=str(log), pricing=pricing, **campaign)

    def run_fixed_actions(env):
        actions = iter(np.float32(0.3 * np.sin(np.arange(48)))[:, None])
        return run_episode(env, 3, lambda _: next(actions))[1:]

    rewards, info = run_fixed_actions(env)
    replay_rewards, replay_info = run_fixed_actions(replay_env)
    assert info["wins"] == replay_info["wins"] > 100
    for total in ("cost", "expected_conversions", "expected_score"):
        assert info[total] == pytest.approx(replay_info[total], rel=1e-6)
    assert rewards == pytest.approx(replay_rewards, abs=1e-4)


@pytest.mark.parametrize("sample", [1, 0.1])
@pytest.mark.parametrize("channel_budgets", [None, [50, 400, 0, 120.5]])
def test_daily_budgets_are_never_exceeded(channel_budgets, sample):
    readings = []

    def record_readings(runner):
        readings.append(runner.simulator.readings(np.arange(9)))

    settings = SMALL | {"seats": 3, "channel_budgets": channel_budgets, "sample": sample}
    policies = ["constant:ratio=30", "random", "spb"]
    run_market(policies, [0, 1, 2], ENV_ID, record_readings, **settings)
    costs = np.array([[tick[f"cost/{name}"] for name in CHANNEL_NAMES] for tick in readings])
    daily_costs = costs.reshape(4, 8, 4, 9).sum(axis=1)
    assert 499 < daily_costs.sum(axis=1).max() <= 500 + 1e-9
    assert (daily_costs.max(axis=(0, 2)) <= np.add(channel_budgets or 500, 1e-9)).all()


def test_warmup_days_are_not_rewarded_or_scored():
    policy = make_constant_policy(0.1, 0.2, 0, -0.1)
    _, rewards, info = run_episode(gym.make(ENV_ID, **SMALL, warmup_days=3), 1, policy)
    three_days, four_days = (
        run_episode(gym.make(ENV_ID, **SMALL | {"days": days}), 1, policy)[2] for days in (3, 4)
    )
    assert not rewards[:24].any()
    assert rewards.sum() == pytest.approx(info["expected_score"])
    for total in ("cost", "conversions", "budget"):
        assert info[total] == pytest.approx(four_days[total] - three_days[total])


def test_seats_of_parallel_env_compete():
    def count_first_seat_wins(rival_action):
        env = autobid_env.parallel_env(ENV_ID, **SMALL | {"budget": 1e6})
        env.reset(seed=0)
        assert len(env.agents) == 4
        while env.agents:
            actions = dict.fromkeys(env.agents, np.full(4, rival_action)) | {"seat_0": np.zeros(4)}
            infos = env.step(actions)[-1]
        return infos["seat_0"]["wins"]

    assert count_first_seat_wins(-1) > 1.5 * count_first_seat_wins(0) > 0
    pettingzoo_test = pytest.importorskip("pettingzoo.test")
    pettingzoo_test.parallel_api_test(autobid_env.parallel_env(ENV_ID, **SMALL))
