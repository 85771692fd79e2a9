"""The two-stage market and its frozen replay."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import autobid_env
from autobid_env.auction.buffers import CHUNK_SIZE, make_auction_buffers
from autobid_env.auction.ranking import filter_top_k
from autobid_env.base.registry import make_config
from autobid_env.data import collect, read_trajectories
from tests.helpers.episodes import SMALL, run_episode, run_market
from tests.helpers.reference_auction import truncate_score

LIVE, FROZEN = "AutoBid-TwoStage-v0", "AutoBid-TwoStage-Frozen-v0"
MIXED = ["constant", "pid", "pacer"]


def run_constant_action(env_id, action, seed=3, **settings):
    env = gym.make(env_id, **SMALL | settings)
    return run_episode(env, seed, lambda _: np.float32([action]))


@njit
def apply_shortlist(pre_ranking, exact):
    filter_top_k(
        pre_ranking.context[0], pre_ranking.bidders, pre_ranking.ranked_slots, exact.bidders
    )


@given(st.integers(0, 2**32), st.sampled_from([1, 5, 30, 64, 67, 131]), st.integers(1, 17))
def test_shortlist_matches_sorted_top_k(seed, seats, size):
    rng, size = np.random.default_rng(seed), min(size, seats)
    pre_ranking, exact = (
        make_auction_buffers(seats, np.ones(slot_count), "gsp", np.zeros(1), np.ones(1))
        for slot_count in (size - 1, 1)
    )
    pre_ranking.bidders["bid"][:seats] = rng.integers(1, rng.choice([4, 1000]), (seats, CHUNK_SIZE))
    exact.bidders["bid"][:seats] = 1
    apply_shortlist(pre_ranking, exact)
    for bids, shortlist in zip(
        pre_ranking.bidders["bid"].T[::9], exact.bidders["bid"].T[::9], strict=True
    ):
        best = sorted((truncate_score(bid), bidder) for bidder, bid in enumerate(bids[:seats]))[
            -size:
        ]
        assert np.flatnonzero(shortlist).tolist() == sorted(bidder for _, bidder in best)


def get_default_budgets(**settings):
    return gym.make_vec(LIVE, 1, controlled="all", **settings).reset()[1]["budget"]


@pytest.mark.parametrize("settings", [{}, {"sample": 0.1, "pricing": "vcg"}])
def test_full_shortlist_matches_one_stage_market(settings):
    same = {
        "seats": 30,
        "ticks": 96,
        "budget": get_default_budgets(**SMALL),
        **SMALL,
        **settings,
    }
    one = run_market(MIXED, [1, 2], **same)
    np.testing.assert_equal(run_market(MIXED, [1, 2], LIVE, shortlist=30, **SMALL, **settings), one)
    assert (one["budget"] - one["cost"] < 0.1).any(), "some budgets should run out"


def test_exact_rough_values_need_only_slots_plus_one():
    large_budget_settings = {"budget_scale": 1e6, **SMALL}
    full_shortlist, minimal_shortlist, noisy = (
        run_market(
            ["constant"], [1], LIVE, shortlist=size, rough_error=error, **large_budget_settings
        )
        for size, error in [(30, 0), (4, 0), (4, 0.5)]
    )
    np.testing.assert_equal(minimal_shortlist, full_shortlist)
    for name in ("cost", "expected_conversions"):
        assert noisy[name].sum() < 0.97 * full_shortlist[name].sum()


def test_shortlist_probability_matches_theory():
    class Flat(autobid_env.ImpressionPolicy):
        def bid(self, values, sigmas):
            return np.full(len(values), self.cpa)

    two_seat_settings = {
        "seats": 2,
        "shortlist": 1,
        "cpa": [1, np.exp(0.5 * 2**0.5)],
        "budget": 1e9,
        **SMALL,
    }
    wins = run_market([Flat], [1], LIVE, **two_seat_settings)["wins"][0]
    # The logarithms of the pre-ranking bids lie one standard deviation of their difference apart.
    assert wins / SMALL["impressions"] == pytest.approx([0.1587, 0.8413], abs=0.01)


def test_preset_has_paper_sizes_and_default_observations():
    config = make_config(LIVE)
    budgets = get_default_budgets()
    assert (config.seats, config.ticks, budgets.min(), budgets.max()) == (30, 96, 1500, 3000)
    assert config.observations == make_config(FROZEN).observations
    assert config.observations == make_config("AutoBid-v0").observations


@pytest.mark.parametrize("settings", [{}, {"sample": 0.1, "delay": 2, "budget_ratio": 0.2}])
@pytest.mark.parametrize("rivals", [None, lambda recorded: recorded[:, 3] - 0.6])
def test_logger_replay_matches_live_market(rivals, settings):
    live = run_constant_action(LIVE, 0, rivals=rivals, **settings)
    np.testing.assert_equal(
        run_constant_action(FROZEN, 0, rivals=rivals, logger="constant", **settings), live
    )
    assert live[2]["cost"] > 0


def test_frozen_rivals_do_not_depend_on_player():
    recorded = []

    def record_rival(observations):
        recorded.append(observations)
        return observations[:, 3] - 0.6

    for env_id, reacts in [(FROZEN, False), (LIVE, True)]:
        recorded.clear()
        (
            run_constant_action(env_id, -1, rivals=record_rival),
            run_constant_action(env_id, 1, rivals=record_rival),
        )
        assert np.array_equal(recorded[:96], recorded[96:]) != reacts


def test_replay_excludes_impressions_outside_logger_shortlist():
    large_budget = {"budget": 1e9, "action_base": 1000, "seat": 1}
    assert run_constant_action(LIVE, 1, **large_budget)[2]["wins"] > 0.9 * SMALL["impressions"]
    low_bid, high_bid, absent = (
        run_constant_action(FROZEN, 1, logger=f"constant:ratio={ratio}", **large_budget)[2]["wins"]
        for ratio in (0.7, 1.4, 0)
    )
    assert absent == 0 < low_bid < high_bid < 0.8 * SMALL["impressions"]


def test_player_noise_and_action_scale_do_not_change_log():
    recorded = []

    def record_logger(observations):
        recorded.append(observations)
        return np.full(len(observations), 0.1)

    run_constant_action(FROZEN, 0, logger=record_logger)
    run_constant_action(
        FROZEN, 0, logger=record_logger, noise=0.5, action_base=9, observation="auctionnet"
    )
    assert np.array_equal(recorded[:96], recorded[96:])


@pytest.mark.parametrize(("env_id", "protocol"), [(LIVE, "live"), (FROZEN, "frozen")])
def test_evaluation_tournaments_reports_and_collection_work(env_id, protocol, tmp_path):
    tiny = {"impressions": 6000, "ticks": 12}
    table = autobid_env.evaluate(["pacer", "random"], env_id, 6, **tiny)
    assert 0 < table["random"].of_oracle < table["pacer"].of_oracle < 1
    table.save(tmp_path / "report.html")
    assert protocol in (tmp_path / "report.html").read_text()
    assert autobid_env.tournament(["random", "pacer"], env_id, 2, **tiny)[0].policy == "pacer"
    assert collect(MIXED, tmp_path / "days.parquet", env_id, 3, **tiny) == 90
    assert read_trajectories(tmp_path / "days.parquet")["cost"].sum() > 0
