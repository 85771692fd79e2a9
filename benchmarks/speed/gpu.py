"""Time the CUDA backend against its targets. It needs a GPU."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import gymnasium as gym
import torch

import autobid_env
from autobid_agents.devices import resolve_device
from autobid_agents.method import UPDATES_PER_ROUND
from autobid_agents.online.ppo import PPO
from autobid_agents.training.data import collect_standard_data
from autobid_agents.training.trainer import Trainer
from benchmarks.tables import print_table

ROW_COUNT, EVALUATION_DAYS = 16_384, 2400
TRAINING_TIMEOUT = 60.0


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the minimum of two runs, after one that compiles."""
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        function()
        torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations[1:])


def run_episodes(envs: gym.vector.VectorEnv) -> None:
    envs.reset(seed=0)
    actions = torch.zeros((envs.num_envs, 1), device=envs.device)
    for _ in range(envs.config.steps):
        envs.step(actions)


def measure_days_per_second(env_id: str, row_count: int, device: str, **settings: object) -> float:
    envs = gym.make_vec(env_id, row_count, device=device, **settings)
    return row_count / measure_seconds(partial(run_episodes, envs))


def evaluate_without_cache() -> None:
    with tempfile.TemporaryDirectory() as directory:
        target = "autobid_env.evaluation.oracle_jobs.get_cache_directory"
        with mock.patch(target, return_value=Path(directory)):
            autobid_env.evaluate("pacer", episodes=EVALUATION_DAYS, device="cuda")


def make_ppo_trainer(device: str, **settings: object) -> Trainer:
    method = PPO.sized("gpu", **settings)
    trajectories = collect_standard_data(method, None, {}, 1)
    method = method.for_data(trajectories)
    return Trainer(method, *method.prepare(trajectories, resolve_device(device)), seed=0)


def measure_training_steps_per_second(trainer: Trainer) -> float:
    """Return the environment steps per second of rounds that include rollouts and updates."""
    rollout_count = UPDATES_PER_ROUND // trainer.method.updates_per_rollout
    step_count = rollout_count * trainer.data.columns["reward"].numel()
    return step_count / measure_seconds(trainer.run_round)


def train_and_evaluate_ppo(device: str, **settings: object) -> tuple[float, float, float]:
    """Return the seconds of a training run, the share of its updates done, and its oracle share."""
    start_time = time.perf_counter()
    trainer = make_ppo_trainer(device, **settings)
    method = trainer.method
    while trainer.step < method.steps and time.perf_counter() - start_time < TRAINING_TIMEOUT:
        trainer.run_round()
    seconds = time.perf_counter() - start_time
    (result,) = autobid_env.evaluate(method.agent(trainer.network, trainer.spec), device=device)
    return seconds, trainer.step / method.steps, result.of_oracle


def main() -> None:
    measure_market = partial(measure_days_per_second, "AutoBid-v0")
    rows = [
        ["full days per second, one CPU core", measure_market(16, "cpu"), ""],
        ["full days per second", measure_market(ROW_COUNT, "cuda"), "20,000"],
        [
            "million steps per second at sample=0.05",
            48e-6 * measure_market(ROW_COUNT, "cuda", sample=0.05),
            "10",
        ],
        [
            "the same in AutoBid-Randomized-v0",
            48e-6
            * measure_days_per_second("AutoBid-Randomized-v0", ROW_COUNT, "cuda", sample=0.05),
            "",
        ],
        ["seconds for 2,400 days with the oracle", measure_seconds(evaluate_without_cache), "5"],
    ]
    training_rate = measure_training_steps_per_second(
        make_ppo_trainer("cuda", impression_share=0.05)
    )
    seconds, update_share, oracle_share = train_and_evaluate_ppo("cuda")
    rows += [
        ["million steps per second at sample=0.05, training PPO", 1e-6 * training_rate, "4"],
        ["seconds to train PPO from scratch", seconds, "60"],
        ["% of its updates done before the timeout", 100 * update_share, ""],
        ["% of the oracle that it reaches", 100 * oracle_share, "90"],
    ]
    print_table([torch.cuda.get_device_name(), "measured", "target"], rows)


if __name__ == "__main__":
    main()
