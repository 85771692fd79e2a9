"""`autobid inspect`."""

import json
import tomllib

import numpy as np
import pytest

from tests.helpers.commands import run_autobid
from tests.helpers.logs import censor_auctions, make_auctions, make_raw_log, write_csv

AUCTIONS = censor_auctions(make_auctions(2000), "first-price", unknown=0)
CAMPAIGN = "<script>$x$"


@pytest.fixture
def log(tmp_path):
    columns = {"timestamp" if name == "time" else name: v for name, v in AUCTIONS.items()}
    campaigns = np.tile([CAMPAIGN, "b"], 1000)
    return write_csv(tmp_path / "my log.csv", **columns, campaign_id=campaigns, site=campaigns)


def test_json_describes_the_log(log):
    summary = json.loads(run_autobid("inspect", log.name, "--json", cwd=log.parent).stdout)
    assert (summary["rows"], summary["pricing"], summary["episodes"]) == (2000, "first-price", 8)
    assert (summary["columns"]["time"], summary["unused_columns"]) == ("timestamp", ["site"])
    assert summary["win_rate"] == AUCTIONS["won"].mean()
    assert summary["calibration"]["conversions"] == AUCTIONS["conversion"].sum()
    assert [day["rows"] for day in summary["days"]] == [500] * 4
    win_rates = {campaign["name"]: campaign["win_rate"] for campaign in summary["campaigns"]}
    assert win_rates == {CAMPAIGN: AUCTIONS["won"][::2].mean(), "b": AUCTIONS["won"][1::2].mean()}


def test_starter_settings_run_and_are_never_overwritten(log):
    overrides = "--set", 'columns={"conversion": null}', "--set", "timezone=UTC"
    run_autobid("inspect", log.name, *overrides, cwd=log.parent)
    path = log.parent / "replay.toml"
    budget = tomllib.loads(path.read_text())["budget"]
    assert budget == pytest.approx(AUCTIONS["price"].sum() / 8, rel=0.01)
    command = "evaluate", "constant", "--env", "AutoBid-Replay-v0", "--config", path, "--json"
    (record,) = json.loads(run_autobid(*command, "--no-oracle").stdout)
    assert "Conversions are drawn from the values, not read from the log." in record["notes"]
    path.write_text("# edited")
    assert "Kept" in run_autobid("inspect", log.name, cwd=log.parent).stderr
    assert path.read_text() == "# edited"


def test_report_has_plots_and_escapes_names(log):
    run_autobid("inspect", log.name, "--report", "log.html", cwd=log.parent)
    page = (log.parent / "log.html").read_text()
    assert page.count("<svg") == 3
    assert CAMPAIGN not in page
    assert "&lt;script&gt;$x$" in page


def test_failed_check_is_reported_with_the_description(log):
    result = run_autobid("inspect", log.name, "--set", "budget=0.01", cwd=log.parent, check=False)
    assert result.returncode == 1
    assert "win rate" in result.stdout
    assert "price_scale" in result.stderr
    assert not (log.parent / "replay.toml").exists()


@pytest.mark.parametrize(
    "columns",
    [make_raw_log(), {"price": [0, 0], "value": [0, 0]}, {"bid": [1], "won": [1], "value": [0.1]}],
)
def test_unusual_logs_are_described(tmp_path, columns):
    log = write_csv(tmp_path / "log.csv", **columns)
    result = run_autobid("inspect", log, "--report", "log.html", "--json", cwd=tmp_path)
    assert json.loads(result.stdout)["rows"] == len(next(iter(columns.values())))
