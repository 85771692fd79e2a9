"""The market as a whole, against AuctionNet's statistics and against theory."""

import gymnasium as gym
import numpy as np
import pytest

import autobid_env
from autobid_env.bidding.policies import DEFAULT_RIVALS, POLICIES
from tests.helpers.episodes import SMALL, run_episode, run_market
from tests.helpers.paths import read_table, require_shared_file


def run_with_prices(specs, days):
    readings = []

    def record_prices(runner):
        seat_indices = np.arange(days) * 48
        simulator = runner.simulator
        readings.append(
            [
                simulator.readings(seat_indices)["price"],
                simulator.observe(seat_indices, "auctionnet")[:, 15],
            ]
        )

    totals = run_market(specs, range(days), after_step=record_prices)
    prices, cumulative_impressions = np.array(readings).transpose(1, 2, 0)
    return (
        totals,
        prices,
        np.average(prices, axis=1, weights=np.diff(cumulative_impressions, prepend=0)),
    )


@pytest.fixture(scope="module")
def all_at_cpa():
    return run_with_prices(["constant"], 200)


def test_constant_bidders_match_auctionnet_within_3_percent(all_at_cpa):
    totals, _, mean_prices = all_at_cpa
    peer = read_table(require_shared_file("market_days.csv"))
    actual = [
        mean_prices.mean(),
        totals["cost"].sum() / 200,
        totals["expected_conversions"].sum() / 200,
    ]
    names = ["mean_least_winning_cost", "total_spend", "total_expected_conversions"]
    assert actual == pytest.approx([peer[name].mean() for name in names], rel=0.03)


@pytest.mark.parametrize("sample", [1, 0.05])
def test_conversions_are_poisson_around_expected(all_at_cpa, sample):
    totals = all_at_cpa[0] if sample == 1 else run_market(["constant"], range(200), sample=sample)
    realized, expected = totals["conversions"], totals["expected_conversions"]
    assert realized.sum() == pytest.approx(expected.sum(), rel=0.01)
    assert ((realized - expected) ** 2).sum() == pytest.approx(expected.sum(), rel=0.06)
    assert ((realized - expected).sum(axis=1) ** 2).sum() == pytest.approx(expected.sum(), rel=0.3)


def test_default_rivals_sustain_prices_all_day():
    totals, prices, mean_prices = run_with_prices(DEFAULT_RIVALS, 96)
    assert 0.65 < totals["cost"].sum() / totals["budget"].sum() < 0.85
    assert (totals["cost"] <= totals["expected_conversions"] * totals["cpa"]).mean() > 0.85
    assert (prices[:, -1] > mean_prices / 2).mean() > 0.95


def test_seat_i_takes_the_i_mod_4_th_rival():
    named = ["constant", "pid", "pacer", "online-lp"]
    assert [rival.partition(":")[0] for rival in DEFAULT_RIVALS] == named
    evaluated = autobid_env.evaluate(DEFAULT_RIVALS[2], episodes=1, oracle=False, seat=6, **SMALL)
    all_seats = run_market(DEFAULT_RIVALS, evaluated.seeds, **SMALL)
    assert evaluated[0].means["cost"] == all_seats["cost"][0, 6]


def test_default_rivals_specify_every_parameter():
    for rival in DEFAULT_RIVALS:
        name, _, parameters = rival.partition(":")
        tunable_names = POLICIES[name].model_fields.keys() - {"correct_bias"}
        assert {pair.split("=")[0] for pair in parameters.split(",")} == tunable_names


def test_sampled_score_is_within_2_percent():
    def compute_score(**settings):
        return run_market(["pacer"], range(40), **settings)["expected_score"].mean()

    assert compute_score(sample=0.05) == pytest.approx(compute_score(), rel=0.02)


