"""Time collecting, importing and replaying at full size. It needs about 15 GB of disk."""

import gzip
import os
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import typer

import autobid_env
from benchmarks.inputs import RAW_LOG, enter_temporary_directory, write_log
from benchmarks.processes import AUTOBID, measure_process
from benchmarks.speed.harness import measure_median_seconds

LOG_ROW_COUNT = 50_000_000
REPLAY_SCRIPT = (
    "import autobid_env; autobid_env.evaluate('pacer', 'AutoBid-Replay-v0', oracle=False, **{})"
)
CONVERTER_SCRIPT = """
import sys, pandas
sys.path.insert(0, {!r})
from bidding_train_env.train_data_generator.train_data_generator import TrainDataGenerator
TrainDataGenerator()._generate_train_data(pandas.read_csv("raw.csv"))
"""


def time_process(label: str, *arguments: object) -> float:
    seconds, megabytes = measure_process(*arguments)
    print(f"{label}: {seconds:.1f} s, {megabytes:,.0f} MB", flush=True)
    return seconds


def write_raw_log(path: str, source: Path) -> int:
    """Write one full-size period by repeating the rows of `source`. Return the row count."""
    header, _, rows = gzip.decompress(source.read_bytes()).partition(b"\n")
    repeat_count = round(24_000_000 / rows.count(b"\n"))
    with open(path, "wb") as file:
        file.writelines([header + b"\n", *[rows] * repeat_count])
    return repeat_count * rows.count(b"\n")


def run_vector_env(settings: dict, _: int) -> None:
    """Run each episode once. Seed s replays episode s."""
    envs, actions = gym.make_vec("AutoBid-Replay-v0", 100, **settings), np.zeros((100, 1))
    for first_seed in range(0, LOG_ROW_COUNT // settings["episode_size"], 100):
        envs.reset(seed=first_seed)
        for _ in range(48):
            envs.step(actions)


def run_evaluation(settings: dict, _: int) -> None:
    autobid_env.evaluate("pacer", "AutoBid-Replay-v0", oracle=False, **settings)


def time_replay() -> None:
    write_log("log.csv", LOG_ROW_COUNT)
    variants = {
        "sorted by campaign and time": {},
        "as it comes": {"columns": {"time": None, "campaign": None}, "episode_size": 500_000},
    }
    for name, variant_settings in variants.items():
        settings = {"log": "log.csv", "budget": 500_000, **variant_settings}
        time_process(
            f"first read and replay of {LOG_ROW_COUNT:,} rows, {name}",
            "-c",
            REPLAY_SCRIPT.format(settings),
        )
    for size in (500_000, 1000):
        variant_settings = settings | {"episode_size": size, "budget": 1e12}
        speeds = [
            LOG_ROW_COUNT / measure_median_seconds(partial(function, variant_settings), 3) / 1e6
            for function in (run_vector_env, run_evaluation)
        ]
        text = "{:.0f} million rows/s through make_vec, {:.0f} through evaluate".format(*speeds)
        print(f"cached replay in episodes of {size:,}: {text}")
    os.remove("log.csv")


def time_import(raw_log: Path, auctionnet: Path | None) -> None:
    measure_process(AUTOBID, "import", raw_log, "--out", "small.parquet")  # This run compiles.
    row_count = write_raw_log("raw.csv", raw_log)
    os.sync()
    import_seconds = time_process(
        f"import of {row_count:,} rows", AUTOBID, "import", "raw.csv", "--out", "raw.parquet"
    )
    if auctionnet:
        converter_seconds = time_process(
            "AuctionNet's converter",
            "-c",
            CONVERTER_SCRIPT.format(str(auctionnet / "strategy_train_env")),
        )
        print(f"AuctionNet takes {converter_seconds / import_seconds:.1f} times as long.")
    os.remove("raw.csv")


def time_collect() -> None:
    policies = ["constant", "pid", "pacer", "online-lp", "random"]
    options = ["--episodes", "10417", "--noise", "0.2", "--workers", "2", "--out", "days.parquet"]
    time_process("collect of 500,016 trajectories", AUTOBID, "collect", *policies, *options)


def main(auctionnet: Path | None = None, raw_log: Path = RAW_LOG, only: str = ""):
    """Run all suites, or with --only one of replay, import and collect."""
    raw_log, auctionnet = raw_log.resolve(), auctionnet and auctionnet.resolve()
    suites = {
        "replay": time_replay,
        "import": lambda: time_import(raw_log, auctionnet),
        "collect": time_collect,
    }
    with enter_temporary_directory():
        for name in [only] if only else suites:
            suites[name]()


if __name__ == "__main__":
    typer.run(main)
