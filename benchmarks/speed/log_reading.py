"""Measure the first read of a CSV log: wall time, CPU time and peak memory.

Each read runs in a new process with an empty log cache. `--baseline` names a checkout of another
commit, which then reads the same files, except the censored one. The peak memory needs Linux.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

LOGS = {
    "one campaign, in time order": (1, False),
    "20 campaigns, interleaved": (20, False),
    "the same, censored": (20, True),
}
"""Each log's campaign count, and whether its lost auctions have no price."""
ROWS_PER_BATCH = 500_000
START_TIME, DURATION = 1_798_761_600, 30 * 86_400

# `make_config` has the same path in every release. Its import is not timed, but the reader's is.
READ_SCRIPT = r"""
import json, re, sys, time
from pathlib import Path
from autobid_env.base.registry import make_config
make_config("AutoBid-v0")
wall, cpu = time.perf_counter(), time.process_time()
make_config("AutoBid-Replay-v0", log=sys.argv[1], budget=100, cpa=10)
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, peak * 1024 / 1e6]))
"""


def write_log(path: Path, row_count: int, campaign_count: int, is_censored: bool = False) -> None:
    rng = np.random.default_rng(0)
    campaigns = pa.array([f"campaign-{index}" for index in range(campaign_count)])
    with path.open("wb") as file:
        for start in range(0, row_count, ROWS_PER_BATCH):
            indices = np.arange(start, min(start + ROWS_PER_BATCH, row_count))
            values = rng.random(len(indices)) / 50
            columns = {
                "time": pa.array(START_TIME + indices * DURATION // row_count, pa.timestamp("s")),
                "campaign": campaigns.take(rng.integers(campaign_count, size=len(indices))),
                "price": rng.lognormal(-3, 1, len(indices)).round(5),
                "value": values.round(6),
                "conversion": (rng.random(len(indices)) < values).astype(int),
            }
            if is_censored:
                bids = (3 * values * rng.lognormal(0, 0.5, len(indices))).round(5)
                won = bids >= columns["price"]
                columns["price"] = pa.array(columns["price"], mask=~won)
                columns |= {"bid": bids, "won": won.astype(int)}
            options = pa.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pa.csv.write_csv(pa.table(columns), file, options)


def measure_read(checkout: Path, path: Path) -> list[float]:
    """Return the wall seconds, CPU seconds and peak megabytes of the code in `checkout`."""
    with tempfile.TemporaryDirectory(dir=path.parent) as cache_directory:
        command = [sys.executable, "-c", READ_SCRIPT, str(path)]
        variables = os.environ | {"AUTOBID_LOG_CACHE": cache_directory}
        return json.loads(subprocess.check_output(command, cwd=checkout, env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--baseline", type=Path)
    arguments = parser.parse_args()
    checkouts = {"current": Path(__file__).resolve().parents[2]}
    checkouts |= {"baseline": arguments.baseline} if arguments.baseline else {}
    print(f"{arguments.rows:,} rows, median of {arguments.repeats}\n")
    print("| log | code | wall s | CPU s | peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log.csv"
        write_log(path, 1000, 1)
        for checkout in checkouts.values():  # This compiles the kernels that index the episodes.
            measure_read(checkout, path)
        write_log(path, 1000, 1, is_censored=True)
        measure_read(checkouts["current"], path)
        for description, (campaign_count, is_censored) in LOGS.items():
            write_log(path, arguments.rows, campaign_count, is_censored)
            results = {name: [] for name in (["current"] if is_censored else checkouts)}
            for _ in range(arguments.repeats):
                for name, runs in results.items():
                    runs.append(measure_read(checkouts[name], path))
            for name, runs in results.items():
                wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
                print(f"| {description} | {name} | {wall:.1f} | {cpu:.1f} | {peak:,.0f} |")


if __name__ == "__main__":
    main()
