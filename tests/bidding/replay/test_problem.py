"""`AutoBid-Replay-v0` on complete logs."""

import datetime
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autobid_env import ImpressionPolicy, evaluate, tournament
from tests.helpers.episodes import run_episode
from tests.helpers.logs import make_raw_log, write_csv
from tests.helpers.paths import read_table, require_shared_file

ID = "AutoBid-Replay-v0"


def evaluate_log(policy="constant", **overrides):
    return evaluate(policy, ID, oracle=False, **overrides)[0].totals


@pytest.mark.parametrize(
    ("budget", "multiplier", "published"),
    [
        (1969, 10 * 312437 / 1386, [32_208, 71, 203_610]),
        (1969, 19689072 / 1386, [14_752, 48, 307_751]),
        (3938, 15 * 312437 / 1386, [38_978, 77, 270_386]),
        (3938, 19689072 / 1386, [29_034, 82, 614_884]),
    ],
)
def test_reproduces_published_ipinyou_results(budget, multiplier, published):
    log, columns = require_shared_file("2997.txt", "ipinyou"), ["conversion", "price", "value"]
    totals = evaluate_log(
        log=log, columns=columns, budget=budget, cpa=multiplier, episode_size=1000
    )
    assert [totals[name].sum() for name in ("wins", "conversions", "cost")] == published


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(2, 300),
    budget=st.sampled_from([1, 7, 60, 1e6]),
    pricing=st.sampled_from(["gsp", "first-price"]),
)
def test_replay_matches_reference(tmp_path, seed, rows, budget, pricing):
    rng = np.random.default_rng(seed)
    log = {
        "time": np.r_[0, 3 * 86400 - 1, 1 + rng.permutation(3 * 86400 - 2)][:rows],
        "campaign": rng.choice(["b", "a"], rows),
        "price": rng.integers(0, 5, rows),  # whole numbers, so that bids and budgets tie with them
        "value": rng.integers(0, 5, rows) / 4,
        "conversion": rng.integers(0, 3, rows),
    }
    actions = rng.integers(-1, 2, 6)
    path = write_csv(tmp_path / "log.csv", **log)
    limits = {"budget": 64 * budget, "budget_ratio": 1 / 64, "cpa": 4}  # passes the unit check
    env = gym.make(ID, log=path, action_base=2, ticks=6, pricing=pricing, calibrate=False, **limits)

    episodes = {}
    for time, campaign, price, value, conversion in sorted(zip(*log.values(), strict=True)):
        day = episodes.setdefault((time // 86400, campaign), np.zeros(4))
        bid = min(4 * 2.0 ** actions[time % 86400 // 14400] * value, budget - day[1])
        if bid >= price:
            day += [1, price if pricing == "gsp" else bid, conversion, value]
    for episode, key in enumerate(sorted(episodes)):
        args = iter(actions)
        info = run_episode(env, 0, lambda _, args=args: [next(args)], {"episode": episode})[2]
        names = "wins", "cost", "conversions", "expected_conversions"
        assert [info[name] for name in names] == episodes[key].tolist()


def make_cpa_policy(ticks):
    class AtCpa(ImpressionPolicy):
        def bid(self, values, sigmas):
            return self.cpa * values

        def observe(self, results):
            ticks.append((results, self.budget_left))

    return AtCpa


def test_auctionnet_seat_wins_logged_slots_until_budget_binds():
    path = require_shared_file("raw_log.csv.gz")
    log, compared = read_table(path), 0
    for seat in range(48):
        ticks, seat_rows = [], log[log["advertiserNumber"] == seat]
        evaluate(make_cpa_policy(ticks), ID, oracle=False, log=path, seat=seat)
        for tick, (results, remaining_budget) in enumerate(ticks):
            logged = seat_rows[seat_rows["timeStepIndex"] == tick]
            if remaining_budget < max(0.1, results.bids.max()) or not np.allclose(
                logged["bid"], results.bids
            ):
                break
            assert results.slots.tolist() == logged["adSlot"].tolist()
            assert results.prices.tolist() == logged["cost"].tolist()
            compared += 1
    assert compared > 1500


def test_offline_protocol_pays_least_winning_cost(tmp_path):
    log = make_raw_log()
    path = write_csv(tmp_path / "raw.csv", **log)
    table = evaluate("constant", ID, log=path, protocol="auctionnet-offline", oracle=False)
    assert "auctionnet-offline protocol" in str(table)
    assert "drawn" in str(table)
    actual = set()
    for seed, (seat,), cost in zip(
        table.seeds, table[0].seats, table[0].totals["cost"], strict=True
    ):
        seat_rows = (log["deliveryPeriodIndex"] == 7 + seed % 2) & (log["advertiserNumber"] == seat)
        prices = log["leastWinningCost"][seat_rows]
        assert cost == pytest.approx(prices[log["bid"][seat_rows] >= prices].sum())
        actual.add((seed % 2, seat))
    assert len(actual) == len(table.seeds) == 10


@pytest.mark.parametrize("protocol", ["replay", "auctionnet-offline"])
def test_impression_policy_matches_multiplier(tmp_path, protocol):
    overrides = {
        "log": write_csv(tmp_path / "raw.csv", **make_raw_log()),
        "protocol": protocol,
        "budget": 4,
    }
    np.testing.assert_equal(
        evaluate_log(make_cpa_policy([]), **overrides), evaluate_log(**overrides)
    )


def test_empty_bid_is_no_bid_and_seats_rotate(tmp_path):
    log = make_raw_log(seats=4)
    blank = write_csv(tmp_path / "raw.csv", **log | {"bid": [""] * len(log["bid"])})
    totals = evaluate_log(log=blank, seat=1)
    assert (totals["wins"], totals["cost"]) == (
        pytest.approx(144, abs=1),
        pytest.approx(144e-4, rel=0.02),
    )
    table = tournament(["constant", "constant"], ID, log=blank)
    assert table[0].means == pytest.approx(table[1].means)


def test_observation_hides_future_prices_and_outcomes(tmp_path):
    def observe_episode(future_value):
        price, conversion = np.where(
            np.arange(96) < 48, [[1], [0]], [[future_value], [future_value]]
        )
        log = write_csv(
            tmp_path / f"{future_value}.csv", price=price, value=[0.5] * 96, conversion=conversion
        )
        return run_episode(gym.make(ID, log=log, budget=500, cpa=9), 0)[0]

    assert np.array_equal(observe_episode(1)[:25], observe_episode(2)[:25])
    assert not np.array_equal(observe_episode(1)[25], observe_episode(2)[25])


def test_missing_conversions_are_sampled_from_values(small_log):
    totals = evaluate_log(log=small_log, budget=1e6, cpa=1e9, episode_size=50)
    gaps, expected = (
        totals["conversions"] - totals["expected_conversions"],
        totals["expected_conversions"],
    )
    assert abs(gaps.sum()) < 3 * expected.sum() ** 0.5
    assert (gaps**2).sum() == pytest.approx(expected.sum(), rel=0.3)


def test_missing_cpa_means_no_limit(tmp_path):
    log = write_csv(tmp_path / "log.csv", price=[1000, 5000], value=[0.1, 0.2])
    env = gym.make(ID, log=log, budget=100, prices_per_thousand=True)
    info = run_episode(env, 0, lambda _: [0.1])[2]
    assert (info["cpa"], info["cost"], info["expected_score"]) == pytest.approx((20, 6, 0.3))


def test_campaigns_use_logged_budgets_and_limits(tmp_path):
    columns = {"campaign": [10, 9, 10], "budget": [5, 3, 5], "cpa": [2, 4, 2]}
    log = write_csv(tmp_path / "log.csv", price=[1] * 3, value=[1] * 3, **columns)
    env = gym.make(ID, log=log, budget_ratio=2)
    infos = [run_episode(env, options={"episode": episode})[2] for episode in (0, 1)]
    assert [(i["budget"], i["cpa"], i["wins"]) for i in infos] == [(6, 4, 1), (10, 2, 2)]
    assert evaluate_log(log=log, campaign=10)["wins"].tolist() == [2]


@pytest.mark.parametrize(
    ("worth", "wins", "revenue"),
    [
        ([10, 50, 10, 50], 2, 50),  # known for every row, so it steers the bids
        ([10, 50, "", "NULL"], 4, 60),  # known only afterwards, so all rows count as worth the mean
    ],
)
def test_roas_goal_scores_revenue_without_leakage(tmp_path, worth, wins, revenue):
    columns = {"price": [7] * 4, "value": [0.5] * 4, "conversion": [1, 1, 0, 0], "worth": worth}
    totals = evaluate_log(log=write_csv(tmp_path / "log.csv", **columns), budget=100, roas=2)
    assert (totals["wins"], totals["revenue"], totals["score"]) == (wins, revenue, revenue)
    assert totals["conversions"] == wins / 2
    strict = evaluate_log("constant:ratio=9", log=tmp_path / "log.csv", budget=100, roas=4)
    assert strict["score"] == pytest.approx(60 * (60 / 28 / 4) ** 2)


@pytest.mark.parametrize("split_at", [0.6, "1970-01-04", datetime.date(1970, 1, 4)])
def test_split_assigns_earlier_days_to_training(small_log, split_at):
    def compute_costs(split):
        env = gym.make(ID, log=small_log, budget=1e6, cpa=9, split=split, split_at=split_at)
        count = env.unwrapped.config.recorded_episodes
        return [run_episode(env, options={"episode": i})[2]["cost"] for i in range(count)]

    assert (compute_costs("train"), compute_costs("test")) == (
        compute_costs("all")[:3],
        compute_costs("all")[3:],
    )


@pytest.mark.parametrize("split", [{}, {"split": "test"}], ids=str)
def test_table_notes_training_days(small_log, split):
    table = evaluate("pacer", ID, oracle=False, log=small_log, budget=100, **split)
    assert ("Training days are played too" in " ".join(str(table).split())) == (not split)


def test_evaluation_replays_each_episode_once(small_log):
    table = evaluate("pacer", ID, 480, log=small_log, budget=100)
    assert sorted(table.seeds % 5) == [0, 1, 2, 3, 4]
    assert 0.5 < table[0].of_oracle < 1.1


def test_episode_option_and_seed_select_an_episode(small_log):
    env = gym.make(ID, log=small_log, budget=100)
    observation, info = env.reset(options={"episode": 3})
    assert info["log_episode"] == 3
    assert np.array_equal(env.reset(seed=info["seed"])[0], observation)
    assert env.observation_space == gym.make("AutoBid-v0").observation_space
    assert len(pickle.dumps(env)) < small_log.stat().st_size / 5
    with pytest.raises(ValueError, match="episode must be from 0 to 4"):
        env.reset(options={"episode": 5})


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"log": ()}, "needs a log"),
        ({"log": "absent*.csv"}, "no file matches absent"),
        ({"budget": None}, "set the budget"),
        ({"roas": 2}, "needs a worth column"),
        ({"goal": "target-cost"}, "needs a cpa"),
        ({"protocol": "auctionnet-offline"}, "raw logs"),
        ({"columns": {"prize": "price"}}, "Did you mean 'price'"),
        ({"columns": ["conversions", "price", "value"]}, "Did you mean 'conversion'"),
        ({"campaign": "x"}, "unknown campaign"),
        ({"split": "test", "split_at": "2030-01-01"}, "leaves one part"),
        ({"rivals": "pacer"}, "rivals"),
    ],
)
def test_invalid_settings_are_rejected(small_log, overrides, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(ID, **{"log": small_log, "budget": 1, **overrides})


def test_dates_without_times_get_equal_ticks(tmp_path):
    dates = ["2027-01-01"] * 96 + ["2027-01-02"] * 96
    log = write_csv(tmp_path / "log.csv", time=dates, price=[1] * 192, value=[1] * 192)
    rewards = run_episode(gym.make(ID, log=log, budget=500), 0)[1]
    assert rewards.tolist() == [2] * 48


@pytest.mark.parametrize("goal", [{}, {"roas": 2}], ids=str)
def test_training_days_do_not_depend_on_the_test_days(tmp_path, goal):
    def run_training_episode(test_value):
        columns = {
            "price": [1, 2, test_value],
            "worth": [9, 0, test_value],
            "conversion": [1, 0, 1],
        }
        log = write_csv(tmp_path / "log.csv", time=[0, 9000, 90_000], value=[0.5] * 3, **columns)
        return run_episode(gym.make(ID, log=log, budget=9, split="train", **goal), 0)

    np.testing.assert_equal(run_training_episode(3), run_training_episode(300))


def test_releasing_pages_changes_no_result(small_log, monkeypatch):
    expected = evaluate_log(log=small_log, budget=100)
    monkeypatch.setattr("autobid_env.bidding.replay.log.cache.MAX_RESIDENT_BYTES", 0)
    monkeypatch.setattr("autobid_env.bidding.replay.log.cache.ROWS_PER_RELEASE", 0)
    np.testing.assert_equal(evaluate_log(log=small_log, budget=100), expected)
