"""The `autobid split` command."""

import html
import json
import re

import pytest

from autobid_env.channels.curves import ResponseCurve
from tests.helpers.commands import run_autobid

from .spend_reports import get_budgets, make_rows


def test_command_prints_recommendation_and_saves_plot(recommend, tmp_path):
    recommendation = recommend([*make_rows(), "2026-02-09,$new$,10,0"])
    arguments = ["split", tmp_path / "h.csv", "--budget", 12_000]
    printed = json.loads(run_autobid(*arguments, "--json", "--plot", tmp_path / "c.svg").stdout)
    assert [line["budget"] for line in printed["channels"]] == get_budgets(recommendation)
    assert "fitted curve" in (tmp_path / "c.svg").read_text()
    text = run_autobid(*arguments).stdout
    assert f"{recommendation.total.outcome:,.2f}" in text
    assert printed["columns"]["spend"] == "spend"
    assert "spend='spend'" in text
    assert "$new$ has too little data" in text


def test_json_curve_passes_through_the_advice(recommend, tmp_path):
    recommend(make_rows())
    printed = json.loads(run_autobid("split", tmp_path / "h.csv", "--cpa", 27, "--json").stdout)
    for row in printed["channels"]:
        curve = ResponseCurve(**row["curve"])
        assert curve(row["budget"]) == pytest.approx(row["conversions"])
        assert curve.compute_marginal_cost(row["budget"]) == pytest.approx(row["marginal_cost"])
    assert printed["total"]["cpa"] == pytest.approx(27)


def test_report_is_offline_and_keeps_names_as_text(recommend, tmp_path):
    name = "検索 <b>a=$1$</b>"
    recommend(make_rows(), edit=lambda text: text.replace("Search", name))
    arguments = ["split", tmp_path / "h.csv", "--budget", 12_000, "--max", f"{name}=5000"]
    assert "5,000.00" in run_autobid(*arguments, "--report", tmp_path / "r.html").stdout
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"{html.escape(name)}</text>" in page
    assert f"{html.escape(name)} is at its --max" in page
    assert "one more conversion costs" in page
    assert "Backtest of 2 channel(s)" in page
    assert not re.search(r'<b>|(src|href)="http', page)


def test_command_reads_several_files_and_reports_roas(tmp_path):
    for name in ("Search", "Video"):
        lines = [f"{row[0]},{row[2]},{50 * row[3]}" for row in make_rows() if row[1] == name]
        (tmp_path / f"{name}.csv").write_text("\n".join(["day,cost,revenue", *lines]))
    arguments = ["split", "Search.csv", "Video.csv", "--roas", 2, "--lock", "video", "--json"]
    printed = json.loads(run_autobid(*arguments, cwd=tmp_path).stdout)
    assert printed["total"]["roas"] == pytest.approx(2)
    assert printed["channels"][1]["budget"] == printed["channels"][1]["current"]


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--min", "Video"], "CHANNEL=AMOUNT"), (["--report", "h.csv"], "must end in .html")],
)
def test_invalid_option_is_reported(recommend, tmp_path, options, message):
    recommend(make_rows(3))
    result = run_autobid("split", "h.csv", "--budget", 1, *options, check=False, cwd=tmp_path)
    assert message in result.stderr
