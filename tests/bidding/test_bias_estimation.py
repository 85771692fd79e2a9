"""The calibration estimate against plain references, and the bidders that use it."""

import numpy as np
import pytest
from scipy import stats

from autobid_env import evaluate
from autobid_env.base.registry import make_config
from autobid_env.bidding import bias_estimation
from autobid_env.bidding.bias_estimation import (
    BIAS_STATE,
    estimate_calibration,
    make_delay_params,
    record_conversions,
)
from autobid_env.utils.jit import jit_kernel


@jit_kernel
def write_estimates(states, params, values, conversions, out):
    for tick in range(values.size):
        record_conversions(states[0], params[0], values[tick], conversions[tick])
        out[tick, 0], out[tick, 1] = estimate_calibration(states[0])
        out[tick, 2] = states[0].expected


def run_estimator(values, conversions, problem=None):
    """Return each tick's calibration, relative standard deviation and expected reports."""
    out, params = np.empty((len(values), 3)), make_delay_params(problem)
    write_estimates(np.zeros(1, BIAS_STATE), params, 1.0 * values, 1.0 * conversions, out)
    return out.T


@pytest.mark.parametrize(
    ("delay", "tolerance"),
    [
        (0, 1e-9),
        (3, 1e-9),
        ("long-tail", 1e-9),
        ("next-day", 1e-9),
        ({"means": [2], "least": 1.5, "batch": 6}, 1e-9),
        ({"means": [1], "least": 30.2}, 0.01),
        ({"means": [0.5, 1, 2, 4, 8, 16], "weights": [0.1, 0.1, 0.2, 0.2, 0.2, 0.2]}, 0.01),
    ],
)
def test_expected_reports_match_delay_schedule(delay, tolerance):
    problem, values = make_config("AutoBid-v0", delay=delay), np.random.default_rng(0).random(200)
    schedule = problem.delay.make_schedule(problem.ticks, len(values))
    expected = [
        values[:count] @ schedule["delay_cdf"][:count][::-1]
        for count in schedule["reported_tick_count"]
    ]
    actual = run_estimator(values, np.zeros(200), problem)[2]
    assert actual == pytest.approx(expected, abs=tolerance * values.sum())


@pytest.mark.parametrize("value", [0.6, 1.0, 1.7])
def test_posterior_matches_numerical_integration(value):
    grid, probability = np.linspace(1e-3, 5, 20_000), bias_estimation.BIASED_PROBABILITY
    wide, narrow = (
        stats.gamma.pdf(grid, shape, scale=1 / shape)
        for shape in (bias_estimation.BIASED_SHAPE, bias_estimation.CALIBRATED_SHAPE)
    )
    weights = (probability * wide + (1 - probability) * narrow) * stats.poisson.pmf(
        30, 30 * value * grid
    )
    mean = np.average(grid, weights=weights)
    std = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    actual = run_estimator(np.full(30, value), np.ones(30))[:2, -1]
    assert actual == pytest.approx([mean, std / mean], rel=1e-4)


def test_calibration_stays_at_one_without_reports():
    assert run_estimator(np.full(48, 100), np.zeros(48))[0] == pytest.approx(1)


def test_revenue_is_as_uncertain_as_its_conversion_count():
    counts = np.random.default_rng(0).poisson(0.5, 200)
    from_counts, from_revenue = (
        run_estimator(np.full(200, 0.5 * unit), counts * unit)[:2, -1] for unit in (1, 80)
    )
    assert from_revenue == pytest.approx(from_counts, rel=0.05)


@pytest.mark.parametrize("name", ["pacer", "pid", "online-lp"])
@pytest.mark.parametrize(("bias", "delay"), [(0.6, None), (1.7, None), (1.7, 4)])
def test_corrected_heuristic_has_the_cpa_of_unbiased_predictions(name, bias, delay):
    def measure_cpa_ratio(policy, bias):
        settings = {"impressions": 20_000, "mean_value": 0.05, "cpa_scale": 0.01, "delay": delay}
        settings |= {"bias": bias, "budget_ratio": 100, "rivals": f"constant:ratio={0.7 / bias}"}
        totals = evaluate(policy, episodes=12, oracle=False, **settings)[0].totals
        return totals["cost"].sum() / (totals["expected_conversions"] @ totals["cpa"])

    expected = measure_cpa_ratio(name, 1)
    corrected = measure_cpa_ratio(f"{name}:correct_bias=true", bias)
    # With a delay, some of the budget is spent before any report can show the bias.
    assert corrected == pytest.approx(expected, abs=0.1 if delay else 0.05)
    assert measure_cpa_ratio(name, bias) != pytest.approx(expected, abs=0.15)
