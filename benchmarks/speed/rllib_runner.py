"""Time episodes in RLlib's env runner, with random actions. `interfaces.py` runs this script."""

import json
import sys
import time
from pathlib import Path

import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner


def measure_episode_seconds(env_id: str, num_envs: int, settings: dict) -> float:
    config = PPOConfig().environment(f"autobid_env:{env_id}", env_config=settings)
    config.env_runners(
        num_envs_per_env_runner=num_envs, gym_env_vectorize_mode="vector_entry_point"
    )
    runner, durations = SingleAgentEnvRunner(config=config), []
    for _ in range(2):
        start_time = time.perf_counter()
        episodes = runner.sample(num_episodes=num_envs, random_actions=True)
        durations.append((time.perf_counter() - start_time) / len(episodes))
    return min(durations)


if __name__ == "__main__":
    ray.init(num_cpus=1, include_dashboard=False, resources={"TPU": 0})
    cases = json.loads(sys.argv[1])
    Path(sys.argv[2]).write_text(
        json.dumps({name: measure_episode_seconds(*case) for name, case in cases.items()})
    )
