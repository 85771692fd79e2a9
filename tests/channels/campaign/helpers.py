"""The settings and helpers that the tests of AutoBid-Channels-v0 share."""

import numpy as np

from autobid_env.channels.campaign.config import DEFAULT_CHANNELS

ENV_ID = "AutoBid-Channels-v0"
CHANNEL_NAMES = [channel["name"] for channel in DEFAULT_CHANNELS]
SMALL = {"impressions": 8000, "ticks": 8, "days": 4, "budget": 500}
SINGLE_CHANNEL = {"name": "only", "share": 1, "rate": 0.02, "price": 50, "spread": 0.6}


def get_impressions(problem, seed, day=0):
    """Return each channel's true rates, prices to beat and ticks, for a single seat."""
    simulator = problem.build(1, 1)
    simulator.reset(np.arange(1), np.uint64([seed]), np.ones((1, 1), bool))
    multipliers = np.zeros((problem.steps, 1, problem.action_size))
    return [
        simulator.get_impressions(0, 0, channel_index, day, multipliers)
        for channel_index in range(problem.action_size)
    ]
