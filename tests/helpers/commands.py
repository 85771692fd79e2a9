"""Run the `autobid` command and Python scripts."""

import contextlib
import io
import runpy
import subprocess
from unittest import mock

from autobid_env.cli.main import main
from tests.helpers.paths import AUTOBID


def _run_in_process(program, arguments, cwd, check):
    """Run `program` as a subprocess would, but without the start-up time."""
    arguments, stdout, stderr, code = [*map(str, arguments)], io.StringIO(), io.StringIO(), 0
    with (
        contextlib.chdir(cwd),
        mock.patch("sys.argv", arguments),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            program()
        except SystemExit as system_exit:
            code = system_exit.code or 0
    if isinstance(code, str):
        print(code, file=stderr)
        code = 1
    assert not check or code == 0, stderr.getvalue()
    return subprocess.CompletedProcess(arguments, code, stdout.getvalue(), stderr.getvalue())


def run_script(path, *arguments, cwd):
    """Return what a Python file prints."""
    return _run_in_process(
        lambda: runpy.run_path(str(path), run_name="__main__"), [path, *arguments], cwd, True
    ).stdout


def run_autobid(*arguments, check=True, cwd="."):
    return _run_in_process(main, ["autobid", *arguments], cwd, check)


def run_autobid_process(*arguments, check=True, **kwargs):
    """Run a real subprocess, for what only that shows, such as the output of workers."""
    command = [AUTOBID, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **kwargs)
    assert not check or result.returncode == 0, result.stderr
    return result
