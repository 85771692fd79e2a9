"""The hindsight oracle: the fractional knapsack over the segments of all days and platforms."""

import numpy as np

from autobid_env.channels.knapsack import compute_max_score
from autobid_env.channels.platforms.config import PlatformsConfig
from autobid_env.channels.platforms.simulator import PlatformsSimulator
from autobid_env.utils.types import Array


def compute_oracle_scores(config: PlatformsConfig, seeds: Array) -> Array:
    """Return each episode's highest expected score, which does not depend on `config.action`."""
    num_envs, total_budget = len(seeds), config.budget * config.days
    simulator = PlatformsSimulator(config, num_envs, 1)
    simulator.reset(np.arange(num_envs), seeds, np.ones((num_envs, 1), bool))
    scores = [
        compute_max_score(segments, total_budget, config.cpa, "cost-cap", config.gamma)
        for segments in map(simulator.get_segments, range(num_envs))
    ]
    return np.array(scores)
