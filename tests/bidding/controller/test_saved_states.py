"""Saving, restoring and migrating a controller's state."""

import copy
import json
import pickle

import numpy as np
import pytest

from autobid_env import BatchController, Controller
from autobid_env.bidding.policies import HeuristicPolicy
from tests.helpers.controllers import CAMPAIGN, TICK, run_ticks
from tests.helpers.paths import ROOT

FORMATS = ROOT / "tests/fixtures/formats"


def test_format_1_state_keeps_its_totals_and_multiplier():
    controller = Controller.from_json((FORMATS / "controller-1.json").read_text())
    assert (controller.tick, controller.budget_left, controller.conversions) == (2, 2890, 2)
    assert controller.multiplier(mean_value=1e-3) == 100.61468984305924  # as in the first release
    controller.record(tick=0, cost=60)
    assert Controller.from_json(controller.to_json()).cost == 115


def test_format_1_planner_continues_with_the_shipped_planner():
    state = json.loads((FORMATS / "controller-1.json").read_text()) | {"policy": "planner"}
    state["ticks"][1]["totals"]["cost"] = 3000
    controller, expected = Controller.from_json(json.dumps(state)), Controller(**state["campaign"])
    assert (controller.cost, controller.budget_left) == (3055, 0)
    for tick in state["ticks"]:
        expected.multiplier(**tick["forecast"])
        expected.record(**tick["totals"])
    controller.budget = expected.budget = 9000
    assert controller.multiplier() == expected.multiplier() > 0


def test_format_2_state_is_restored():
    controller = Controller.from_json((FORMATS / "controller-2.json").read_text())
    assert (controller.tick, controller.missing_ticks) == (52, [50])
    assert (controller.budget, controller.cost, controller.conversions) == (7000, 2810, 54)
    assert controller.multiplier(mean_value=1e-3) == pytest.approx(100.427614, rel=1e-6)
    assert controller.bid(0.005) == pytest.approx(0.30000000, rel=1e-6)
    for tick in (1, 50, 51):
        controller.record(tick=tick, **TICK)
    assert (controller.cost, controller.conversions) == (52 * TICK["cost"], 52)


def test_format_2_batch_is_restored():
    batch = BatchController.load(FORMATS / "batch-controller-2.npz")
    assert (len(batch), batch.tick, batch.missing_ticks) == (16, 3, [2])
    assert batch.cost.tolist() == [165] * 15 + [110]
    assert batch.multiplier()[[0, 15]] == pytest.approx([90.411526, 93.487664], rel=1e-6)
    batch.record(tick=0, conversions=3)
    assert batch.conversions.tolist() == [5] * 15 + [4]


def test_restore_and_revised_forecast_do_not_replay(monkeypatch):
    controller, calls, act = Controller("pacer", **CAMPAIGN), [], HeuristicPolicy.act
    run_ticks(controller, 20)
    monkeypatch.setattr(HeuristicPolicy, "act", lambda *args: calls.append(args) or act(*args))
    controller = Controller.from_json(controller.to_json())
    for mean_value in (1e-3, 2e-3, 2e-3):
        controller.multiplier(mean_value=mean_value)
    controller.record(**TICK)
    assert len(calls) == 2


@pytest.mark.parametrize("saved_policy", ["planner", "pacer", "gave"])
@pytest.mark.parametrize("new_policy", ["constant:ratio=0.5", "planner", "gave"])
def test_state_continues_under_another_policy(saved_policy, new_policy):
    controller = Controller(saved_policy, **CAMPAIGN)
    run_ticks(controller, 3)
    restored = Controller.from_json(controller.to_json(), new_policy)
    assert (restored.tick, restored.cost) == (3, controller.cost)
    assert restored.multiplier() > 0
    assert restored.multiplier() == 50 or not new_policy.startswith("constant")


def test_another_heuristic_keeps_the_bias_estimate():
    controller = Controller("pacer:correct_bias=true", **CAMPAIGN | {"budget": 1e6})
    for _ in range(20):
        controller.record(**TICK | {"value": 100, "conversions": 50}, multiplier=100)
    restored = Controller.from_json(controller.to_json(), "constant:correct_bias=true")
    assert restored.multiplier() == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
def test_copy_is_independent(duplicate):
    controller = Controller(**CAMPAIGN)
    run_ticks(controller, 3)
    assert run_ticks(duplicate(controller), 3) == run_ticks(controller, 3)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("tick", 7, "tick=7"),
        ("schedule.days", 0, "days"),
        ("arrays.settings.budget", [-1], "budget"),
        ("arrays.settings.goal", [3], "goal"),
        ("arrays.campaigns.cost", [-1], "cost"),
        ("arrays.campaigns.cost", [np.nan], "campaigns.cost has a value that is not finite"),
        ("arrays.campaigns.stats.recent_ticks", [[1]], "recent_ticks has shape"),
        ("arrays.policy_states", {}, "it has no 'budget'"),
        ("arrays.recent/cost", [[1]], "recent/cost has shape"),
        ("arrays.missing/1", {"index": [1], "multiplier": [1]}, "from 0 to 0"),
    ],
)
def test_inconsistent_state_is_rejected(path, value, cause):
    controller = Controller("pacer", **CAMPAIGN)
    run_ticks(controller, 2)
    state = parent = json.loads(controller.to_json())
    *parent_keys, key = path.split(".")
    for parent_key in parent_keys:
        parent = parent[parent_key]
    parent[key] = value
    with pytest.raises(ValueError, match=f"cannot restore.*{cause}"):
        Controller.from_json(json.dumps(state))


def test_state_with_bom_and_without_nulls_is_restored():
    controller = Controller(**CAMPAIGN)
    controller.record(**TICK, multiplier=90)
    state = json.loads(
        controller.to_json(), object_pairs_hook=lambda p: {k: v for k, v in p if v is not None}
    )
    assert Controller.from_json("\ufeff" + json.dumps(state)).to_json() == controller.to_json()


@pytest.mark.parametrize("name", ["{}:act", "{}", "iql:method={}:Name", None])
def test_restoring_a_state_runs_no_file(name, tmp_path):
    (code := tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    state = json.loads(Controller(**CAMPAIGN).to_json()) | {"policy": name and name.format(code)}
    with pytest.raises(ValueError, match="pass policy="):
        Controller.from_json(json.dumps(state))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"format": 2}', '{"format": 3}', '{"format": 1, "policy": "pid"}']
)
def test_corrupt_state_is_rejected(text):
    with pytest.raises(ValueError, match="cannot restore"):
        Controller.from_json(text)


def test_state_with_renamed_policy_settings_is_migrated():
    controller = Controller("pacer:initial_ratio=0.5,max_ratio=0.7", **CAMPAIGN)
    old_state = json.loads(controller.to_json()) | {"policy": "pacer:start=0.5,ceiling=0.7"}
    restored_controller = Controller.from_json(json.dumps(old_state))
    assert restored_controller.to_json() == controller.to_json()
    assert restored_controller.multiplier() == 0.5 * CAMPAIGN["cpa"]
