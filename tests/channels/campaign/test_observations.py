"""What a policy can observe of delayed conversions."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import Policy
from tests.channels.campaign.helpers import (
    CHANNEL_NAMES,
    ENV_ID,
    SINGLE_CHANNEL,
    SMALL,
)
from tests.helpers.episodes import run_episode, run_market


def test_policy_inputs_do_not_reveal_unreported_conversions():
    """Twice the rate, at half the bias and price, gives the same auctions and more conversions."""

    def record_policy_inputs(rate_factor):
        inputs = []

        class RecordingPolicy(Policy):
            def reset(self, rows, campaigns, seeds):
                self.campaign = [*campaigns.values()]

            def act(self, observations, rows, feedback):
                inputs.append(np.r_[observations[0], *feedback.values(), *self.campaign])
                return np.zeros((1, 1))

        market = {"rate": 2**-5 * rate_factor, "bias": 1 / rate_factor, "price": 32 / rate_factor}
        channel = SINGLE_CHANNEL | market | {"delay": "next-day"}
        totals = run_market(
            [RecordingPolicy], [5], ENV_ID, **SMALL, channels=[channel], variation=0
        )
        return np.array(inputs), totals["conversions"].item()

    inputs, conversions = record_policy_inputs(1)
    doubled_inputs, doubled_conversions = record_policy_inputs(2)
    assert doubled_conversions > 1.5 * conversions
    assert np.array_equal(inputs[:16], doubled_inputs[:16])
    assert not np.array_equal(inputs[16], doubled_inputs[16])


def test_reports_are_attributed_to_the_day_of_spend_and_arrive_when_due():
    env = gym.make(ENV_ID, **SMALL | {"density": 40, "budget": 1e4, "bias_strength": 0})
    network_conversions = []

    def record_and_act(_):
        totals = env.unwrapped._episodes.simulator.totals(np.zeros(1, int))
        network_conversions.append(totals["conversions/network"].item())
        return np.full(4, 0.5, np.float32)

    observations = run_episode(env, 0, record_and_act)[0]
    features = dict(zip(env.unwrapped.feature_names, observations.T, strict=True))
    first_day_conversions = features["network/reported_2"][16] * 1e4 / (45 / 40)
    assert first_day_conversions == pytest.approx(network_conversions[8])
    assert not features["network/reported_0"].any()
    for name in CHANNEL_NAMES:
        due, reported = (
            sum(features[f"{name}/{prefix}_{age}"][-3] for age in range(8))
            for prefix in ("due", "reported")
        )
        assert reported == pytest.approx(due, rel=0.1)
