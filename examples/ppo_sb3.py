"""Train Stable-Baselines3's PPO on sampled days, then evaluate it on full, held-out days.

Needs the `sb3` extra. Afterwards, `autobid evaluate ppo.zip pacer` scores the saved model.
"""

import torch
import typer
from stable_baselines3 import PPO

import autobid_env

ENV_COUNT = 256


def main(steps: int = 5_000_000, episodes: int = 480, seed: int = 0, out: str = "ppo.zip"):
    torch.set_num_threads(1)  # The networks are too small to gain from more threads.
    env = autobid_env.sb3_vec_env("AutoBid-v0", n_envs=ENV_COUNT, sample=0.05)
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=48,  # One rollout is one whole day.
        batch_size=1024,
        n_epochs=4,
        learning_rate=lambda remaining: 5e-3 * max(remaining, 0),  # `remaining` can be negative.
        ent_coef=0.01,
        gamma=1.0,  # Rewards sum to the day's expected score.
        gae_lambda=0.9,
        policy_kwargs={"log_std_init": -2.0},  # A change of 0.15 in the action is 23% in the bid.
        seed=seed * ENV_COUNT,  # Environment i adds i, so no two seeds share a day.
        device="cpu",
        verbose=1,
    )
    model.learn(steps, log_interval=50)
    model.save(out)

    table = autobid_env.evaluate([out, "pacer"], episodes=episodes, workers=2, progress=True)
    print(table)
    gain = table.difference(out, "pacer")
    print(f"\nPPO over pacer: {gain.mean:+.2f}, 95% interval {gain.low:+.2f} to {gain.high:+.2f}")


if __name__ == "__main__":
    typer.run(main)
