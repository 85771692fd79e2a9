"""The step kernel, against the reference implementation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autobid_env.base.registry import make_config
from autobid_env.feed.observations import QUALITY

from .reference import (
    ENV_ID,
    get_hidden_state,
    make_reset_simulator,
    simulate_reference,
)


@settings(max_examples=30)
@given(
    st.integers(0, 2**40), st.integers(1, 6), st.lists(st.integers(0, 63), min_size=4, max_size=4)
)
def test_step_matches_reference(seed, slots, patterns):
    config, patterns = make_config(ENV_ID, slots=slots, screens=4), [p % 2**slots for p in patterns]
    simulator, env_indices, total = make_reset_simulator(config, [seed]), np.array([0]), 0
    for pattern, (items, _, reward, _) in zip(
        patterns, simulate_reference(config, *get_hidden_state(config, seed), patterns), strict=True
    ):
        if simulator.done[0]:
            break
        queue_iterators = [
            iter(q) for q in config.layout.queues(simulator.observe(env_indices, "default"))[0]
        ]
        observed_qualities = [next(queue_iterators[ad])[QUALITY] for ad in config.patterns[pattern]]
        assert observed_qualities == [item.quality for item in items]
        simulator.submit(env_indices, np.array([[pattern]]), None)
        simulator.step()
        feedback, total = simulator.feedback(env_indices), total + reward
        assert simulator.totals(env_indices)["expected_reward"] == pytest.approx(total, rel=1e-6)
        expected_reward = feedback["ad_revenue"] + feedback["fees"] + 0.2 * feedback["experience"]
        assert simulator.rewards == pytest.approx(expected_reward)
        if feedback["clicks"]:
            assert feedback["ad_revenue"] == items[feedback["clicked_slot"].item()].price
        assert simulator.done[0] or not feedback["orders"]


def test_sampled_clicks_rewards_and_scrolls_match_reference_rates():
    config, seeds, env_indices = make_config(ENV_ID), np.arange(3000), np.arange(3000)
    simulator = make_reset_simulator(config, seeds)
    state = simulator.state
    first_screens = [
        next(simulate_reference(config, state.episodes[i], state.queues[i], [0b01101]))
        for i in env_indices
    ]
    simulator.submit(env_indices, np.full((3000, 1), 0b01101), None)
    simulator.step()
    slots = simulator.feedback(env_indices)["clicked_slot"][:, None] == np.arange(5)
    for field_index, samples in enumerate([slots, simulator.rewards, ~simulator.done], 1):
        errors = samples - np.array([screen[field_index] for screen in first_screens])
        assert (abs(errors.mean(0)) < 3.5 * errors.std(0) / 3000**0.5).all()
