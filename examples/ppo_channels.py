"""Train Stable-Baselines3's PPO on channels or on platforms, and compare it with baselines.

Needs the `sb3` extra.
"""

import copy

import torch
import typer
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import autobid_env

ENV_COUNT = 128

SETUPS = {
    "channels": (
        "AutoBid-Channels-v0",
        {"sample": 0.05},
        0.99,
        ["random", "unified", "base-offset"],
    ),
    "platforms": ("AutoBid-Platforms-v0", {}, 0.9, ["random", "even-split", "sgd-ucb"]),
}


def main(problem: str, steps: int = 2_000_000, episodes: int = 96, seed: int = 0):
    torch.set_num_threads(1)  # The networks are too small to gain from more threads.
    env_id, training_settings, gamma, baselines = SETUPS[problem]
    env = VecNormalize(
        autobid_env.sb3_vec_env(env_id, n_envs=ENV_COUNT, **training_settings), gamma=gamma
    )
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=96,
        batch_size=1024,
        n_epochs=4,
        learning_rate=lambda remaining: 2e-3 * max(remaining, 0),  # `remaining` can be negative.
        gamma=gamma,
        gae_lambda=0.9,
        policy_kwargs={"log_std_init": -2.0},
        seed=seed * ENV_COUNT,  # Environment i adds i, so no two seeds share a day.
        device="cpu",
    )
    untrained = copy.deepcopy(model.policy)
    model.learn(steps)

    policies = {"ppo": model, "untrained": untrained} | {name: name for name in baselines}
    table = autobid_env.evaluate(policies, env_id, episodes, progress=True)
    print(table)
    for baseline in ("random", "untrained"):
        gain = table.difference("ppo", baseline)
        print(
            f"PPO over {baseline}: {gain.mean:+.0f}, "
            f"95% interval {gain.low:+.0f} to {gain.high:+.0f}"
        )


if __name__ == "__main__":
    typer.run(main)
