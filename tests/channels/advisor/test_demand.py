"""The separation of demand from spend, on histories with known elasticities."""

import re

import numpy as np
import pytest

from autobid_env.channels.advisor.demand import Demand, estimate_shared_level_std
from autobid_env.channels.advisor.regression import KNOT_SPACING_DAYS
from benchmarks.quality.split import SIMULATORS, score_advice

from .spend_reports import ELASTICITIES, get_budgets, join_notes, make_demand_rows

DAYS = np.arange(84)
WEEKDAY_DEMAND = np.where(DAYS % 7 < 2, 0.5, 1.2)
PROMOTION_DEMAND = np.where((DAYS >= 70) & (DAYS < 75), 2.5, 1)


def compute_true_conversions(recommendation):
    return sum(
        300 * (row.budget / 6000) ** ELASTICITIES[row.channel] for row in recommendation.channels
    )


def get_elasticities(recommendation):
    """Return each fitted curve's elasticity over the central range of the history's spend."""
    budgets = np.array([5500, 6500])
    slopes = [np.diff(np.log(model.posterior.predict(budgets))) for model in recommendation.models]
    return np.ravel(slopes) / np.diff(np.log(budgets))


@pytest.mark.parametrize("demand", [WEEKDAY_DEMAND, PROMOTION_DEMAND, np.linspace(0.5, 1, 84)])
@pytest.mark.parametrize("follows", [(), ("Search",), ("Search", "Video")])
def test_demand_does_not_bias_elasticities(recommend, demand, follows):
    recommendation = recommend(make_demand_rows(demand, follows))
    assert get_elasticities(recommendation) == pytest.approx([*ELASTICITIES.values()], abs=0.13)
    assert get_budgets(recommendation)[0] < 5000
    truth = compute_true_conversions(recommendation)
    assert recommendation.total.outcome == pytest.approx(truth, rel=0.06)


def test_unusual_dates_are_named_and_equal_exclusion(recommend):
    rows = make_demand_rows(PROMOTION_DEMAND)
    detected, excluded = recommend(rows), recommend(rows, exclude=["2026-03-12..2026-03-16"])
    assert "unusual demand across channels: 2026-03-12 to 2026-03-16." in join_notes(detected)
    assert "Excluded 2026-03-12 to 2026-03-16." in join_notes(excluded)
    assert get_budgets(detected) == pytest.approx(get_budgets(excluded))


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ("12/03/2026", "takes a date"),
        ("2025-03-12", "no date"),
        ("2026-01-01..2027-01-01", "leaves"),
    ],
)
def test_invalid_exclusion_is_rejected(recommend, dates, message):
    with pytest.raises(ValueError, match=f"--exclude.*{message}"):
        recommend(make_demand_rows(np.ones(20)), exclude=[dates])


def test_confounded_channel_is_held_until_the_advised_experiment(recommend):
    held = recommend(rows := make_demand_rows(WEEKDAY_DEMAND, noise_std=0.005))
    assert get_budgets(held) == pytest.approx([6000, 6000], rel=0.01)
    pattern = r"Search has spend that moves with demand.* (\d+)% above or below.* (\d+) days"
    percent, day_count = map(int, re.search(pattern, join_notes(held)).groups())
    demand = np.resize(WEEKDAY_DEMAND, 84 + day_count)
    rows += make_demand_rows(demand, noise_std=percent / 100)[len(rows) :]
    experiment = recommend(rows)
    assert not re.search("held|unusual", join_notes(experiment))
    assert compute_true_conversions(experiment) > 1.01 * 600


def test_late_conversions_are_detected_and_corrected(recommend):
    rows = make_demand_rows(np.ones(84))
    fractions = 1 - 0.8 * np.exp(-DAYS[::-1].repeat(2) / 3)
    late_rows = [(*row[:3], row[3] * x) for row, x in zip(rows, fractions, strict=True)]
    late, complete = recommend(late_rows), recommend(rows)
    assert re.search("look incomplete.*--delay", join_notes(late))
    assert "--delay" not in join_notes(complete)
    assert late.total.interval[0] < compute_true_conversions(late) < late.total.interval[1]
    assert late.models[0].data.reported_fractions == pytest.approx(fractions[::2], abs=0.05)


def test_carry_over_is_estimated_where_present(recommend):
    rows = make_demand_rows(np.ones(84), noise_std=0.3)
    assert "carry-over" not in join_notes(recommend(rows))
    for index in range(3, len(rows), 2):
        rows[index] = (*rows[index][:3], (rows[index][3] + rows[index - 2][3]) / 2)
    recommendation = recommend(rows)
    carry_overs = [model.posterior.carry_over for model in recommendation.models]
    assert carry_overs == pytest.approx([0, 0.5], abs=0.1)
    assert get_elasticities(recommendation)[1] == pytest.approx(0.8, abs=0.13)


def test_shared_level_error_matches_the_variance_of_common_shocks():
    rng, is_usual = np.random.default_rng(0), np.ones(5000, bool)
    noise = rng.normal(0, 0.1, (4, 5000))
    for shock_std in (0, 0.15):
        residuals = noise + rng.normal(0, shock_std, 5000)
        demand = Demand(~is_usual, np.ones(5000), None, residuals, residuals)
        expected = shock_std / np.sqrt(KNOT_SPACING_DAYS)
        assert estimate_shared_level_std(demand, is_usual) == pytest.approx(expected, rel=0.05)


def test_backtest_does_not_use_the_outcomes_that_it_predicts(recommend):
    rows = make_demand_rows(WEEKDAY_DEMAND)
    backtest = recommend(rows).backtest
    assert backtest.actual.sum() == sum(row[3] for row in rows[-28:])
    errors = [np.abs(x - backtest.actual).mean() for x in (backtest.predicted, backtest.baseline)]
    assert errors[0] < min(errors[1], 1.2 * np.sqrt(300))
    raised = recommend(rows[:-28] + [(*row[:3], 1.03 * row[3]) for row in rows[-28:]]).backtest
    assert raised.predicted == pytest.approx(backtest.predicted)


@pytest.mark.parametrize("family", ["combined", "S-shaped curves", "AutoBid-Platforms-v0"])
def test_advice_gains_on_simulated_histories(family):
    rngs = map(np.random.default_rng, range(10))
    gains, _, is_covered, _ = np.array([score_advice(SIMULATORS[family](rng)) for rng in rngs]).T
    assert gains.mean() > 0
    assert is_covered.sum() >= 8
