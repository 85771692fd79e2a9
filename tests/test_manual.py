"""The manual's code blocks do what its pages say."""

import os
import re
import shlex
import subprocess
import sys

import gymnasium as gym
import pytest
import typer

from autobid_env import Controller
from autobid_env.base import plugins
from autobid_env.base.registry import ENVIRONMENTS, POLICIES, make_config, make_policy
from autobid_env.base.settings import parse_pairs
from autobid_env.cli.main import app
from tests.helpers.commands import run_autobid, run_script
from tests.helpers.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXPORT_GUIDE = ROOT / "docs/guides/export-to-production.md"
"""Its Python blocks read the file that its shell blocks write."""


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def parametrize_pages(language, excluded_page=None):
    pages = [page for page in PAGES if find_code_blocks(page, language) and page != excluded_page]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Provide a working directory with the examples, and undo a page's registrations afterward."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    registered_ids = set(ENVIRONMENTS)
    yield tmp_path
    for env_id in ENVIRONMENTS.keys() - registered_ids:
        del ENVIRONMENTS[env_id], gym.registry[env_id]


def run_python_blocks(page, directory):
    (directory / "page.py").write_text(
        "\n".join([*find_code_blocks(page, "python"), "print('end')"])
    )
    assert run_script(directory / "page.py", cwd=directory).endswith("end\n")


def run_shell_blocks(page, directory):
    """Save the page's TOML block as replay.toml, run its commands, and return their output."""
    (directory / "replay.toml").write_text(find_code_blocks(page, "toml")[0])
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    script = "".join(find_code_blocks(page, "sh"))
    return subprocess.check_output(
        ["sh", "-ec", script], env=os.environ | {"PATH": path}, text=True
    )


@parametrize_pages("python", excluded_page=EXPORT_GUIDE)
def test_python_blocks_run(page, working_directory):
    run_python_blocks(page, working_directory)


@parametrize_pages("sh")
def test_shell_blocks_use_existing_names(page, working_directory):
    for program, *words in find_commands(page):
        if program == "autobid":
            check_command(*words)
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "pip":
            for extra in re.findall(r"\w+", words[-1].partition("[")[2]):
                assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
        elif program == "python" and (path := find_script(words)):
            source = path.read_text()
            for word in filter(re.compile(r"--[\w-]+$").match, words):
                assert word[2:].replace("-", "_") in source


def find_script(words):
    """Return the file in this repository that `python` runs with these arguments, or None."""
    if words[0] == "-m" and words[1].startswith("benchmarks."):
        path = ROOT / words[1].replace(".", "/")
        return path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
    return ROOT / words[0] if words[0].endswith(".py") else None


def check_command(name, *words):
    parameters = typer.main.get_command(app).commands[name].make_context(name, list(words)).params
    settings = parse_pairs(parameters.get("pairs") or [])
    if "policies" in parameters:
        assert settings.keys() <= ENVIRONMENTS[parameters["env"]].problem.model_fields.keys()
        if (
            not parameters["config"] and "log" not in settings
        ):  # Otherwise it needs the reader's file.
            make_config(parameters["env"], **settings)
    for policy in parameters.get("policies") or []:
        is_registered = policy.partition(":")[0] in [
            *POLICIES,
            *plugins.get_entry_points(plugins.AGENTS),
        ]
        if is_registered or policy.startswith("examples/"):
            make_policy(policy)
        else:
            assert re.match(r"my-|runs/|.*\.py:", policy), "it should be the reader's own"


def test_export_guide_deploys_a_bidder_that_spends_its_budget(working_directory):
    assert "first price" in run_shell_blocks(EXPORT_GUIDE, working_directory)
    assert "planner" in (working_directory / "comparison.html").read_text()
    run_python_blocks(EXPORT_GUIDE, working_directory)
    controller = Controller.from_json((working_directory / "campaign.json").read_text())
    assert controller.tick == 7 * 24
    assert 0.98 <= controller.cost / controller.budget <= 1
    assert controller.cost / controller.conversions < controller.cpa


def test_log_guide_produces_report(working_directory):
    run_shell_blocks(ROOT / "docs/guides/own-log.md", working_directory)
    assert "Rivals do not react" in (working_directory / "report.html").read_text()

    train_arguments, evaluate_arguments = (
        words[1:] for words in find_commands(ROOT / "docs/agents/planner.md") if "my-log" in words
    )
    run_autobid(
        *train_arguments, "--set", "steps=2", "--set", "rollout_episodes=8", "--episodes", 0
    )
    assert "my-log" in run_autobid(*evaluate_arguments).stdout


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guides/evaluation.md", "docs/environments/channels.md"]
)
def test_comparison_commands_print_policy_names(page, working_directory):
    (working_directory / "mine.py").write_text(
        "def bidder(observations): return observations[:, 0] * 0"
    )
    size_options = ["--episodes", 1, "--set", "impressions=2000"]
    runs = [
        words[1:]
        for words in find_commands(ROOT / page)
        if words[1:2] in (["evaluate"], ["tournament"])
    ]
    assert runs
    for words in runs:
        assert words[1] in run_autobid(*words, *size_options, "--workers", 1).stdout
