"""Run and measure child processes."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

AUTOBID = Path(sys.executable).with_name("autobid")


def run_python(*arguments: object) -> str:
    """Return the output of a new interpreter with `arguments`."""
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def train_agents(directory: Path, runs: dict[str, list[object]], workers: int) -> None:
    """Run `autobid train` on one core for each argument list of `runs`, into `directory`/name."""

    def train_agent(name):
        command = [AUTOBID, "train", *runs[name], "--out", name]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([*map(str, command)], cwd=directory, env=environment, check=True)

    with ThreadPoolExecutor(workers) as executor:
        list(executor.map(train_agent, runs))


def measure_process(*arguments: object, **environment: str) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of a new interpreter with `arguments`.

    The peak is the sum of the peaks of the process and its workers, which Linux reports in /proc.
    """
    start_time, peak_kilobytes = time.perf_counter(), {}
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as parent:
        while parent.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):  # A process can exit at any time.
                for process in [parent, *parent.children(recursive=True)]:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak_kilobytes[process.pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
            time.sleep(min(0.2, (time.perf_counter() - start_time) / 50))
    if parent.returncode:
        raise subprocess.CalledProcessError(parent.returncode, command)
    return time.perf_counter() - start_time, sum(peak_kilobytes.values()) / 1024
