"""The oracle that starts on a sampled day agrees with the golden-section search on full days."""

import numpy as np
import pytest

import autobid_env
from autobid_env.base.registry import make_config
from autobid_env.base.seats import SeatAssignment
from autobid_env.bidding import oracle
from autobid_env.bidding.market.oracle import MIN_IMPRESSIONS

SIZE = {"impressions": MIN_IMPRESSIONS, "seats": 8, "ticks": 12}
SEEDS, SEATS = np.arange(6, dtype=np.uint64), np.arange(6)


class CpaBidder(autobid_env.ImpressionPolicy):
    def bid(self, values, sigmas):
        return self.cpa * values


def search_full_days(config, seeds=SEEDS, seats=SEATS, others=None):
    return oracle.search_best_constant(config, config.min_budget, seeds, seats, others).scores


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("AutoBid-v0", {}),
        ("AutoBid-v0", {"pricing": "first-price", "bias": 3}),
        ("AutoBid-v0", {"budget_ratio": 1000, "gamma": 5, "noise": 1}),
        ("AutoBid-v0", {"budget_ratio": 0.002}),
        (
            "AutoBid-v0",
            {"cpa": 1e4, "goal": ["cost-cap", "lowest-cost", "target-cost", "cost-cap"] * 2},
        ),
        ("AutoBid-TwoStage-Frozen-v0", {"shortlist": 4}),
    ],
)
def test_oracle_matches_search_on_full_days(env_id, settings):
    config = make_config(env_id, **SIZE | settings)
    scores, expected = config.oracle(SEEDS, SEATS), search_full_days(config)
    assert scores == pytest.approx(expected, rel=0.015)
    assert scores.sum() >= 0.997 * expected.sum()


def test_other_players_keep_their_budgets():
    config = make_config("AutoBid-v0", **SIZE)
    all_seats = np.tile(np.arange(config.seats), (len(SEEDS), 1, 1))
    others = SeatAssignment([autobid_env.make_policy("constant:ratio=2")], all_seats)
    expected = search_full_days(config, others=others)
    assert config.oracle(SEEDS, SEATS, others) == pytest.approx(expected, rel=0.015)


def test_oracle_needs_at_most_three_full_replays_per_episode(monkeypatch):
    run_episodes, replayed_seeds = oracle.run_episodes, []

    def record_full_replays(config, assignment, seeds, **callbacks):
        replayed_seeds.extend(seeds if config.sample == 1 else [])
        return run_episodes(config, assignment, seeds, **callbacks)

    monkeypatch.setattr(oracle, "run_episodes", record_full_replays)
    make_config("AutoBid-v0").oracle(SEEDS, SEATS)
    assert len(SEEDS) <= len(replayed_seeds) <= 3 * len(SEEDS)


def test_score_does_not_depend_on_the_batch():
    config = make_config("AutoBid-v0", **SIZE)
    assert config.oracle(SEEDS, SEATS)[2] == config.oracle(SEEDS[2:3], SEATS[2:3])[0]


def test_impression_rivals_get_the_search_on_full_days():
    config = make_config("AutoBid-v0", **SIZE, rivals=["pacer"] * 7 + [CpaBidder])
    episode = SEEDS[:1], SEATS[:1]
    assert config.oracle(*episode) == search_full_days(config, *episode)


@pytest.mark.parametrize("settings", [{}, {"seats": 2, "pricing": "first-price"}])
def test_sampling_keeps_the_multi_constraint_oracle(settings, monkeypatch):
    config = make_config("AutoBid-MultiConstraint-v0", **SIZE | settings)
    episodes = SEEDS[:2], SEATS[:2]
    scores = config.oracle(*episodes)
    monkeypatch.setattr("autobid_env.bidding.market.oracle.MIN_IMPRESSIONS", np.inf)
    assert scores == pytest.approx(config.oracle(*episodes), rel=0.01)
