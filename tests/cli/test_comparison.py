"""`autobid evaluate` and `autobid tournament`, with users' policy files and with workers."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from autobid_env import evaluate
from tests.helpers.commands import run_autobid, run_autobid_process
from tests.helpers.paths import AUTOBID

SMALL_OPTIONS = ["--episodes", "30", "--set", "impressions=5000"]
POLICY_SOURCE = """
import os, pathlib, threading, time
import numpy as np
print("loading")

def print_message(observations):
    print("hello")
    return np.zeros((len(observations), 1))

def raise_error(observations):
    raise KeyError("oops")

def return_nan(observations):
    return np.where(np.arange(len(observations)) == 3, np.nan, 0)

def raise_system_exit(observations):
    raise SystemExit(0)

LOCK = threading.Lock()

def return_lock(observations):
    return LOCK

def kill_process(observations):
    os._exit(9)

def sleep_forever(observations):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    time.sleep(200)
"""


@pytest.fixture
def policy_directory(tmp_path):
    (tmp_path / "policies.py").write_text(POLICY_SOURCE)
    return tmp_path


@pytest.mark.parametrize("command", ["evaluate", "tournament"])
def test_json_is_independent_of_workers_and_policy_prints(command, policy_directory):
    arguments = [command, "policies.py:print_message", "random", *SMALL_OPTIONS, "--json"]
    single_worker_output = run_autobid(*arguments, cwd=policy_directory).stdout
    assert (
        run_autobid_process(*arguments, "--workers", 2, cwd=policy_directory).stdout
        == single_worker_output
    )
    first_record = json.loads(single_worker_output)[0]
    assert {"policy", "means", "intervals", "of_oracle"} < first_record.keys()


@pytest.mark.parametrize("workers", [1, 2])
def test_policy_files_import_their_sibling_modules(workers, tmp_path):
    for name, action in (("v1", 0), ("v2", 0.5)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "params.py").write_text(f"ACTION = {action}")
        code = "import params\ndef bid(observations): return observations[:, 0] * 0 + params.ACTION"
        (tmp_path / name / "bidder.py").write_text(code)
    specs = ["v1/bidder.py:bid", "v2/bidder.py:bid", "constant", "constant:ratio=2"]
    result = run_autobid(
        "evaluate", *specs, *SMALL_OPTIONS, "--json", "--workers", workers, cwd=tmp_path
    )
    means = [row["means"] for row in json.loads(result.stdout)]
    assert means[:2] == means[2:]


def test_policy_with_undefined_annotation_runs_on_worker(tmp_path):
    (tmp_path / "typed.py").write_text(
        "def bid(observations: Unimported): return observations[:, 0] * 0"
    )
    result = run_autobid(
        "evaluate", "typed.py:bid", *SMALL_OPTIONS, "--json", "--workers", 2, cwd=tmp_path
    )
    assert json.loads(result.stdout)[0]["means"]["cost"] > 0


def test_evaluate_with_fewer_seats_than_default_rivals():
    result = run_autobid("evaluate", "pacer", *SMALL_OPTIONS, "--set", "seats=2", "--json")
    assert json.loads(result.stdout)[0]["means"]["cost"] > 0


def test_set_overrides_config_file_with_bom_and_crlf(tmp_path):
    path = tmp_path / "market.toml"
    path.write_bytes(b'\xef\xbb\xbfgoal = "lowest-cost"\r\nimpressions = 9\r\nrivals = ["pid"]\r\n')
    (row,) = json.loads(
        run_autobid("evaluate", "pacer", "--config", path, *SMALL_OPTIONS, "--json").stdout
    )
    expected = evaluate("pacer", episodes=30, goal="lowest-cost", impressions=5000, rivals="pid")[0]
    assert (row["means"], row["of_oracle"]) == (expected.means, expected.of_oracle)


def test_sweep_prints_table_and_writes_files(tmp_path):
    files = ["--report", "new/r.html", "--export", "t.csv", "--export", "t.tex"]
    sweep = ["--sweep", "budget_ratio=0.5,1,1.5"]
    output = run_autobid(
        "evaluate", "pid", "pacer", *SMALL_OPTIONS, *sweep, *files, cwd=tmp_path
    ).stdout
    assert output.splitlines()[-4].split() == ["policy", "0.5", "1", "1.5"]
    assert "autobid evaluate pid pacer --episodes 30" in (tmp_path / "new/r.html").read_text()
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["paser"], "Did you mean 'pacer'"),
        (["absent.py:f"], "no such Python file"),
        (["policies.py:print_mesage"], "Did you mean 'print_message'"),
        (["pacer", "--set", "seed=3"], "unknown setting 'seed'"),
        (["policies.py:return_lock", "--workers", "2"], "cannot send 'policies.py:return_lock'"),
        (["pacer", "--sweep", "slots=1", "--sweep", "slots=2"], "--sweep once"),
        (["pacer", "--set", "slots"], "KEY=VALUE"),
        (["pacer", "--config", "policies.py"], "policies.py is not TOML"),
        (["policies.py:sleep_forever", "--report", "policies.py/r.html"], "cannot write"),
        (["policies.py:sleep_forever", "--export", "t.xls"], "must end in"),
    ],
)
def test_invalid_argument_prints_error_with_cause(arguments, cause, policy_directory):
    result = run_autobid("evaluate", *arguments, check=False, cwd=policy_directory)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr.splitlines()[-1]


def test_installed_command_prints_one_error_line_and_exits_with_1():
    result = run_autobid_process("evaluate", "paser", check=False)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


@pytest.mark.parametrize(
    ("name", "workers", "cause"),
    [
        ("raise_error", 1, "oops"),
        ("raise_error", 2, "oops"),
        ("return_nan", 1, "NaN"),
        ("return_nan", 2, "NaN"),
        ("kill_process", 2, "died"),
        ("raise_system_exit", 1, "SystemExit"),
    ],
)
def test_policy_failure_names_policy_and_seed(name, workers, cause, policy_directory):
    arguments = ["evaluate", "pacer", f"policies.py:{name}", *SMALL_OPTIONS, "--workers", workers]
    result = run_autobid(*arguments, check=False, cwd=policy_directory)
    assert result.returncode == 1
    assert all(
        part in result.stderr.splitlines()[-1] for part in (f"policies.py:{name}", "seed", cause)
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_sigint_stops_command_and_workers(workers, policy_directory):
    command = [
        AUTOBID,
        "evaluate",
        "policies.py:sleep_forever",
        *SMALL_OPTIONS,
        "--workers",
        str(workers),
    ]
    with subprocess.Popen(
        command,
        cwd=policy_directory,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # Background jobs inherit SIG_IGN.
    ) as process:
        while len(list(policy_directory.glob("*.pid"))) < workers and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors.strip()) == (130, "loading")
    assert not any(psutil.pid_exists(int(path.stem)) for path in policy_directory.glob("*.pid"))
