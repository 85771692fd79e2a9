"""Results record the settings and the protocol that were actually used."""

import csv
import json

import pytest

import autobid_env
from autobid_env import evaluate
from tests.helpers.logs import make_raw_log, write_csv

SMALL = {"impressions": 500, "seats": 4, "ticks": 4}


@pytest.mark.parametrize("compare", [autobid_env.evaluate, autobid_env.tournament])
def test_table_records_effective_sample(compare):
    table = compare({"a": "pacer", "b": "pid"}, episodes=2, oracle=False, sample=0.05, **SMALL)
    assert json.loads(table.to_json())[0]["settings"]["sample"] == 1
    assert "sample=1" in str(table)
    assert "sample=1" in table.command
    assert "{'a': 'pacer', 'b': 'pid'}" in table.command


def test_caption_omits_setting_that_sweep_overrides():
    sweep = {"budget_ratio": [0.5, 1]}
    table = autobid_env.evaluate(
        "pacer", episodes=1, oracle=False, sweep=sweep, budget_ratio=7, **SMALL
    )
    assert "budget_ratio=7" not in str(table) + table.command


def test_sweep_of_overridden_setting_is_rejected():
    with pytest.raises(ValueError, match="sample cannot be swept"):
        evaluate("pacer", sweep={"sample": [1, 0.1]}, **SMALL)


def test_each_swept_row_records_its_protocol_and_notes(tmp_path):
    protocols = ["replay", "auctionnet-offline"]
    log = write_csv(tmp_path / "raw.csv", **make_raw_log())
    arguments = {"env": "AutoBid-Replay-v0", "episodes": 2, "oracle": False, "log": log}
    table = evaluate("constant", sweep={"protocol": protocols}, **arguments)
    expected_notes = [
        list(evaluate("constant", protocol=protocol, **arguments).config.notes)
        for protocol in protocols
    ]
    assert expected_notes[0] != expected_notes[1]
    records = json.loads(table.to_json())
    assert [record["protocol"] for record in records] == protocols
    assert [record["notes"] for record in records] == expected_notes
    table.save(tmp_path / "table.csv")
    csv_rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert [row["protocol"] for row in csv_rows] == protocols
    assert "replay and auctionnet-offline protocol" in " ".join(str(table).split())
