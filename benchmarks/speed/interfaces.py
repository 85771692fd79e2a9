"""Time every environment, and every size of AutoBid-v0, through every library's interface."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np

from autobid_env.base.registry import make_config
from autobid_env.utils.compile_cache import get_cache_directory
from benchmarks.inputs import CHANNELS, FEED, MARKET, RANDOMIZED, make_settings_by_id, shorten_id
from benchmarks.speed.cases import (
    CONTINUOUS_ACTION,
    make_evaluation_case,
    make_gym_case,
    make_pettingzoo_case,
    make_sb3_case,
    make_vector_case,
)
from benchmarks.speed.harness import Harness
from benchmarks.speed.sizes import SIZES
from benchmarks.tables import print_table

NAMESPACE_PREFIX = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
COLUMNS = ["`gym.make`", "`make_vec`", "SB3", "PettingZoo", "RLlib", "`evaluate`"]
SINGLE, VECTOR, SB3, PETTINGZOO, RLLIB, EVALUATE = COLUMNS


def run_suite(harness: Harness) -> None:
    sampled_settings = make_settings_by_id(sample=0.05)
    sampled_settings[CHANNELS]["seats"] = 1  # PettingZoo then has as many seats as `gym.make`.
    training_setups = {
        shorten_id(env_id): (env_id, 64, settings) for env_id, settings in sampled_settings.items()
    }
    full_day_setups = {size: (MARKET, 2, settings) for size, settings in SIZES.items()}
    del full_day_setups["6 seats"], full_day_setups["12 seats"]
    cases = {}
    for name, (env_id, num_envs, settings) in (training_setups | full_day_setups).items():
        cases[name, SINGLE] = make_gym_case(env_id, **settings)
        cases[name, VECTOR] = make_vector_case(env_id, num_envs, **settings)
        if find_spec("stable_baselines3"):
            cases[name, SB3] = make_sb3_case(env_id, num_envs, **settings)
        if find_spec("pettingzoo"):
            cases[name, PETTINGZOO] = make_pettingzoo_case(env_id, **settings)
        if "sample" not in settings:  # Evaluation simulates every impression.
            cases[name, EVALUATE] = make_evaluation_case(env_id, num_envs, **settings)
    durations = harness.time_cases(cases, round_factor=0.5)
    durations |= {
        (name, RLLIB): seconds
        for name, seconds in _time_rllib(training_setups | full_day_setups).items()
    }

    for title, names in (
        ("ms an episode, in training", training_setups),
        ("ms a full day", full_day_setups),
    ):
        rows = [
            [name, *(1000 * durations.get((name, column), float("nan")) for column in COLUMNS)]
            for name in names
        ]
        print_table([title, *COLUMNS], rows, durations["Y"] if names is full_day_setups else None)
    ratio = durations[shorten_id(FEED), EVALUATE] / durations[shorten_id(FEED), VECTOR]
    harness.record_target(
        "Feed: `evaluate` takes at most 4 times `make_vec`'s time", ratio, ratio <= 4
    )
    _time_all_seats(harness)
    _time_randomized_market(harness)


def _time_all_seats(harness: Harness) -> None:
    """The rivals bid what the controlled seats bid, so both cases run the same auctions."""
    ratio = make_config(MARKET).action_base ** CONTINUOUS_ACTION
    for name, num_envs, sample in (("full days", 2, 1.0), ("sample=0.05", 64, 0.05)):
        make_case = partial(make_vector_case, MARKET, num_envs, sample=sample)
        cases = {1: make_case(rivals=f"constant:ratio={ratio}"), 48: make_case(controlled="all")}
        durations = harness.time_cases(cases, round_factor=0.5)
        time_ratio = 48 * durations[48] / durations[1]  # A case counts one episode per row.
        target = f"48 seats in `make_vec` take at most 1.25 times one seat's time, {name}"
        harness.record_target(target, time_ratio, time_ratio <= 1.25)


def _time_randomized_market(harness: Harness) -> None:
    """Absent rivals count as bids of 0, so a second case has all rivals. Each run has new seeds."""

    def make_case(env_id, **settings):
        envs = gym.make_vec(env_id, 64, sample=0.05, **settings)
        actions, config = np.full((64, 1), CONTINUOUS_ACTION, np.float32), envs.config
        seeds = itertools.count(0, 64)

        def run_episodes():
            envs.reset(seed=next(seeds))
            for _ in range(config.steps):
                info = envs.step(actions)[4]
            impressions = info.get("sampled_impressions", np.full(64, config.impressions))
            return np.sum(impressions * (config.seats + info.get("sampled_outside_bids", 0)))

        return run_episodes

    cases = {
        "as registered": make_case(RANDOMIZED),
        "with all rivals": make_case(RANDOMIZED, rival_participation=1),
    }
    durations = harness.time_cases(cases | {MARKET: make_case(MARKET)}, round_factor=0.5)
    for name in cases:
        ratio = durations[name] / durations[MARKET]
        target = f"Randomized {name} takes at most twice AutoBid-v0's time per bid"
        harness.record_target(target, ratio, ratio <= 2)


def _time_rllib(cases: dict) -> dict[str, float]:
    """Ray probes external addresses at start-up, so it runs in a loopback-only namespace."""
    is_available = find_spec("ray") and find_spec("torch") and shutil.which("unshare")
    if not is_available or subprocess.run([*NAMESPACE_PREFIX, "true"]).returncode:
        print("RLlib is left out: it needs the rllib extra and a network namespace.\n")
        return {}
    with tempfile.TemporaryDirectory() as temporary_directory:  # Ray's socket paths must be short.
        Path(temporary_directory, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "NUMBA_CACHE_DIR": str(get_cache_directory().parent),
            "HOME": temporary_directory,
            "RAY_TMPDIR": temporary_directory,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        script, output_path = (
            Path(__file__).with_name("rllib_runner.py"),
            Path(temporary_directory, "seconds.json"),
        )
        command = [*NAMESPACE_PREFIX, sys.executable, script, json.dumps(cases), output_path]
        subprocess.run(command, env=os.environ | environment, stdout=sys.stderr, check=True)
        return json.loads(output_path.read_text())
