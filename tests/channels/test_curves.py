"""Response curves and budget allocation, against closed forms."""

import numpy as np
import pytest

from autobid_env.channels.curves import (
    CurvePosterior,
    ResponseCurve,
    allocate_budget,
    fit_piecewise_curve,
)

CURVES = [ResponseCurve(0.1, 5), ResponseCurve(0.1, 30)]


def test_posterior_recovers_known_curves():
    spends = np.linspace(2000, 9000, 7)
    for omega, b in [(0.1, 5), (0.1, 30), (0.02, 44)]:
        conversions = (np.sqrt(2 * omega * spends + b**2) - b) / omega
        curve = CurvePosterior(spends, conversions, min_dispersion=1e-6).curve
        assert curve == pytest.approx((omega, b), rel=0.025)
    spends, reported_fractions = np.tile([2000, 9000], 2000), np.linspace(0.3, 1, 4000)
    counts = np.random.default_rng(0).poisson(ResponseCurve(0.1, 30)(spends) * reported_fractions)
    curve = CurvePosterior(spends, counts, reported_fractions).curve
    assert curve == pytest.approx((0.1, 30), rel=0.03)


def test_equal_marginal_cost_yields_more_conversions_than_equal_average_cost():
    spend_ranges = np.array([[0, 12_000.0]] * 2)
    for equalize, expected in [("average", 442), ("marginal", 466)]:
        budgets = allocate_budget(CURVES, spend_ranges, 12_000, equalize=equalize)
        assert budgets.sum() == pytest.approx(12_000)
        conversions = sum(curve(budget) for curve, budget in zip(CURVES, budgets, strict=True))
        assert conversions == pytest.approx(expected, abs=0.6)
    # The common marginal cost m has m^2 = 1662.5, and each budget is (m^2 - b^2) / (2 omega).
    assert conversions == pytest.approx((2 * 1662.5**0.5 - 35) / 0.1)
    assert budgets == pytest.approx([8187.5, 3812.5], abs=12)


@pytest.mark.parametrize("cpa", [4, 20, 35])
def test_budget_for_a_cpa_matches_closed_form(cpa):
    budgets = allocate_budget(CURVES, np.array([[0, 3e4]] * 2), cpa=cpa, equalize="average")
    expected = [max(2 * cpa * (cpa - b) / omega, 0) for omega, b in CURVES]
    assert budgets == pytest.approx(expected, abs=30)


def test_piecewise_curve_fits_knots_and_is_concave():
    spends = np.array([100.0, 150, 200, 300, 400])
    conversions = np.interp(spends, [0, 100, 200, 400], [0, 10, 15, 17])
    assert fit_piecewise_curve(spends, conversions)(spends) == pytest.approx(conversions)
    assert (np.diff(fit_piecewise_curve(spends, spends**2)(np.arange(500.0)), 2) < 1e-6).all()
