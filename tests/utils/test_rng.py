"""The counter-based random number generator."""

import numpy as np
import pytest
from numba import njit
from scipy import stats

from autobid_env.utils import rng


@njit
def sample_many(draw, key, count):
    return np.array([draw(key, i) for i in range(count)])


@njit
def sample_poissons(mean, count):
    return np.array(
        [rng.sample_poisson(rng.split_key(np.uint64(5), i), mean) for i in range(count)]
    )


def test_split_key_matches_splitmix64():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert rng.split_keys(0, [0, 1, 2]).tolist() == published


@pytest.mark.parametrize("draw", [rng.sample_uniform, rng.sample_uniform32])
def test_uniform_draws_are_uniform_and_uncorrelated(draw):
    first, second = (sample_many(draw, key, 1_000_000) for key in rng.split_keys(0, [1, 2]))
    assert stats.kstest(first, "uniform").pvalue > 0.001
    assert (first < 5e-4).sum() == pytest.approx(500, abs=80)
    for other in (second, np.roll(first, 1), np.roll(first, 64)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.004


@pytest.mark.parametrize("mean", [0.3, 25.0, 2000.0])
def test_poisson_variance_equals_mean(mean):
    counts = sample_poissons(mean, 20_000)
    assert counts.mean() == pytest.approx(mean, abs=4 * (mean / 20_000) ** 0.5)
    assert counts.var() == pytest.approx(mean, rel=0.05)


def test_normal_table_is_normal_and_bounded():
    table = rng.get_normal_table(64)
    assert stats.kstest(table[: rng.NORMAL_TABLE_SIZE], "norm").statistic < 1e-4
    assert abs(np.corrcoef(table[1:], table[:-1])[0, 1]) < 0.015
    assert abs(table).max() < rng.MAX_ABS_NORMAL
