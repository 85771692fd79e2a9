"""The shipped planner's behavior, and the loading of checkpoints."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import autobid_agents
from autobid_env import evaluate, make_policy
from autobid_env.base import plugins
from tests.helpers.episodes import SMALL
from tests.helpers.logs import make_auctions, write_parquet
from tests.helpers.paths import FIXTURES

LEGACY_CHECKPOINT = FIXTURES / "formats" / "checkpoint-2-planner"
LARGE_CAMPAIGN = SMALL | {"mean_value": 0.01, "density": 5, "budget_ratio": 30, "oracle": False}


def compute_cpa_ratio(row):
    return row.totals["cost"].sum() / (row.totals["expected_conversions"] @ row.totals["cpa"])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"budget_ratio": 0.5},
        {"goal": "lowest-cost"},
        {"seats": 8},
        {"pricing": "first-price", "forecast": "none", "price_feedback": False},
        {"days": 5, "impressions": 10_000},
    ],
)
def test_shipped_planner_outscores_pacer(settings):
    settings = {"impressions": 50_000} | settings
    table = evaluate(["planner", "pacer"], episodes=96, oracle=False, **settings)
    assert table.difference(0, 1).low > 0


@pytest.mark.parametrize("settings", [{}, {"pricing": "first-price", "bid_shading": True}])
@pytest.mark.parametrize("budget_fraction", [1 / 32, 1 / 2])
def test_shipped_planner_nears_the_oracle_on_a_log(budget_fraction, settings, tmp_path):
    auctions = make_auctions(40_000)
    log = write_parquet(tmp_path / "log.parquet", {n: auctions[n] for n in ("price", "value")})
    budget = budget_fraction * auctions["price"].mean() * 10_000
    table = evaluate(
        "planner", "AutoBid-Replay-v0", log=log, episode_size=10_000, budget=budget, **settings
    )
    assert table[0].of_oracle > 0.95


@pytest.mark.parametrize("pricing", ["gsp", "first-price"])
@pytest.mark.parametrize(("bias", "delay"), [(0.6, None), (1.7, None), (1.7, 2)])
def test_shipped_planner_meets_real_cpa_limit(bias, delay, pricing):
    settings = {"bias": bias, "delay": delay, "pricing": pricing, "price_feedback": False}
    settings |= {"cpa_scale": 0.05 / bias, "cpa": 1.0}
    row = evaluate("planner", episodes=16, **LARGE_CAMPAIGN, **settings)[0]
    assert row.means["expected_conversions"] > 200
    assert 0.85 < compute_cpa_ratio(row) < 1.1


def test_strict_cpa_overrides_the_campaign_size():
    policies = ["planner:strict_cpa=true", "planner:strict_cpa=false"]
    strict, lenient = evaluate(policies, episodes=48, oracle=False, budget_ratio=20, **SMALL)
    assert compute_cpa_ratio(strict) < 1.1 < compute_cpa_ratio(lenient)


def test_bids_do_not_depend_on_the_currency():
    unit, thousands = (
        evaluate("planner", episodes=4, oracle=False, **SMALL, **settings)[0].totals["wins"]
        for settings in (
            {"budget_scale": scale, "cpa_scale": scale, "reserve": 0, "min_budget": 0}
            for scale in (1, 1024)
        )
    )
    assert thousands == pytest.approx(unit, rel=0.02)


def test_episode_is_independent_of_batch_size():
    large_batch, small_batch = (
        evaluate("planner", episodes=n, oracle=False, **SMALL)[0] for n in (24, 1)
    )
    assert large_batch.totals["cost"][0] == small_batch.totals["cost"][0] > 0


def test_runs_without_torch():
    code = f"""
import sys; sys.modules["torch"] = None
import autobid_env
campaign = dict(budget=3000, cpa=100, impressions=5e5, mean_value=5e-4)
directories = {[str(plugins.get_pretrained_directory("planner")), str(LEGACY_CHECKPOINT)]!r}
for name in ["planner", *directories, "planner:strict_cpa=true"]:
    print(autobid_env.Controller(name, **campaign).multiplier())
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    multipliers = [float(word) for word in output.split()]
    assert multipliers[0] == multipliers[1]
    assert all(25 < multiplier < 400 for multiplier in multipliers)


@pytest.mark.parametrize("load", [make_policy, autobid_agents.load])
def test_legacy_checkpoint_repeats_its_recorded_actions(load):
    policy, rows = load(LEGACY_CHECKPOINT), np.arange(1)
    policy.start(1)
    for step in json.loads((LEGACY_CHECKPOINT / "played.json").read_text()):
        actions = policy.act(np.array([step["observation"]], np.float32), rows, {})
        assert actions[0, 0] == pytest.approx(step["action"], rel=1e-9)


@pytest.mark.parametrize(
    ("checkpoint", "key", "entry"),
    [
        (plugins.get_pretrained_directory("planner"), "features", -1),
        (LEGACY_CHECKPOINT, "features", -1),
        (LEGACY_CHECKPOINT, "normalizers", "input"),
    ],
)
def test_rejects_manifest_that_mismatches_weights(checkpoint, key, entry, tmp_path):
    path = shutil.copytree(checkpoint, tmp_path / "run") / "checkpoint.json"
    manifest = json.loads(path.read_text())
    manifest["spec"][key].pop(entry)
    path.write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="damaged"):
        make_policy(path.parent)
