"""Time a `BatchController` of 100,000 campaigns, and measure its process's peak memory."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from autobid_env import BatchController
from benchmarks.speed.harness import Harness
from benchmarks.tables import print_table

CAMPAIGN_COUNT, TICK_COUNT, PATH = 100_000, 60, "batch-controller.npz"
LIMITS = {"tick, CPU s": 1, "save, CPU s": 2, "restore, CPU s": 2, "peak memory, MB": 500}


def run_suite(harness: Harness) -> None:
    """Each step has a new process, as after a restart. The first ones fill the compile cache."""
    rows, context = [], multiprocessing.get_context("spawn")
    for policy in ("planner", "pacer"):
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            for campaign_count in (100, CAMPAIGN_COUNT):
                tick, save, first_peak = pool.submit(run_and_save, policy, campaign_count).result()
                restore, second_peak = pool.submit(restore_and_run).result()
        rows.append([policy, tick, save, restore, max(first_peak, second_peak)])
    print_table([f"{CAMPAIGN_COUNT:,} campaigns", *LIMITS], rows)
    for column, (name, limit) in enumerate(LIMITS.items(), 1):
        value, policy = max((row[column], row[0]) for row in rows)
        target = f"BatchController: {name} is at most {limit}"
        harness.record_target(target, value, value <= limit, policy)


def run_and_save(policy: str, campaign_count: int) -> tuple[float, float, float]:
    """Return the median CPU seconds of a tick, those of a save, and the peak MB."""
    rng = np.random.default_rng(0)
    budgets, cpas = rng.uniform(3e4, 9e4, campaign_count), rng.uniform(60, 130, campaign_count)
    batch = BatchController(
        policy, budget=budgets, cpa=cpas, impressions=500_000, mean_value=5e-4, days=30
    )
    tick_seconds = [measure_tick(batch, rng) for _ in range(TICK_COUNT)]
    start_time = time.process_time()
    batch.save(PATH)
    return np.median(tick_seconds), time.process_time() - start_time, get_peak_megabytes()


def restore_and_run() -> tuple[float, float]:
    """Return the CPU seconds of a restore, and the peak MB after a further tick."""
    start_time = time.process_time()
    batch = BatchController.load(PATH)
    seconds = time.process_time() - start_time
    measure_tick(batch, np.random.default_rng(1))
    return seconds, get_peak_megabytes()


def measure_tick(batch: BatchController, rng: np.random.Generator) -> float:
    """Time the multipliers, the report, and late conversions and costs for the previous tick."""
    start_time = time.process_time()
    multipliers, tick = batch.multiplier(), batch.tick
    seconds = time.process_time() - start_time
    bids = np.minimum(multipliers * 5e-4, 0.15)
    wins = rng.poisson(10_000 * (bids / 0.15) ** 2)
    totals = {"wins": wins, "cost": wins * bids * 2 / 3, "value": wins * 5e-4}
    totals["conversions"] = rng.poisson(totals["value"])
    start_time = time.process_time()
    batch.record(tick=tick, impressions=10_000, mean_value=5e-4, **totals)
    batch.record(tick=max(tick - 1, 0), cost=totals["cost"], conversions=totals["conversions"])
    return seconds + time.process_time() - start_time


def get_peak_megabytes() -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6
