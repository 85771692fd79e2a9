"""Retried, missing, late and restated reports."""

import math

import numpy as np
import pytest

from autobid_env import Controller
from autobid_env.base.registry import make_config
from autobid_env.base.runner import Runner
from tests.helpers.controllers import (
    CAMPAIGN,
    TICK,
    get_campaign_settings,
    get_last_totals,
    make_auction_totals,
    run_ticks,
)

POLICIES = ["planner", "pacer", "pid", "online-lp"]


def make_recorded_controller(tick_count, policy="planner", **settings):
    controller = Controller(policy, **CAMPAIGN | {"budget": 9000, "days": 3} | settings)
    for tick in range(tick_count):
        controller.multiplier()
        controller.record(tick=tick, **TICK)
    return controller


@pytest.mark.parametrize("tick", [0, 11, 12, 59])
def test_retry_changes_nothing(tick):
    controller = make_recorded_controller(60)
    multiplier, state = controller.multiplier(), controller.to_json()
    controller.record(tick=tick, **TICK)
    assert (controller.multiplier(), controller.to_json()) == (multiplier, state)


def test_cost_is_restated_within_48_ticks_and_conversions_at_any_time():
    controller = make_recorded_controller(60)
    for _ in range(2):
        controller.record(tick=12, cost=5)
        controller.record(tick=0, conversions=4)
        controller.record(tick=1, **TICK | {"conversions": 0})
    assert (controller.cost, controller.conversions) == (59 * 55 + 5, 62)
    state = controller.to_json()
    for changes in ({"cost": 110}, {"value": 0}):
        with pytest.raises(ValueError, match=r"of tick 11, .* last 48 ticks"):
            controller.record(tick=11, **TICK | changes | {"conversions": 9})
    assert controller.to_json() == state


@pytest.mark.parametrize("policy", ["planner", "online-lp", "pacer:correct_bias=true", "gave"])
def test_restating_the_last_tick_equals_reporting_it_correctly(policy):
    restated, expected = (make_recorded_controller(3, policy) for _ in range(2))
    restated.record(**TICK | {"cost": 400, "value": 2, "conversions": 7}, multiplier=90)
    restated.multiplier()
    restated.record(tick=3, **TICK)
    expected.record(**TICK, multiplier=90)
    assert run_ticks(restated, 3) == pytest.approx(run_ticks(expected, 3), rel=1e-5)


def test_last_tick_can_be_restated_after_the_end():
    controller = make_recorded_controller(2, days=1, ticks=2)
    controller.record(tick=1, cost=60, conversions=3)
    assert (controller.cost, controller.conversions) == (115, 4)


def test_missing_tick_is_empty_until_it_is_reported():
    controller, expected = make_recorded_controller(2), make_recorded_controller(2)
    held_multiplier = controller.multiplier()
    for _ in range(60):
        expected.record(**dict.fromkeys(TICK, 0), multiplier=held_multiplier)
    assert controller.multiplier(tick=62) == expected.multiplier()
    assert controller.missing_ticks == list(range(2, 62))
    for tick in (2, 2, 61, 61):
        controller.record(tick=tick, **TICK)
    assert (controller.cost, controller.missing_ticks) == (4 * 55, list(range(3, 61)))


@pytest.mark.parametrize("policy", POLICIES)
def test_report_that_arrives_before_the_next_tick_ends_is_not_lost_to_the_policy(policy):
    late, expected = make_recorded_controller(2, policy), make_recorded_controller(3, policy)
    late.multiplier()
    late.multiplier(tick=3)
    late.record(tick=2, **TICK)
    assert run_ticks(late, 3) == pytest.approx(run_ticks(expected, 3), rel=1e-5)


@pytest.mark.parametrize("policy", ["pacer", "pid", "online-lp"])
@pytest.mark.parametrize("budget", [1500, 15_000])
def test_pacing_is_similar_when_every_report_is_three_ticks_late(policy, budget):
    spent_fractions = []
    for lag in (0, 3):
        settings = {"budget": budget, "days": 3, "goal": "lowest-cost"}
        controller, reports = Controller(policy, **CAMPAIGN | settings), []
        for tick in range(144):
            reports.append(make_auction_totals(controller.multiplier(tick=tick), tick))
            if tick >= lag:
                controller.record(tick=tick - lag, **reports[tick - lag])
        spent_fractions.append(np.cumsum([report["cost"] for report in reports]) / budget)
    assert spent_fractions[1] == pytest.approx(spent_fractions[0], abs=0.1)


