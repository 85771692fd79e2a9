"""Interval coverage and the probability of improvement match theory."""

import numpy as np
import pytest
from scipy import stats

from autobid_env.evaluation.statistics import compute_improvement_probability, estimate_ratios


def test_intervals_cover_known_mean_and_ratio():
    rng = np.random.default_rng(0)
    denominators = rng.gamma(4, 8, (600, 480))
    numerators = denominators * rng.beta(8, 2, denominators.shape)
    for expected, estimates in [
        (32, estimate_ratios(denominators, np.ones_like(denominators))),
        (0.8, estimate_ratios(numerators, denominators)),
    ]:
        assert 0.92 <= np.mean([low <= expected <= high for _, low, high in estimates]) <= 0.98


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("episode_count", [3, 63, 501])
def test_intervals_equal_scipy_percentile_bootstrap(episode_count):
    rng = np.random.default_rng(1)
    numerators, denominators = rng.gamma(4, 8, (2, 2, episode_count))
    denominators[1, 1:] = 0  # Many resamples then have an infinite ratio.
    estimates = estimate_ratios(numerators, denominators)
    for estimate, *samples in zip(estimates, numerators, denominators, strict=True):
        expected = stats.bootstrap(
            samples,
            lambda numerator, denominator, axis: numerator.sum(axis) / denominator.sum(axis),
            paired=True,
            n_resamples=4000,
            method="percentile",
            rng=np.random.default_rng(0),
        )
        assert estimate[1:] == pytest.approx(tuple(expected.confidence_interval), rel=1e-9)
    assert estimates[1].high == np.inf


def test_improvement_probability_counts_episode_pairs_per_seat():
    first, second = np.array([[1, 3], [10, 20]]), np.array([[2, 3], [0, 0]])
    assert compute_improvement_probability(first, second) == pytest.approx((1.5 / 4 + 1) / 2)
