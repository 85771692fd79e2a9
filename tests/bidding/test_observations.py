"""The player's observations and scores."""

import csv
import gzip
import re

import gymnasium as gym
import numpy as np
import pytest
from numba import njit

import autobid_env
from autobid_env.bidding import statistics
from autobid_env.bidding.observations import write_auctionnet_observation
from tests.helpers.episodes import SMALL, run_episode
from tests.helpers.paths import read_table, require_shared_file


@pytest.mark.parametrize("goal", ["cost-cap", "lowest-cost", "target-cost"])
@pytest.mark.parametrize("gamma", [0, 2, 5])
@pytest.mark.parametrize("action", [0, 0.5])
def test_scores_match_their_formulas(goal, gamma, action):
    env = gym.make("AutoBid-Dense-v0", goal=goal, gamma=gamma, seat=5, **SMALL)
    info = run_episode(env, 3, lambda _: np.float32([action]))[2]
    for score, count in (("score", "conversions"), ("expected_score", "expected_conversions")):
        r = info["cpa"] / (info["cost"] / info[count])
        factor = {"cost-cap": min(1, r), "lowest-cost": 1, "target-cost": min(r, 1 / r)}[goal]
        assert info[score] == pytest.approx(info[count] * factor**gamma)


@pytest.mark.parametrize("reward", ["expected-score", "score", "conversions"])
def test_rewards_sum_to_selected_total(reward):
    env = gym.make("AutoBid-Dense-v0", reward=reward, **SMALL)
    _, rewards, info = run_episode(env, 3, lambda _: np.float32([0.3]))
    assert rewards.sum() == pytest.approx(info[reward.replace("-", "_")])
    assert len({info["expected_score"], info["score"], info["conversions"]}) == 3


def test_episode_without_conversions_scores_0_and_runs_all_ticks():
    _, rewards, info = run_episode(gym.make("AutoBid-v0", budget=0.01, **SMALL), 0)
    assert len(rewards) == 48
    assert info["score"] == info["expected_score"] == info["cost"] == 0


def test_budget_and_cpa_settings_apply_to_player():
    def get_campaign(**settings):
        info = run_episode(gym.make("AutoBid-v0", seat=1, sample=0.01, **settings), 0)[2]
        return info["budget"], info["cpa"]

    assert get_campaign() == (4350, 70)
    assert get_campaign(budget_ratio=0.5) == (2175, 70)
    assert get_campaign(budget=100, cpa=5) == (100, 5)
    assert get_campaign(impressions=50_000) == pytest.approx((435, 70))


def test_default_features_match_definitions():
    ticks, means = [], []

    class Recorder(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            self.values = values
            means.append(values.mean(dtype=float))
            return values * np.float32(2 * self.cpa)

        def observe(self, tick):
            cost, value = (tick.prices * tick.shown).sum(), (self.values * tick.shown).sum()
            price, wins = tick.least_winning_costs.mean(), (tick.slots > 0).sum()
            ticks.append([len(tick.bids), cost, value, tick.converted.sum(), price, wins])

    settings = {"seat": 2, "ticks": 12, "budget": 1e5}
    table = autobid_env.evaluate(Recorder, "AutoBid-Dense-v0", 1, oracle=False, **settings)
    env = gym.make("AutoBid-Dense-v0", **settings)
    observation = run_episode(env, int(table.seeds[0]), lambda _: np.float32([0.5]))[0][6]
    n, cost, value, conversions, price, wins = np.array(ticks[:6]).T
    cpa, budget, day = 9, 1e5, 500_000
    expected = {
        "time_left": 0.5,
        "traffic_left": 0.5473,  # the second half of AuctionNet's table
        "traffic": ticks[6][0] / day,
        "budget_left": 1 - cost.sum() / budget,
        "budget_size": np.log10(1 + (budget - cost.sum()) / cpa),
        "supply": np.log10(1 + cpa * means[6] * day / budget),
        "margin": (cpa * value.sum() - cost.sum()) / budget,
        "reported_margin": (cpa * conversions.sum() - cost.sum()) / budget,
        "cpa_ratio": cost.sum() / (cpa * value.sum()),
        "value_level": means[6] / np.mean(means[:6]),
        "value_change": means[6] / means[5],
        "last_action": 0.5,
        "price": np.log(price[5] / (cpa * means[6])) / np.log(4),
        "price_trend": price[5] / price[3:].mean(),
        "last_traffic": n[5] / day,
        "last_pace": cost[5] / budget / (n[5] / day),
        "last_cpa_ratio": cost[5] / (cpa * value[5]),
        "last_win_rate": wins[5] / n[5],
        "recent_pace": cost[3:].sum() / budget / (n[3:].sum() / day),
        "recent_cpa_ratio": cost[3:].sum() / (cpa * value[3:].sum()),
        "has_cpa_cap": 1,
        "has_cpa_floor": 0,
    }
    # The tolerance is for the forecast of a tick's mean value.
    assert dict(zip(env.unwrapped.feature_names, observation, strict=True)) == pytest.approx(
        expected, rel=0.012
    )


def test_default_features_are_invariant_to_currency_unit():
    cents = {"budget_scale": 128, "cpa_scale": 128, "reserve": 128e-4, "min_budget": 12.8}
    first, second = (run_episode(gym.make("AutoBid-v0", **SMALL, **s), 0)[0] for s in ({}, cents))
    assert first == pytest.approx(second, abs=1e-5)


@njit
def observe_ticks(stats, ticks, out):
    for tick in range(len(ticks)):
        impressions, mean_value, multiplier, wins, cost, conversions, price = ticks[tick]
        statistics.set_forecast(stats[0], 0.0, impressions, mean_value)
        write_auctionnet_observation(stats[0], out[tick])
        statistics.record_tick(stats[0], multiplier, wins, cost, 0.0, conversions, price)


def test_auctionnet_features_match_its_converter():
    log = read_table(require_shared_file("raw_log.csv.gz"))
    with gzip.open(require_shared_file("trajectories.csv.gz"), "rt") as file:
        rows = list(csv.DictReader(file))
    for seat in (0, 7, 30):
        seat_rows, ticks = log[log["advertiserNumber"] == seat], []
        for tick in range(48):
            t = seat_rows[seat_rows["timeStepIndex"] == tick]
            multiplier, cost = t["bid"].sum() / t["pValue"].sum(), t["cost"] @ t["isExposed"]
            outcomes = (
                t["xi"].sum(),
                cost,
                t["conversionAction"].sum(),
                t["leastWinningCost"].mean(),
            )
            ticks.append([len(t), t["pValue"].mean(), multiplier, *outcomes])
        stats, actual = np.zeros(1, statistics.CAMPAIGN_STATS), np.empty((48, 16), np.float32)
        stats["budget"], stats["tick_count"] = seat_rows["budget"][0], 48
        observe_ticks(stats, np.array(ticks), actual)
        states = [row["state"] for row in rows if float(row["advertiserNumber"]) == seat]
        expected = [re.sub(r"np.float64|[()]", "", state).split(",") for state in states]
        assert actual == pytest.approx(np.array(expected, float), abs=1e-6)
