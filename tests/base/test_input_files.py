"""No output overwrites an input."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

import autobid_env
from autobid_env import data
from autobid_env.base.input_files import check_no_overwrite
from autobid_env.cli.main import app

LOG = "value,price\n" + "0.1,0.5\n" * 96
REPLAY = "--env AutoBid-Replay-v0 --set budget=5 --set episode_size=48"
FILES = {
    "bids.csv": LOG,
    "other.csv": LOG,
    "settings.toml": "",
    "policy.py": "def act(observations):\n    import helper\n",
    "helper.py": "",
    "model.zip": "zip",
    "stats.pkl": "statistics",
    "1000": "statistics",
    "run/checkpoint.json": "{}",
}


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AUTOBID_LOG_CACHE", str(tmp_path / "cache"))
    Path("run").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        (f"evaluate pacer {REPLAY} --set log=bids.csv --export out.csv", "bids.csv"),
        (f"evaluate pacer {REPLAY} --set log=~/b*.csv --report ~/out.html", "bids.csv"),
        (
            f"evaluate pacer {REPLAY} --set log=bids.csv --sweep log=bids.csv,other.csv "
            "--export run/../out.csv",
            "other.csv",
        ),
        ("tournament pacer pid --config settings.toml --export out.md", "settings.toml"),
        ("evaluate policy.py:act --export out.md", "helper.py"),
        ("evaluate policy.py:Table:gain=1,file=bids.csv --export out.csv", "bids.csv"),
        ("evaluate model --export out.json", "model.zip"),
        ("evaluate model.zip:vec_normalize=stats.pkl --export out.json", "stats.pkl"),
        ("evaluate model:vec_normalize=1000 --export out.json", "1000"),
        ("collect model.zip:vec_normalize=~/stats.pkl --out out.parquet", "stats.pkl"),
        (
            "evaluate pacer --set rivals=model:vec_normalize=stats.pkl --report out.html",
            "stats.pkl",
        ),
        ("evaluate pacer --set rivals=run:gain=1 --export out.json", "run/checkpoint.json"),
        (f"collect pacer {REPLAY} --set log=bids.csv --out out.parquet", "bids.csv"),
        ("collect pacer --config settings.toml --out out.parquet", "settings.toml"),
        ("import *.csv --out out.parquet", "bids.csv"),
        ("split bids.csv --budget 5 --plot out.svg", "bids.csv"),
        ("benchmark policy.py:act --episodes 1 --out . table.md", "policy.py"),
    ],
)
def test_command_refuses_to_overwrite_input(command, input_name, create_link):
    arguments = command.split()
    create_link(Path(Path(arguments[-1]).name), input_name)
    result = CliRunner().invoke(app, arguments[:-1] if "benchmark" in command else arguments)
    assert f"overwrite the input file {Path(input_name).resolve()}" in str(result.exception)
    assert Path(input_name).read_text() == FILES[input_name]


def test_python_functions_refuse_to_overwrite_input(monkeypatch, tmp_path):
    settings = {"env": "AutoBid-Replay-v0", "log": "bids.csv", "budget": 5, "episode_size": 48}
    Path("bids.parquet").symlink_to("bids.csv")
    with pytest.raises(ValueError, match="overwrite the input file"):
        data.collect("pacer", "bids.parquet", **settings)
    table = autobid_env.evaluate("pacer", oracle=False, **settings)
    monkeypatch.chdir("run")
    with pytest.raises(ValueError, match="overwrite the input file"):
        table.save("~/bids.csv")
    table.save("~/other.csv")
    assert (tmp_path / "bids.csv").read_text() == LOG
    assert (tmp_path / "other.csv").read_text().startswith("policy,")


def test_loaded_policy_protects_its_statistics_file():
    policy = autobid_env.FunctionPolicy(abs)
    policy.name = "model.zip:vec_normalize=stats.pkl"  # as `make_policy` names it
    check_no_overwrite(["other.csv"], {"label": policy})
    with pytest.raises(ValueError, match=r"overwrite the input file .*stats\.pkl"):
        check_no_overwrite(["stats.pkl"], {"label": policy})
