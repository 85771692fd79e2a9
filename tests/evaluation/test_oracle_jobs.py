"""The oracle's cache never returns a stale or damaged result."""

import numpy as np

from autobid_env import evaluate
from autobid_env.base.registry import make_config
from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.evaluation import oracle_jobs

SMALL = {"impressions": 500, "seats": 4, "ticks": 4}


def test_oracle_of_redefined_problem_is_recomputed(tmp_path, monkeypatch):
    monkeypatch.setattr(oracle_jobs, "get_cache_directory", lambda: tmp_path)
    for expected in (1.0, 2.0):

        class Custom(MarketProblem):
            def oracle(self, seeds, seats, others=None, value=expected):
                return np.full(len(seeds), value)

        (job,) = oracle_jobs.make_oracle_jobs(Custom(), np.arange(1), np.arange(1))
        assert job.run().tolist() == [expected]


def test_damaged_oracle_entry_is_recomputed(tmp_path, monkeypatch):
    monkeypatch.setattr(oracle_jobs, "get_cache_directory", lambda: tmp_path)
    config, seats = make_config("AutoBid-v0", **SMALL), np.arange(1)
    (job,) = oracle_jobs.make_oracle_jobs(config, np.array([1], np.uint64), seats)
    expected = job.run().tolist()
    (entry,) = tmp_path.glob("oracle/*")
    oracle_jobs.make_oracle_jobs(config, np.array([2], np.uint64), seats)[0].run()
    (other_entry,) = set(tmp_path.glob("oracle/*")) - {entry}
    for content in (b"", entry.read_bytes().replace(b"[", b"[9", 1), other_entry.read_bytes()):
        entry.write_bytes(content)
        assert job.run().tolist() == expected


def test_oracle_with_custom_rivals_runs_once_per_evaluation(monkeypatch):
    calls = []
    monkeypatch.setattr(
        MarketProblem, "oracle", lambda _, seeds, *__: calls.append(1) or seeds * 0 + 1.0
    )
    for _ in range(2):
        evaluate(
            ["pid", "pacer"],
            episodes=2,
            rivals=lambda observations: observations[:, 0] * 0,
            **SMALL,
        )
    assert len(calls) == 2