def test_dense_market_has_ten_times_the_conversions():
    sparse, dense = (
        run_market(["constant"], [1], env) for env in ("AutoBid-v0", "AutoBid-Dense-v0")
    )
    assert dense["cost"].sum() == pytest.approx(sparse["cost"].sum(), rel=1e-3)
    assert dense["expected_conversions"].sum() == pytest.approx(
        10 * sparse["expected_conversions"].sum(), rel=1e-3
    )
    assert dense["cpa"] == pytest.approx(sparse["cpa"] / 10)


@pytest.mark.parametrize(
    "size",
    [
        {"seats": 1},
        {"seats": 2, "slots": 10},
        {"seats": 500},
        {"ticks": 1},
        {"ticks": 1440},
        {"impressions": 7, "budget_scale": 100},
        {"sample": 0.001},
        {"pricing": "first-price", "min_budget": 0, "reserve": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("spec", ["random", "constant:ratio=1e12", "pid", "pacer", "online-lp"])
def test_no_market_size_overspends(size, spec):
    totals = run_market([spec], [0, 1], **{**SMALL, **size})
    assert all(np.isfinite(total).all() for total in totals.values())
    assert (totals["cost"] <= totals["budget"]).all()
    assert totals["wins"].sum() > 0


def test_slots_are_exposed_at_their_reach():
    market = {"seats": 4, "slots": 4, "impressions": 100_001, "budget": 1e12}
    results = []

    class Fixed(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            return np.full(len(values), self.cpa + self.category)

        def observe(self, tick):
            results.append(tick)

    assert run_market([Fixed], [0], **market)["wins"].sum() == 4 * 100_001
    slots, shown = (
        np.concatenate([getattr(r, name) for r in results]) for name in ("slots", "shown")
    )
    assert [shown[slots == k].mean() for k in (1, 2, 3, 4)] == pytest.approx(
        [1, 0.8, 0.48, 0.288], abs=0.006
    )


def test_truthful_multiplier_is_optimal_with_one_slot():
    env = gym.make("AutoBid-v0", slots=1, rivals="constant", budget_scale=1e9, seat=5, **SMALL)

    def compute_profit(action, seed):
        info = run_episode(env, seed, lambda _: np.float32([action]))[2]
        return info["expected_conversions"] * info["cpa"] - info["cost"]

    for seed in range(3):
        others = [compute_profit(action, seed) for action in (-1, -0.3, -0.05, 0.05, 0.3, 1)]
        assert compute_profit(0, seed) > max(others)


def test_bias_changes_only_predictions():
    unbiased = run_market(["constant:ratio=1"], [0], **SMALL)
    biased = run_market(["constant:ratio=0.5"], [0], bias=2, **SMALL)
    assert all((biased[name] == unbiased[name]).all() for name in unbiased)


def test_reserves_and_rank_weights_apply_per_seat():
    def count_wins(**settings):
        totals = run_market(["constant"], [0], seats=4, slots=1, budget=1e9, **SMALL, **settings)
        return totals["wins"][0]

    assert count_wins(reserve=[1e-4, 1e3, 1e-4, 1e-4])[1] == 0 < count_wins()[1]
    assert count_wins(rank_weights=[1, 3, 1, 1])[1] > 2 * count_wins()[1]


def test_player_settings_do_not_affect_rivals():
    def record_rival_observations(**settings):
        recorded = []

        def record_rival(observations):
            recorded.append(observations)
            return np.full(len(observations), 0.5)

        env = gym.make("AutoBid-v0", rivals=record_rival, reserve=0.05, **SMALL, **settings)
        run_episode(env, 0, lambda _: np.float32([-1]))
        return np.array(recorded)

    player_settings = {
        "goal": "lowest-cost",
        "observation": "auctionnet",
        "budget_ratio": 2,
        "cpa": 1e-3,
    }
    assert record_rival_observations(cpa=1e-3).shape[:2] == (48, 47)
    assert (
        record_rival_observations(**player_settings, action_base=9)
        == record_rival_observations(cpa=1e-3)
    ).all()
