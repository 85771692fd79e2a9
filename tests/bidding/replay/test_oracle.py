"""The oracle from one sort agrees with the golden-section search, and needs one replay."""

import numpy as np
import pytest

from autobid_env.base.registry import make_config
from autobid_env.bidding import oracle
from tests.helpers.logs import write_csv

EPISODE_SIZE = 20_000
SEEDS, SEATS = np.arange(2, dtype=np.uint64), np.zeros(2, int)


@pytest.fixture(scope="module")
def log_settings(tmp_path_factory):
    rng, row_count = np.random.default_rng(0), len(SEEDS) * EPISODE_SIZE
    values = rng.lognormal(-5, 0.3, row_count)
    prices = 40 * values * rng.lognormal(0, 0.8, row_count)
    values[::50], prices[::70] = 0, 0
    path = tmp_path_factory.mktemp("log") / "log.csv"
    columns = {
        "worth": rng.uniform(50, 150, row_count),
        "multiplicity": rng.integers(1, 3, row_count),
    }
    write_csv(path, value=values, price=prices, outcome=rng.binomial(1, 2 * values), **columns)
    return {"log": path, "episode_size": EPISODE_SIZE, "ticks": 12, "budget": 1500}


@pytest.mark.parametrize(
    ("settings", "is_sorted"),
    [
        ({}, True),
        ({"cpa": 18}, True),
        ({"cpa": 18, "gamma": 0.5, "noise": 1}, True),
        ({"cpa": 25, "pricing": "first-price"}, True),
        ({"pricing": "first-price", "budget_ratio": 0.5}, True),
        ({"roas": 5}, True),
        ({"cpa": 18, "columns": {"weight": "multiplicity"}}, True),
        ({"cpa": 9, "columns": {"conversion": "outcome"}}, True),
        ({"pricing": "first-price", "bid_shading": True, "split_at": 0.5}, False),
        ({"budget_ratio": 1000}, True),
        ({"cpa": 60, "goal": "target-cost"}, False),
        ({"budget": 2}, False),
        ({"min_budget": 500}, False),
    ],
)
def test_oracle_matches_search(settings, is_sorted, log_settings, monkeypatch):
    config = make_config("AutoBid-Replay-v0", **log_settings | settings)
    expected = oracle.search_best_constant(config, config.stopping_budget, SEEDS, SEATS, None)
    run_episodes, replay_sizes = oracle.run_episodes, []

    def record_replay(config, assignment, seeds, **callbacks):
        replay_sizes.append(len(seeds))
        return run_episodes(config, assignment, seeds, **callbacks)

    monkeypatch.setattr(oracle, "run_episodes", record_replay)
    ratios = config.oracle(SEEDS, SEATS) / expected.scores
    assert ratios.min() >= 0.998
    assert ratios.max() <= 1.02
    assert (replay_sizes == [len(SEEDS)]) == is_sorted
