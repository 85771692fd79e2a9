"""Time cached replays of a complete log, of the same log censored, and with bid shading."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np

import autobid_env
from benchmarks.speed.harness import Harness
from benchmarks.speed.log_reading import write_log
from benchmarks.tables import print_table

ENV_ID, EPISODE_COUNT = "AutoBid-Replay-v0", 30


def run_vector_env(envs: gym.vector.VectorEnv, row_count: int) -> int:
    envs.reset(seed=0)
    while not envs.step(np.zeros((EPISODE_COUNT, 1)))[2].all():
        pass
    return row_count


def run_evaluation(settings: dict, row_count: int) -> int:
    autobid_env.evaluate("pacer", ENV_ID, **settings)
    return row_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    row_count, cases = parser.parse_args().rows, {}
    with tempfile.TemporaryDirectory() as directory:
        os.environ["AUTOBID_LOG_CACHE"] = directory
        complete, censored = Path(directory, "complete.csv"), Path(directory, "censored.csv")
        write_log(complete, row_count, 1)
        write_log(censored, row_count, 1, is_censored=True)
        logs = {
            "complete": {"log": complete},
            "censored": {"log": censored},
            "shaded": {"log": complete, "pricing": "first-price", "bid_shading": True},
        }
        for name, settings in logs.items():
            settings |= {"budget": 1e9, "cpa": 3}
            envs = gym.make_vec(ENV_ID, EPISODE_COUNT, **settings)
            cases[name, "make_vec"] = partial(run_vector_env, envs, row_count)
            cases[name, "evaluate"] = partial(run_evaluation, settings, row_count)
        seconds = Harness(1, {}).time_cases(cases)
    interfaces = ["make_vec", "evaluate"]
    rows = [[name, *(1e-6 / seconds[name, key] for key in interfaces)] for name in logs]
    print_table(["million rows per second", *interfaces], rows, seconds["Y"])


if __name__ == "__main__":
    main()
