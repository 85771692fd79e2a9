"""Bounds, locks, cuts and the revenue goal."""

import numpy as np
import pytest

from .spend_reports import HEADER, get_budgets, join_notes, make_channel_rows, make_rows


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ({"max_budgets": {"search": 6500}}, [6500, 5500]),
        ({"min_budgets": {"Video": 11_500}}, [500, 11_500]),
        ({"locks": {"Video": 5000}}, [7000, 5000]),
        ({"locks": {"Video": 0}, "budget": 9000}, [9000, 0]),
        ({"max_budgets": {"Search": 100, "Video": 200}}, [100, 200]),
    ],
)
def test_bounds_and_locks_hold(recommend, bounds, expected):
    assert get_budgets(recommend(make_rows(90), **bounds)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"locks": {"Serch": 1}}, "Did you mean 'Search'"),
        ({"min_budgets": {"Video": 9}, "max_budgets": {"Video": 8}}, "conflict for 'Video'"),
        ({"min_budgets": {"Video": 9000}, "locks": {"Search": 9000}}, "18,000.00, which is over"),
        ({"cpa": 1, "roas": 1}, "not both"),
        ({"roas": 2}, "--column revenue=NAME"),
        ({"budget": None}, "give --budget"),
    ],
)
def test_invalid_options_are_rejected(recommend, config, message):
    with pytest.raises(ValueError, match=message):
        recommend(make_rows(10), **config)


@pytest.mark.parametrize("budget", [0.01, 100, 3000, 5000])
@pytest.mark.parametrize("day_count", [5, 40])
def test_any_cut_is_honored_and_marked_as_extrapolation(recommend, budget, day_count):
    rows = make_rows(day_count) + make_channel_rows("Flat", [1000] * day_count)
    recommendation = recommend(rows, budget=budget)
    assert sum(get_budgets(recommendation)) == pytest.approx(budget)
    assert "extrapolation" in join_notes(recommendation)


def test_roas_maximizes_revenue(recommend):
    rows = make_rows(90, noise=False)
    layout = {"line": "{},{},{},{},{}", "header": HEADER + ",Conv. value"}
    equal_values = [(*row, 54 * row[3]) for row in rows]
    by_roas = recommend(equal_values, budget=None, roas=2, **layout)
    assert by_roas.total.outcome / by_roas.total.budget == pytest.approx(2)
    expected = 54 * recommend(rows, budget=None, cpa=27).total.outcome
    assert by_roas.total.outcome == pytest.approx(expected, rel=0.01)
    video_values = [(*row, row[3] * (150 if row[1] == "Video" else 50)) for row in rows]
    search, video = get_budgets(recommend(video_values, roas=0, **layout))
    assert video > 2 * search


@pytest.mark.parametrize("seed", range(30))
def test_random_sparse_reports_give_finite_feasible_budgets(recommend, seed):
    rng = np.random.default_rng(seed)
    day_count, rows = rng.integers(1, 60), make_rows(1)
    for name in "ABCD":
        is_active = rng.random(day_count) < rng.choice([0.2, 0.8, 1])
        spends = 10 ** rng.uniform(-1, 7) * rng.lognormal(0, rng.uniform(0, 2), day_count)
        rate = rng.choice([0, 0.01, 1])
        rows += [
            (*row[:3], rng.poisson(rate * row[2] + 0.1))
            for row in make_channel_rows(name, spends * is_active)
        ]
    budget = 10 ** rng.uniform(0, 6)
    recommendation = recommend(rows, budget=budget, cpa=[None, 20][seed % 2])
    assert 0 <= recommendation.total.budget <= budget * (1 + 1e-9)
    if seed % 2 == 0 and "supports at most" not in join_notes(recommendation):
        assert recommendation.total.budget == pytest.approx(budget)
    for row in recommendation.channels:
        assert row.budget >= 0
        assert np.isfinite([row.outcome, *row.interval]).all()
