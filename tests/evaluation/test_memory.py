"""The memory guard counts what a comparison allocates."""

import tracemalloc

import pytest

from autobid_env import evaluate, tournament
from autobid_env.base.problem import Problem


@pytest.mark.parametrize(("compare", "episodes"), [(evaluate, 72), (tournament, 24)])
def test_memory_guard_bounds_allocations_at_2400_ticks(compare, episodes, monkeypatch):
    estimates = []

    def record_estimate(config, num_envs, extra_bytes_per_env=0):
        estimates.append(num_envs * (config.bytes_per_row() + extra_bytes_per_env))

    policies = ["pacer"] if compare is evaluate else ["pacer", "pid"]
    compare(policies, episodes=2, oracle=False, impressions=2400)  # Imports and compiles.
    monkeypatch.setattr(Problem, "check_memory", record_estimate)
    tracemalloc.start()
    try:
        compare(policies, episodes=episodes, oracle=False, impressions=2400, ticks=2400)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(estimates) / 4 < peak_bytes < max(estimates)
