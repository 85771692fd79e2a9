"""The recommended budgets, against theory and a numerical solver."""

import operator

import numpy as np
import pytest
from scipy import optimize

from .spend_reports import CURVES, get_budgets, make_rows


def assert_near_optimum(recommendation, optimum, tolerance):
    budgets = get_budgets(recommendation)
    assert budgets == pytest.approx(optimum, rel=tolerance)
    assert sum(budgets) == pytest.approx(sum(optimum), rel=0.01)
    cpas = [
        sum(x) / sum(map(operator.call, CURVES.values(), x, strict=True))
        for x in (budgets, optimum)
    ]
    assert cpas[0] < 1.001 * cpas[1]


def test_budget_split_equalizes_marginal_cost(recommend):
    recommendation = recommend(make_rows(90, noise=False))
    assert_near_optimum(recommendation, [8187.5, 3812.5], tolerance=0.02)
    assert recommendation.total.budget == pytest.approx(12_000)
    assert recommendation.total.outcome == pytest.approx(466, rel=0.005)
    assert not recommendation.notes


def test_cpa_target_matches_numerical_solver(recommend):
    def compute_conversions(spends):
        return sum(curve(1000 * x) for curve, x in zip(CURVES.values(), spends, strict=True))

    limit = {
        "type": "ineq",
        "fun": lambda spends: 27 * compute_conversions(spends) - 1000 * spends.sum(),
    }
    best = optimize.minimize(lambda x: -compute_conversions(x), [5, 5], constraints=limit).x * 1000
    recommendation = recommend(make_rows(90, noise=False), budget=None, cpa=27)
    assert_near_optimum(recommendation, best, tolerance=0.03)
    assert recommendation.total.budget / recommendation.total.outcome == pytest.approx(27)


def test_interval_has_nominal_coverage(recommend):
    results = []
    for seed in range(300):
        recommendation = recommend(make_rows(20, seed))
        truth = sum(map(operator.call, CURVES.values(), get_budgets(recommendation), strict=True))
        results.append([truth, recommendation.total.outcome, *recommendation.total.interval])
    truths, forecasts, lows, highs = np.array(results).T
    assert 0.9 <= np.mean((lows < truths) & (truths < highs)) <= 0.99
    exact_width = 2 * 1.96 * np.sqrt(np.mean((forecasts - truths) ** 2))
    assert np.mean(highs - lows) < 1.4 * exact_width


def test_budgets_stay_within_extrapolation_margin(recommend):
    rows = make_rows()
    for config, note in [({"budget": 1e6}, "supports at most"), ({"cpa": 1}, "reaches a CPA")]:
        recommendation = recommend(rows, **config)
        assert all(0.75 * 3000 <= budget <= 1.25 * 9000 for budget in get_budgets(recommendation))
        assert note in recommendation.notes[-1]


@pytest.mark.parametrize(
    ("days", "spend_step", "conversions", "message"),
    [(3, 10, 50, "3 days with spend"), (7, 10, 3, "21 conversion(s)"), (40, 0, 5, "hardly varied")],
)
def test_channel_with_insufficient_data_keeps_its_spend(
    recommend, days, spend_step, conversions, message
):
    rows = make_rows()
    sparse_rows = [
        (row[0], "New", 100 + spend_step * (i % 7), conversions)
        for i, row in enumerate(rows[::-2][:days])
    ]
    recommendation = recommend(rows + sparse_rows)
    assert recommendation.notes[0].startswith("New has too little data to fit")
    assert message in recommendation.notes[0]
    assert recommendation.channels[0].budget == pytest.approx(
        recommendation.channels[0].current, rel=0.25
    )
    assert recommendation.total.budget == pytest.approx(12_000)


def test_delay_corrects_for_unreported_conversions(recommend):
    rows = make_rows(14, noise=False)
    hours = (np.arange(14)[::-1, None] + np.linspace(0, 1, 1000)) * 24
    reported_fractions = (1 - np.exp(-hours / 72)).mean(axis=1).repeat(2)
    delayed_rows = [
        (*row[:3], row[3] * share) for row, share in zip(rows, reported_fractions, strict=True)
    ]
    expected_conversions = recommend(rows).total.outcome
    assert recommend(delayed_rows, delay=72).total.outcome == pytest.approx(
        expected_conversions, rel=0.01
    )
    assert recommend(delayed_rows, delay=0).total.outcome < 0.9 * expected_conversions


@pytest.mark.parametrize("goal", [{"budget": 18_000}, {"budget": None, "cpa": 27}])
def test_channel_without_conversions_is_reduced(recommend, goal):
    unprofitable_rows = [
        (row[0], "Nonconverting", 3000 + 100 * (i % 9), 0) for i, row in enumerate(make_rows()[::2])
    ]
    recommendation = recommend(make_rows() + unprofitable_rows, **goal)
    assert recommendation.channels[0].budget == pytest.approx(0.75 * 3000)
    assert "It is cut" in recommendation.notes[0]
