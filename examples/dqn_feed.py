"""Train Stable-Baselines3's DQN to place a feed's ads at the target ad share.

Needs the `sb3` extra. The users are synthetic.
"""

import numpy as np
import torch
import typer
from stable_baselines3 import DQN

import autobid_env

FEED = "AutoBid-Feed-v0"
ENV_COUNT = 512


class FeedDQN(DQN):
    """Explores at the target share. Uniform patterns are half ads, and would inflate the price."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        actions, state = super().predict(observation, state, episode_start, deterministic=True)
        if deterministic:
            return actions, state
        config, rng = self.env.unwrapped.config, self.action_space.np_random
        shows_ad = rng.random((len(actions), config.slots)) < config.target_share
        is_exploring = rng.random(len(actions)) < self.exploration_rate
        return np.where(is_exploring, shows_ad @ 2 ** np.arange(config.slots), actions), state


def main(
    steps: int = 2_000_000,
    episodes: int = 20_000,
    seed: int = 0,
    out: str = "dqn.zip",
    validation: bool = False,
):
    torch.set_num_threads(1)  # The network is too small to gain from more threads.
    env = autobid_env.add_lagrangian(autobid_env.sb3_vec_env(FEED, ENV_COUNT))
    model = FeedDQN(
        "MlpPolicy",
        env,
        learning_rate=lambda remaining: 1e-3 * max(remaining, 0),  # `remaining` can be negative.
        buffer_size=100_000,  # Stored rewards keep their old penalty, so the buffer is small.
        batch_size=512,
        train_freq=1,
        target_update_interval=50_000,
        gamma=1.0,
        exploration_final_eps=0.3,  # This keeps the values of unused patterns up to date.
        seed=seed * ENV_COUNT,  # Environment i adds i, so no two seeds share a visit.
        device="cpu",
    )
    model.learn(steps)
    model.save(out)
    print(f"Learned price of an ad: {env.multiplier.value:.3f}\n")

    purpose = "validation" if validation else "evaluation"
    print(autobid_env.evaluate([out, "fixed-slots"], FEED, episodes, purpose=purpose, oracle=False))


if __name__ == "__main__":
    typer.run(main)
