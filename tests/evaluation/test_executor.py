"""Workers exit with their parent."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

PARENT_SCRIPT = """
import os, time
from autobid_env.evaluation.executor import Job, stream_results
def block():
    os.write(2, b"started\\n")
    time.sleep(600)
list(stream_results([Job("block", [0], block)] * 2, 2, None, False))
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("method", ["terminate", "kill"])
def test_busy_workers_exit_with_parent(method):
    command = [sys.executable, "-c", PARENT_SCRIPT]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        lines = [parent.stderr.readline() for _ in range(2)]
        children = psutil.Process(parent.pid).children(recursive=True)
        getattr(parent, method)()
        deadline = time.monotonic() + 30
        while any(map(is_alive, children)) and time.monotonic() < deadline:
            time.sleep(0.05)
        survivors = list(filter(is_alive, children))
        for process in survivors:
            process.kill()
    assert lines == ["started\n"] * 2
    assert not survivors
