"""Tournaments rotate seats fairly, and their metrics match the environment's."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import tournament
from autobid_env.base.seats import NO_SEAT
from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.evaluation.tournament import make_seat_rotation
from tests.helpers.episodes import SMALL, run_episode


@pytest.mark.parametrize("policy_count", [1, 2, 5, 48])
def test_rotation_gives_each_policy_each_seat_equally_often(policy_count):
    seats = make_seat_rotation(np.arange(3 * policy_count, dtype=np.uint64), policy_count, 48)
    assert all(sorted(row[row != NO_SEAT]) == list(range(48)) for row in seats)
    for policy_seats in seats.transpose(1, 0, 2):
        assert np.bincount(policy_seats[policy_seats != NO_SEAT]).tolist() == [3] * 48


def test_duplicate_policies_tie_and_beat_random():
    table = tournament({"c": "random", "a": "pacer", "b": "pacer"}, episodes=119, **SMALL)
    assert len(table.seeds) == 120
    assert table[2].policy == "c"
    assert table.difference("a", "b").low < 0 < table.difference("a", "b").high
    assert table["a"].beats["b"] == pytest.approx(0.5, abs=0.04)
    assert table["a"].beats["c"] == pytest.approx(1 - table["c"].beats["a"])
    assert table["a"].beats["c"] > 0.65


def test_market_metrics_sum_over_seats():
    table = tournament(["constant"] * 5, "AutoBid-Dense-v0", 5, **SMALL)
    assert table["constant (5)"].means["budget"] == pytest.approx(table["constant"].means["budget"])
    env = gym.make("AutoBid-Dense-v0", rivals="constant", **SMALL)
    infos = [
        run_episode(env, int(seed), options={"seat": seat})[2]
        for seed in table.seeds
        for seat in range(48)
    ]
    welfare = sum(min(info["budget"], info["conversions"] * info["cpa"]) for info in infos)
    assert table.market["liquid_welfare"].mean == pytest.approx(welfare / 5)
    assert table.market["revenue"].mean == pytest.approx(sum(info["cost"] for info in infos) / 5)


def test_deviation_gain_matches_oracle():
    table = tournament(["constant", "constant"], episodes=4, oracle=True, **SMALL)
    seats = table["constant"].seats[::2, 0].repeat(2)
    oracle_scores = MarketProblem(rivals="constant", **SMALL).oracle(table.seeds, seats)
    env = gym.make("AutoBid-v0", rivals="constant", **SMALL)
    policy_scores = [
        run_episode(env, int(seed), options={"seat": seat})[2]["expected_score"]
        for seed, seat in zip(table.seeds, seats, strict=True)
    ]
    assert table.market["deviation_gain"].mean == pytest.approx(
        np.maximum(oracle_scores - policy_scores, 0).mean()
    )
