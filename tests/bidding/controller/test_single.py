"""The Controller, against the same policy inside the environment."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from autobid_env import BidLandscape, Controller, FunctionPolicy, ImpressionPolicy
from tests.helpers.controllers import (
    CAMPAIGN,
    TICK,
    make_auction_totals,
    run_ticks,
    simulate_episode,
)


def low_bid_policy(observations):
    return observations[:, 3] - observations[:, 1]


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        *(
            (name, {})
            for name in ["planner", "pacer", "pid", "online-lp", "random", low_bid_policy]
        ),
        ("planner", {"goal": "lowest-cost", "ticks": 20}),
        ("planner", {"days": 3, "ticks": 12, "delay": 6, "bias": 1.5, "density": 10}),
        ("planner", {"forecast": "none", "price_feedback": False, "days": 2, "ticks": 30}),
        ("pacer:correct_bias=true", {"days": 2, "delay": "next-day", "bias": 1.5, "density": 30}),
        ("constant:ratio=3", {}),  # which runs out of budget
        ("gave", {"ticks": 8}),  # which reads the feedback
    ],
)
def test_multipliers_match_policy_in_environment(policy, settings, restored):
    campaign, ticks = simulate_episode(policy, **settings)
    controller, restored_controller = (
        Controller(policy, **campaign),
        policy if callable(policy) else None,
    )
    for tick, (forecast, totals, multiplier) in enumerate(ticks):
        if restored and tick % 7 == 3:
            controller = Controller.from_json(controller.to_json(), restored_controller)
        assert controller.multiplier(**forecast) == multiplier
        if restored and tick % 7 == 5:
            controller = Controller.from_json(controller.to_json(), restored_controller)
        controller.record(**totals)
    assert (ticks[-1][2] == 0) or policy != "constant:ratio=3"
    with pytest.raises(ValueError, match="ticks are over"):
        controller.multiplier()


def test_missing_forecast_uses_last_nonempty_tick():
    without_forecast, campaign_columns = (
        Controller(**CAMPAIGN, traffic=[1, 2, 3, 4]) for _ in range(2)
    )
    assert without_forecast.multiplier() == campaign_columns.multiplier(
        impressions=50_000, mean_value=5e-4
    )
    for totals, impressions in (TICK, 18_000), (dict.fromkeys(TICK, 0), 27_000):
        without_forecast.record(**totals)
        campaign_columns.record(**totals)
        expected = campaign_columns.multiplier(
            impressions=impressions, mean_value=TICK["mean_value"]
        )
        assert without_forecast.multiplier() == pytest.approx(expected)


def test_empty_tick_keeps_previous_value_and_price():
    zeros, carried_forward = Controller(**CAMPAIGN), Controller(**CAMPAIGN)
    empty_totals = dict.fromkeys(TICK, 0)
    with_forecast = empty_totals | {"mean_value": TICK["mean_value"], "price": TICK["price"]}
    for overrides in [(TICK, TICK)] * 2 + [(empty_totals, with_forecast)] * 4 + [(TICK, TICK)]:
        requested = set()
        for controller, totals in zip((zeros, carried_forward), overrides, strict=True):
            requested.add(controller.multiplier(**{name: totals[name] for name in list(TICK)[:2]}))
            controller.record(**totals)
        assert len(requested) == 1


def test_planner_keeps_multiplier_through_empty_ticks():
    controller, empty_tick = Controller(**CAMPAIGN, traffic=[0] * 12 + [1] * 36), []
    for _ in range(12):
        empty_tick.append(controller.multiplier())
        controller.record(**dict.fromkeys(TICK, 0))
    assert empty_tick == pytest.approx([empty_tick[0]] * 12, rel=1e-5)
    assert 0.5 < controller.multiplier() / CAMPAIGN["cpa"] < 2


def test_multiplier_is_idempotent():
    queried_once, queried_repeatedly = Controller(**CAMPAIGN), Controller(**CAMPAIGN)
    for _ in range(3):
        assert queried_repeatedly.multiplier(mean_value=1e-3) == queried_repeatedly.multiplier(
            mean_value=1e-3
        )
        assert (
            queried_repeatedly.multiplier(mean_value=1e-3)
            != queried_repeatedly.multiplier()
            == queried_once.multiplier()
        )
        queried_once.record(**TICK)
        queried_repeatedly.record(**TICK)


def test_actual_multiplier_is_recorded_and_overspend_stops_bidding():
    low, high = Controller(**CAMPAIGN), Controller(**CAMPAIGN)
    low.record(**TICK, multiplier=50)
    high.record(**TICK, multiplier=150)
    assert low.multiplier() != high.multiplier()
    high.record(**TICK | {"cost": 4000})
    assert (high.multiplier(), high.budget_left, high.tick) == (0, 0, 2)


@pytest.mark.parametrize("invalid_totals", [{"cost": np.nan}, {"wins": -1}, {"price": "text"}])
def test_invalid_totals_are_rejected_without_changing_state(invalid_totals):
    controller = Controller(**CAMPAIGN)
    controller.multiplier()
    state = controller.to_json()
    with pytest.raises(ValueError, match=next(iter(invalid_totals))):
        controller.record(**TICK | invalid_totals)
    assert controller.to_json() == state


def test_tick_cannot_be_recorded_twice():
    controller = Controller(**CAMPAIGN)
    controller.multiplier()
    controller.record(**TICK)
    with pytest.raises(ValueError, match="no multiplier yet"):
        controller.record(**TICK)


@pytest.fixture
def thread_pool():
    """Provide two threads, between which the interpreter switches as often as it can."""
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(2) as pool:
        yield pool
    sys.setswitchinterval(switch_interval)


def record_ticks(controller, tick_count):
    for tick in range(tick_count):
        controller.multiplier(mean_value=1e-3)
        controller.multiplier()
        controller.record(tick=tick, **TICK, multiplier=90)


def test_two_threads_that_report_the_same_ticks_count_each_once(thread_pool):
    shared, expected = Controller("pacer", **CAMPAIGN), Controller("pacer", **CAMPAIGN)
    list(thread_pool.map(record_ticks, [shared, shared], [30, 30]))
    record_ticks(expected, 30)
    assert (shared.tick, shared.budget_left) == (30, CAMPAIGN["budget"] - 30 * TICK["cost"])
    assert shared.multiplier() == expected.multiplier()


def test_another_thread_reads_only_consistent_totals(thread_pool):
    controller = Controller("pacer", **CAMPAIGN)
    recording = thread_pool.submit(record_ticks, controller, 30)
    ticks, budgets = [0], [CAMPAIGN["budget"]]
    while not recording.done():
        ticks.append(controller.tick)
        budgets.append(controller.budget_left)
    recording.result()
    assert np.diff([*ticks, 30]).min() >= 0
    assert np.diff([*budgets, controller.budget_left]).max() <= 0


class PerImpressionBidder(ImpressionPolicy):
    def bid(self, values, sigmas):
        return values


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": -1}, "budget"),
        ({"budget": 0.05}, "never bid"),
        ({"gaol": "cost-cap"}, "Did you mean 'goal'"),
        ({"traffic": [1, 2], "ticks": 3}, "2 entries for 3 ticks"),
        ({"traffic": [0, 0]}, "above 0"),
        ({"roas": 2}, "exactly one of cpa and roas"),
        ({"cpa": None}, "exactly one of cpa and roas"),
        ({"cpa": [1, 2]}, "cpa must be one value"),
        ({"cpa": True}, "cpa must be numeric"),
        ({"goal": "cost_cap"}, "Did you mean 'cost-cap'"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"days": 0}, "days"),
        ({"min_multiplier": 3, "max_multiplier": 2}, "min_multiplier=3 is above"),
        ({"max_step_ratio": 0.5}, "max_step_ratio"),
        ({"landscape": "prices.json"}, "must be a BidLandscape"),
        ({"policy": PerImpressionBidder}, "each impression"),
        ({"policy": "fixed-slots"}, "feed"),
    ],
)
def test_invalid_campaign_is_rejected(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Controller(**CAMPAIGN | settings)


@pytest.mark.parametrize("price", [None, 0])
def test_unknown_price_is_the_cost_per_win(price):
    without_price, with_price = Controller(**CAMPAIGN), Controller(**CAMPAIGN)
    without_price.record(**TICK | {"price": price}, multiplier=90)
    with_price.record(**TICK | {"price": TICK["cost"] / TICK["wins"]}, multiplier=90)
    assert without_price.multiplier() == with_price.multiplier()


def test_update_applies_within_a_tick():
    controller = Controller("constant", **CAMPAIGN)
    controller.record(**TICK | {"cost": 3500}, multiplier=100)
    assert controller.multiplier() == 0
    controller.update(budget=4000, cpa=70)
    assert (controller.multiplier(), controller.budget_left, controller.cost) == (70, 500, 3500)
    controller.update(roas=0.125)
    assert controller.multiplier() == controller.cpa == 8
    controller.update(budget=0.01)
    assert Controller.from_json(controller.to_json()).multiplier() == 0


@pytest.mark.parametrize("policy", ["planner", "pacer", "online-lp", "gave"])
def test_update_before_the_first_tick_equals_construction(policy):
    updated = Controller(policy, **CAMPAIGN | {"budget": 700, "cpa": 20})
    updated.multiplier()
    updated.update(budget=CAMPAIGN["budget"], cpa=CAMPAIGN["cpa"])
    assert run_ticks(updated, 4) == run_ticks(Controller(policy, **CAMPAIGN), 4)


def test_assignment_updates_a_setting_or_raises():
    controller = Controller("constant", **CAMPAIGN)
    controller.budget, controller.cpa = 500, 20
    assert (controller.budget, controller.budget_left, controller.multiplier()) == (500, 500, 20)
    with pytest.raises(ValueError, match="goal is fixed"):
        controller.goal = "lowest-cost"
    with pytest.raises(AttributeError):
        controller.budget_left = 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"budget": 10, "cpa": -1}, "cpa must be from"),
        ({"budget": None}, "budget must be from"),
        ({"cpa": 1, "roas": 1}, "not both"),
        ({"bugdet": 1}, "Did you mean 'budget'"),
        ({"days": 2}, "days is fixed"),
    ],
)
def test_invalid_update_changes_nothing(changes, cause):
    controller = Controller(**CAMPAIGN)
    state = controller.to_json()
    with pytest.raises(ValueError, match=cause):
        controller.update(**changes)
    assert controller.to_json() == state


@pytest.mark.parametrize("policy", ["pacer", "pid", "online-lp", "planner"])
def test_roas_goal_is_met_where_it_binds(policy):
    """A conversion is worth 250, so the limit is a CPA of 62.5."""
    controller = Controller(policy, budget=2e4, roas=4, impressions=500_000, mean_value=0.125)
    revenue = 0
    for tick in range(48):
        totals = make_auction_totals(controller.multiplier() * 250, tick)
        totals |= {name: totals[name] * 250 for name in ("mean_value", "value")}
        controller.record(**totals)
        revenue += totals["value"]
    assert revenue / controller.cost > 4 * 0.95
    assert controller.cost > 300


def test_multipliers_stay_within_bounds_and_step():
    bounds = {"min_multiplier": 70, "max_multiplier": 130, "max_step_ratio": 1.2}
    controller = Controller("random", **CAMPAIGN | {"budget": 1e6}, **bounds)
    multipliers = np.array(run_ticks(controller, 40))
    assert (multipliers.min(), multipliers.max()) == (70, 130)
    assert np.abs(np.diff(np.log(multipliers))).max() == pytest.approx(np.log(1.2))
    controller.update(min_multiplier=5, max_multiplier=5)
    assert controller.multiplier() == 5
    controller.update(budget=1)
    assert controller.multiplier() == 0


@pytest.mark.parametrize("policy", ["pacer", "pid:integral=20", "online-lp"])
def test_bound_causes_no_windup(policy):
    controller = Controller(policy, **CAMPAIGN, goal="lowest-cost", max_multiplier=30)
    assert run_ticks(controller, 30) == [30] * 30
    controller.update(max_multiplier=None)
    assert 30 < controller.multiplier() < 50


@pytest.mark.parametrize("stopped_ticks", [1, 6])
@pytest.mark.parametrize("policy", ["pacer", "pid", "pid:integral=0", "online-lp"])
def test_pacing_resumes_after_an_exhausted_budget_is_raised(policy, stopped_ticks):
    controller = Controller(policy, **CAMPAIGN, goal="lowest-cost")
    last_multiplier = run_ticks(controller, 12)[-1]
    controller.budget = controller.cost
    assert run_ticks(controller, stopped_ticks) == [0] * stopped_ticks
    controller.budget = CAMPAIGN["budget"]
    multipliers = run_ticks(controller, 24 - stopped_ticks)
    assert 0.5 < multipliers[0] / last_multiplier < 1.6
    assert min(multipliers) > 0


def test_bid_is_shaded_by_the_landscape():
    """Against prices that are uniform on [0, 1], the best bid is half of the worth."""
    landscape = BidLandscape.fit(price=np.linspace(0.001, 1, 2000))
    controller = Controller("constant", **CAMPAIGN, landscape=landscape)
    values = np.array([0.004, 0.01, 0.016])
    assert Controller("constant", **CAMPAIGN).bid(values) == pytest.approx(100 * values)
    assert controller.bid(values) == pytest.approx(50 * values, abs=0.03)
    assert Controller.from_json(controller.to_json()).bid(0.01) == controller.bid(values)[1]


def test_bid_keeps_the_forecast():
    controller = Controller(**CAMPAIGN)
    run_ticks(controller, 3)
    multiplier = controller.multiplier(mean_value=1e-3)
    assert controller.bid(2) == 2 * multiplier != 2 * controller.multiplier()


@pytest.mark.parametrize("pricing", [None, "first-price", "gsp"])
def test_only_a_stated_pricing_rule_can_mismatch(pricing, caplog):
    policy = FunctionPolicy(low_bid_policy)
    policy.name, policy.pricing_rules = f"bidder for {pricing}", ("first-price",)
    Controller(policy, **CAMPAIGN, pricing=pricing)
    assert ("trained with pricing=first-price" in caplog.text) == (pricing == "gsp")
