"""A feed problem with a known answer: only an expensive ad in the top slot earns reward."""

import numpy as np

from autobid_env.base.registry import make_config
from autobid_env.data.trajectories import make_table, write_trajectories
from autobid_env.feed.observations import PRICE, SCREEN

CONFIG = make_config("AutoBid-Feed-v0", slots=2, history=2, target_share=0.25)
TINY_SETTINGS = {
    name: {"hidden_size": 16, "embedding_size": 8, "batch_size": 64}
    for name in ("crossdqn", "dear")
}


def make_observations(is_expensive, rng):
    observations = 0.1 * rng.standard_normal(
        (len(is_expensive), len(CONFIG.features())), np.float32
    )
    CONFIG.layout.queues(observations)[:, 1, 0, PRICE] = 2 * is_expensive
    return observations


def write_dataset(path, visits=3000):
    rng = np.random.default_rng(0)
    is_expensive, top_ad, bottom_ad = rng.integers(2, size=(3, 2 * visits))
    steps = np.tile([0, 1], visits)
    columns = {
        "episode": np.arange(visits).repeat(2),
        "seat": 0 * steps,
        "step": steps,
        "done": steps == 1,
        "policy": ["toy"] * len(steps),
        "observation": make_observations(is_expensive, rng),
        "action": (2 * top_ad + bottom_ad)[:, None],
        "reward": top_ad * (2.0 * is_expensive - 1) - bottom_ad,
        "clicked_slot": rng.integers(-1, 2, len(steps)),
    }
    columns["observation"][:, SCREEN] = steps
    metadata = {"env": None, "config": {"target_share": 0.25}, "observation": "default"}
    metadata |= {"policies": ["toy"], "features": [feature.name for feature in CONFIG.features()]}
    write_trajectories(path, [make_table(columns)], metadata)
    return path


def compute_action_errors(agent):
    """Return each chosen pattern minus the optimal pattern."""
    is_expensive = np.arange(20) % 2
    return (
        agent.act(make_observations(is_expensive, np.random.default_rng(1)), np.arange(20), {})
        - 0b10 * is_expensive
    )
