"""The oracle, against brute force and against the simulator."""

import itertools

import numpy as np
import pytest

from autobid_env.base.registry import make_config
from autobid_env.feed import oracle

from .reference import (
    ENV_ID,
    compute_lagrangian,
    get_hidden_state,
    make_reset_simulator,
)


@pytest.mark.parametrize("weights", [None, (3, 2, 1)])
def test_oracle_matches_brute_force(weights):
    config = make_config(ENV_ID, slots=3, screens=3, position_weights=weights)
    seeds, price = np.arange(3, dtype=np.uint64), oracle.compute_ad_price(config)
    for seed, bound in zip(seeds, config.oracle(seeds, 0 * seeds), strict=True):
        visit, plans = get_hidden_state(config, seed), itertools.product(range(8), repeat=3)
        best = max(compute_lagrangian(config, *visit, plan, price) for plan in plans)
        assert bound == pytest.approx(best, rel=1e-5)


def test_optimal_patterns_reach_predicted_reward_at_target_share():
    config = make_config(ENV_ID, screens=3)
    seeds, env_indices = np.arange(3000, dtype=np.uint64), np.arange(3000)
    best = oracle.solve_visits(
        config, oracle.compute_transitions(config, seeds), oracle.compute_ad_price(config)
    )[1]
    simulator = make_reset_simulator(config, seeds)
    visits = simulator.state.episodes
    for screen in range(3):
        patterns = best[env_indices, screen, visits["ad_count"].clip(max=10), visits["ad_gap"] - 1]
        simulator.submit(env_indices, patterns[:, None], None)
        simulator.step()
    totals = simulator.totals(env_indices)
    errors = totals["reward"] - config.oracle(seeds, 0 * seeds)
    assert abs(errors.mean()) < 3 * errors.std() / 3000**0.5
    assert totals["ads_shown"].sum() / totals["slots_shown"].sum() == pytest.approx(0.2, abs=0.01)
