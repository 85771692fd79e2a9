"""Train one RLlib PPO policy in all 48 seats at once, and enter its checkpoint in a tournament.

Needs the `rllib` extra.
"""

from pathlib import Path

import typer
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

import autobid_env


def main(iterations: int = 20, episodes: int = 96, out: Path = Path("rllib-multi")):
    register_env(
        "market", lambda settings: ParallelPettingZooEnv(autobid_env.parallel_env(**settings))
    )
    config = (
        PPOConfig()
        .environment("market", env_config={"sample": 0.05})
        .env_runners(num_env_runners=0)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .multi_agent(count_steps_by="agent_steps")
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64]))
        .training(train_batch_size_per_learner=2 * 48 * 48, minibatch_size=512, num_epochs=4)
        .training(lr=2e-3, gamma=1.0, lambda_=0.9, vf_clip_param=1e4)
        .debugging(seed=0)
    )
    algorithm = config.build_algo()
    for iteration in range(iterations):
        score = algorithm.train()["env_runners"].get("episode_return_mean")
        print(f"iteration {iteration + 1}: all seats' scores sum to {score}")
    algorithm.save_to_path(out.resolve())
    algorithm.stop()
    print(autobid_env.tournament([out, "pacer", "pid"], episodes=episodes))


if __name__ == "__main__":
    typer.run(main)
