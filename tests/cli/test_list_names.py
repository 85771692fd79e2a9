"""`autobid list` shows the registries and their settings."""

import json

from tests.helpers.commands import run_autobid


def test_list_shows_names_and_settings():
    names = json.loads(run_autobid("list", "--json").stdout)
    assert list(names) == ["environments", "policies", "agents"]
    assert {"AutoBid-v0", "pacer"} < {*names["environments"], *names["policies"]}
    assert "online-lp" in run_autobid("list").stdout
    assert "budget_ratio" in run_autobid("list", "AutoBid-v0").stdout
    assert json.loads(run_autobid("list", "constant", "--json").stdout)["ratio"]["default"] == 1
