"""Compare threads with processes, and time workers. Only this suite needs two cores."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import autobid_env
from benchmarks.inputs import MARKET
from benchmarks.speed.cases import make_vector_case
from benchmarks.speed.harness import Harness, measure_median_seconds
from benchmarks.tables import print_table

BATCHES = [(64, 1, 1), (64, 0.05, 10), (256, 0.05, 3)]
"""Each entry is (number of environments, sample, repeat count)."""


def run_suite(harness: Harness) -> None:
    context, rows = multiprocessing.get_context("spawn"), []
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        for num_envs, sample, repeat_count in BATCHES:
            half_batch, ratios = (manager.Barrier(2), num_envs // 2, sample, repeat_count), []
            for _ in range(3):
                futures = [pool.submit(_time_after_barrier, *half_batch) for _ in range(2)]
                process_seconds = np.mean([future.result() for future in futures])
                ratios.append(
                    _time_batch(num_envs, sample, repeat_count, threads=2) / process_seconds
                )
            rows.append([f"{num_envs} markets, `sample={sample}`", *sorted(ratios)])
    print_table(["two threads over two processes", "min", "median", "max"], rows)

    policies = ["constant", "pid", "pacer", "online-lp"]
    seconds = measure_median_seconds(
        lambda seed: autobid_env.tournament(policies, seed=seed, workers=2), 1
    )
    print(f"On two workers, a tournament of four rules over 480 days takes {seconds:.2f} s.\n")


def _time_after_barrier(barrier, *batch) -> float:
    make_vector_case(MARKET, 1)()
    barrier.wait()
    return _time_batch(*batch)


def _time_batch(num_envs: int, sample: float, repeat_count: int, threads: int = 1) -> float:
    case = make_vector_case(MARKET, num_envs, sample=sample, threads=threads)
    return measure_median_seconds(lambda _: case(), repeat_count)
