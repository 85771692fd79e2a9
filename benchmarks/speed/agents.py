"""Time the evaluation and training of the reference agents. Use an idle machine."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import torch
import typer
from tabulate import tabulate

import autobid_env
from autobid_agents import naming
from autobid_agents.devices import resolve_device
from autobid_agents.iql import IQL
from autobid_agents.training.trainer import Trainer
from autobid_env import data
from autobid_env.base import plugins
from autobid_env.base.settings import parse_pairs
from autobid_env.bidding.market.standard_data import STANDARD_DATA
from benchmarks.speed.harness import measure_median_seconds

app = typer.Typer(add_completion=False)


@app.command("throughput")
def measure_throughput(episodes: int = 48, updates: int = 500):
    """Compare evaluation times with that of `pacer`, and IQL's update rate with d3rlpy's."""
    seconds = {
        name: measure_median_seconds(
            lambda seed, name=name: autobid_env.evaluate(
                name, episodes=episodes, seed=seed, oracle=False
            ),
            repeat_count=3,
        )
        for name in ("pacer", "bc", "iql", "dt", "gave", "diffbid")
    }
    for name, duration in seconds.items():
        print(
            f"{name}: {duration / episodes * 1e3:.1f} ms a day, "
            f"{duration / seconds['pacer']:.2f} of pacer"
        )
    with tempfile.TemporaryDirectory() as directory:
        data.collect(
            out=(path := Path(directory, "days.parquet")), **STANDARD_DATA | {"episodes": 100}
        )
        for threads in (1, 2):
            torch.set_num_threads(threads)
            our_rate, d3rlpy_rate = (
                _measure_update_rate(path, updates),
                _measure_d3rlpy_update_rate(path, updates),
            )
            print(f"{threads} thread(s): {our_rate:.0f} updates a second, d3rlpy {d3rlpy_rate:.0f}")
            if threads == 1:
                ratio = our_rate / d3rlpy_rate
                status = "met" if ratio >= 2 else "MISSED"
                print(f"Target: 2 times d3rlpy's rate on one thread: {ratio:.2f}, {status}")


@app.command("sizes")
def measure_sizes(
    device: str = "cuda",
    size: str = "paper",
    only: list[str] | None = None,
    pairs: Annotated[list[str] | None, typer.Option("--set")] = None,
    seconds: float = 3.0,
):
    """Print each method's updates per second, and the projected hours of its whole training.

    After one round of warm-up, whole rounds are timed for at least `seconds`.
    """
    with tempfile.TemporaryDirectory() as directory:
        rows = []
        for name in only or plugins.get_entry_points(plugins.AGENTS):
            if size != "small" and size not in naming.find(name).sizes:
                continue
            method = naming.find(name).sized(size, **parse_pairs(pairs or []))
            if not (path := Path(directory, f"{method.standard['env']}.parquet")).exists():
                data.collect(out=path, **{**method.standard, "episodes": 100})
            trajectories = data.read_trajectories(path)
            method = method.for_data(trajectories)
            trainer = Trainer(method, *method.prepare(trajectories, resolve_device(device)), 0)
            trainer.run_round()
            start_time, start_step = time.perf_counter(), trainer.step
            while time.perf_counter() - start_time < seconds and trainer.step < method.steps:
                trainer.run_round()  # Reading the losses waits for the device.
            rate = (trainer.step - start_step) / (time.perf_counter() - start_time)
            is_captured = trainer.graph is not None and trainer.graph.is_captured
            parameter_count = sum(
                parameter.numel()
                for parameter in trainer.network.parameters()
                if parameter.requires_grad
            )
            hours = method.steps / rate / 3600
            rows.append(
                [f"`{name}`", f"{parameter_count:,}", f"{method.steps:,}", rate, hours, is_captured]
            )
    header = ["agent", "weights", "updates", "a second", "hours, projected", "CUDA graph"]
    print(tabulate(rows, header, "pipe", floatfmt=".2f"))


def _measure_update_rate(path, updates):
    method = IQL.sized("paper", steps=updates)  # These are d3rlpy's default sizes.
    trainer = Trainer(method, *method.prepare(data.read_trajectories(path), torch.device("cpu")), 0)
    start_time = time.perf_counter()
    while trainer.step < updates:
        trainer.run_round()
    return updates / (time.perf_counter() - start_time)


def _measure_d3rlpy_update_rate(path, updates):
    import d3rlpy

    dataset = d3rlpy.dataset.MDPDataset(**data.to_d3rlpy(path))
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    iql = d3rlpy.algos.IQLConfig(observation_scaler=scaler).create("cpu:0")
    logging_options = {
        "logger_adapter": d3rlpy.logging.NoopAdapterFactory(),
        "show_progress": False,
    }
    update_times = []
    iql.fit(
        dataset,
        updates,
        updates,
        callback=lambda *_: update_times.append(time.perf_counter()),
        **logging_options,
    )
    return (updates - 1) / (update_times[-1] - update_times[0])


if __name__ == "__main__":
    app()
