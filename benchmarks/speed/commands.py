"""Time each command as a new process, and in this process, which excludes the start-up."""

import contextlib
import io
import math
import os
import shlex
import time
from pathlib import Path

from autobid_env.base.registry import ENVIRONMENTS
from autobid_env.cli.main import app
from autobid_env.data import collect
from benchmarks.inputs import (
    FEED,
    PLATFORMS,
    RAW_LOG,
    REPLAY,
    make_replay_settings,
    shorten_id,
    write_spend_report,
)
from benchmarks.processes import AUTOBID, measure_process
from benchmarks.speed.harness import Harness
from benchmarks.speed.yardstick import measure_yardstick
from benchmarks.tables import print_table

POLICIES = "constant pid pacer online-lp"
TRAINING_OPTIONS = "--data days.parquet --set steps=1000 --episodes 0"


def make_command_lines() -> dict[str, str]:
    """Write the input files, and return each row's arguments. `{n}` is a new number per run."""
    write_spend_report("4.csv", 4)
    write_spend_report("100.csv", 100)
    collect(POLICIES.split(), "days.parquet", episodes=8)
    command_lines = {"`list`": "list"}
    for env_id in ENVIRONMENTS:
        policy = {PLATFORMS: "sgd-ucb", FEED: "rank-score"}.get(env_id, "constant")
        episodes, extra_options = (2000 if env_id == FEED else 4), ""
        if env_id == REPLAY:
            settings = make_replay_settings(250_000, 1_000_000)
            del settings["columns"]
            extra_options = " ".join(f"--set {key}={value}" for key, value in settings.items())
        name = f"`evaluate`, {episodes:,} episodes of {shorten_id(env_id)}"
        command_lines[name] = (
            f"evaluate {policy} --env {env_id} --episodes {episodes} --seed {{n}} {extra_options}"
        )
    command_lines |= {
        "`tournament`, 4 rules, 96 days": f"tournament {POLICIES} --episodes 96",
        "`tournament`, 4 days of 500 seats": f"tournament {POLICIES} --episodes 4 --set seats=500",
        "`collect`, 96 days of 48 seats": f"collect {POLICIES} --episodes 96 --out {{n}}.parquet",
        "`train bc`, 1,000 updates on 8 days": f"train bc {TRAINING_OPTIONS} --out {{n}}",
        "`benchmark`, the shipped rows": "benchmark --out {n}",
        "`benchmark` of a rule, 24 days": "benchmark pacer --episodes 24 --out {n}",
        "`split`, 4 channels, 90 days": "split 4.csv --budget 5000",
        "`split`, 100 channels, 90 days": "split 100.csv --budget 120000",
    }
    if RAW_LOG.exists():
        command_lines["`import`, a small raw log"] = (
            f"import {shlex.quote(str(RAW_LOG))} --out raw-{{n}}.parquet"
        )
    return command_lines


def run_suite(harness: Harness) -> None:
    """The first run compiles, and is excluded. Each run has a new seed, so no oracle is cached."""
    rows, first_number = [], time.time_ns() // 1000
    for name, line in make_command_lines().items():
        warm_up_arguments, local_arguments, process_arguments = (
            shlex.split(line.format(n=first_number + n)) for n in range(3)
        )
        _measure_in_process(warm_up_arguments)
        rows.append(
            [
                name,
                _measure_in_process(local_arguments),
                *measure_process(AUTOBID, *process_arguments),
            ]
        )
    print_table(["`autobid`", "s, in Python", "s, as a command", "MB"], rows, measure_yardstick())
    ratio = _compare_start_up(harness.released_checkout) if harness.released_checkout else math.nan
    harness.record_target("`evaluate` starts in half of 76fd1d4's time", ratio, ratio <= 0.5)


def _compare_start_up(released_checkout: Path) -> float:
    """Return the ratio of the minimum times of a tiny evaluation. The first runs are cold."""
    arguments = shlex.split("evaluate constant --episodes 2 --no-oracle")
    durations = {checkout: [] for checkout in (Path(__file__).parents[2], released_checkout)}
    for _ in range(6):
        for checkout, values in durations.items():
            environment = {
                "PYTHONPATH": os.pathsep.join(map(str, [checkout, checkout / "agents"])),
                "PYTHONPYCACHEPREFIX": str(Path("bytecode").resolve()),
                "PYTHONDONTWRITEBYTECODE": "",
            }
            values.append(measure_process(AUTOBID, *arguments, **environment)[0])
    seconds, released_seconds = map(min, durations.values())
    return seconds / released_seconds


def _measure_in_process(arguments: list[str]) -> float:
    start_time = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        app(arguments, standalone_mode=False)
    return time.perf_counter() - start_time
