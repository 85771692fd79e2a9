"""Time benchmark cases, and record which targets they meet."""

import math
import statistics
import time
from collections.abc import Callable, Hashable
from pathlib import Path

from benchmarks.speed.yardstick import measure_yardstick

TIME_SLICE_SECONDS = 0.008
"""The time that each case gets per round. A slower case accumulates it over several rounds."""
MIN_RUN_COUNT = 8

type Case = Callable[[], float]
"""Does the same work at each call, and returns the number of units of work."""


class Harness:
    def __init__(self, round_count: int, peer_checkouts: dict[str, Path]) -> None:
        self.round_count, self.peer_checkouts, self.target_rows = round_count, peer_checkouts, []
        self.released_checkout: Path | None = None

    def time_cases(self, cases: dict[Hashable, Case], round_factor: float = 1) -> dict:
        """Return each case's minimum CPU seconds per unit, and the yardstick's under "Y".

        Cases are interleaved, so that changes in machine load affect all of them equally. Only
        this thread's time counts, because BLAS threads keep spinning after the case that used them.
        """
        round_count = max(MIN_RUN_COUNT, round(round_factor * self.round_count))
        min_credit = -TIME_SLICE_SECONDS * round_count / MIN_RUN_COUNT
        durations = {name: [] for name in [*cases, "Y"]}
        credits = dict.fromkeys(cases, 0.0)
        for round_index in range(round_count):
            durations["Y"].append(measure_yardstick())
            min_run_count = MIN_RUN_COUNT * round_index // round_count + 1
            for name, case in cases.items():
                credits[name] += TIME_SLICE_SECONDS
                while credits[name] > 0 or len(durations[name]) < min_run_count:
                    start_time = time.thread_time()
                    unit_count = case()
                    seconds = time.thread_time() - start_time
                    durations[name].append(seconds / unit_count)
                    credits[name] = max(credits[name] - seconds, min_credit)
        return {name: min(values) for name, values in durations.items()}

    def record_target(self, target: str, value: float, is_met: bool, worst_case: str = "") -> None:
        status = "not measured" if math.isnan(value) else "met" if is_met else "MISSED"
        self.target_rows.append([target, value, worst_case, status])


def measure_median_seconds(function: Callable[[int], object], repeat_count: int = 30) -> float:
    """Call `function` with a new seed each time. The first call can compile, and is excluded."""
    durations = []
    for seed in range(repeat_count + 1):
        start_time = time.perf_counter()
        function(seed)
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations[1:])