@pytest.mark.parametrize("late_report", ["conversions", "totals", "value"])
def test_late_reports_reach_the_bias_estimate(late_report):
    """Predictions are twice the truth, so the corrected multiplier is half of the CPA limit."""
    settings = {"budget": 1e6, "days": 3, "delay": 2.5 if late_report == "conversions" else None}
    controller = Controller("constant:correct_bias=true", **CAMPAIGN | settings)
    totals = TICK | {"value": 100, "conversions": 50}
    first_report = {"conversions": {"conversions": 0}, "value": {"value": 200}}.get(late_report)
    for tick in range(140):
        controller.multiplier(tick=tick)
        if first_report:
            controller.record(tick=tick, **totals | first_report)
        if tick >= 3:
            controller.record(tick=tick - 3, **totals)
    assert controller.multiplier() == pytest.approx(50, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tick": -1}, "from 0 to 143"),
        ({"tick": 144}, "from 0 to 143"),
        ({"tick": 1.5}, "integer"),
        ({"tick": 9, "cost": None}, "first report of tick 9 needs cost"),
        ({"tick": 2, "wins": None}, "first report of tick 2 needs wins"),
        ({"tick": 9, "cost": np.inf}, "cost"),
    ],
)
def test_invalid_report_changes_nothing(arguments, cause):
    controller = make_recorded_controller(2)
    controller.multiplier(tick=4)
    state = controller.to_json()
    with pytest.raises(ValueError, match=cause):
        controller.record(**TICK | arguments)
    with pytest.raises(ValueError, match="tick 3 is over"):
        controller.multiplier(tick=3)
    assert controller.to_json() == state


def run_unreliable_flight(policy, seed, budget_factor):
    """Run 30 days in the market, with unreliable reporting and a new budget on day 12.

    Returns the controller, the seat's final statistics and each tick's true cost.
    """
    hidden = {"forecast": "none", "price_feedback": False, "delay": 6}
    market = {"seats": 8, "impressions": 5000, "density": 10, "budget_ratio": 0.5, "days": 30}
    config = make_config("AutoBid-v0", goal="lowest-cost", action_base=1e3, **hidden, **market)
    runner, rng = Runner(config, 1), np.random.default_rng(seed)
    runner.reset(np.arange(1), np.array([seed], np.uint64), np.zeros((1, 1, 1), int))
    stats = runner.simulator.state.seats["stats"][0, :1]
    campaign = {name: stats[name][0] for name in ("budget", "cpa")}
    controller = Controller(policy, **campaign, **get_campaign_settings(config))
    deliveries, costs, outage_end = {}, [], 0
    saved_state, journal = controller.to_json(), []

    def call_controller(method_name, **arguments):
        journal.append((method_name, arguments))
        return getattr(controller, method_name)(**arguments)

    for tick in range(config.steps):
        if tick == 12 * 48:
            stats["budget"] *= budget_factor
            call_controller("update", budget=stats["budget"][0])
        if tick and rng.random() < 0.01:  # a crash loses all calls since the last save
            outage_end = tick + rng.integers(1, 8)
            controller = Controller.from_json(saved_state)
            for method_name, arguments in journal:
                if method_name != "multiplier":
                    getattr(controller, method_name)(**arguments)
        if tick >= outage_end:  # during an outage the bidding system keeps its multiplier
            for report_tick in sorted(t for t in deliveries if t <= tick):
                for arguments in deliveries.pop(report_tick):
                    call_controller("record", **arguments)
            multiplier = call_controller("multiplier", tick=tick)
            if tick % 5 == 0:
                saved_state, journal = controller.to_json(), []
        runner.step([math.log(max(multiplier / campaign["cpa"], 1e-3), 1e3)])
        totals = get_last_totals(stats[0]) | {"tick": tick, "price": None}
        costs.append(totals["cost"])
        messages = [(1, totals)]
        match rng.choice(["on time", "retried", "late", "restated"], p=[0.7, 0.1, 0.1, 0.1]):
            case "retried":
                messages.append((rng.integers(1, 100), totals))
            case "late":
                messages = [(rng.integers(2, 100), totals)]
            case "restated":
                estimate = totals | {"cost": totals["cost"] * rng.uniform(0.5, 1.5)}
                messages = [(1, estimate | {"conversions": 0})]
                messages.append((rng.integers(2, 35), {"tick": tick, "cost": totals["cost"]}))
                conversions = {"tick": tick, "conversions": totals["conversions"]}
                messages.append((rng.integers(2, 300), conversions))
        for lag, arguments in messages:
            deliveries.setdefault(tick + lag, []).append(arguments)
    for report_tick in sorted(deliveries):
        for arguments in deliveries[report_tick]:
            controller.record(**arguments)
    return controller, stats[0], np.array(costs)


@pytest.mark.parametrize(
    ("policy", "budget_factor"), [("planner", 1.3), ("pacer", 1.3), ("pacer", 0.7)]
)
def test_30_day_flight_counts_each_cost_once_and_spends_its_budget(policy, budget_factor):
    controller, stats, costs = run_unreliable_flight(policy, 0, budget_factor)
    assert controller.cost == pytest.approx(math.fsum(costs), rel=1e-12)
    assert controller.conversions == stats["cumulative"][4] > 0
    assert (controller.tick, controller.missing_ticks) == (30 * 48, [])
    assert controller.cost >= 0.98 * stats["budget"]
