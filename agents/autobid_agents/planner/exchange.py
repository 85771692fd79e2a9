"""Response curves of synthetic ad exchanges, which resemble a real log more than a market does.

An exchange has one price per impression, few impressions, drifting levels and no rival that reacts.
Its forecast is the mean of the tick's own values, which a single outlier can dominate.
"""

import math

import numpy as np

from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.bidding.multi_constraint.constraints import COST, SEAT_CONSTRAINTS, VALUE
from autobid_env.bidding.score import COST_CAP, LOWEST_COST
from autobid_env.bidding.simulator import make_blank_seats
from autobid_env.bidding.surrogate.curves import (
    CURVE_COUNT,
    PRICE,
    WINS,
    MultiplierGrid,
    ResponseCurves,
)
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array

SECOND_PRICE, FIRST_PRICE, SHADED_FIRST_PRICE = range(3)
PRICING_PROBABILITIES = 0.45, 0.2, 0.35


def sample_exchange_curves(
    rng: np.random.Generator, grid: MultiplierGrid, episode_count: int, tick_count: int
) -> ResponseCurves:
    """Sample an exchange and a campaign per episode. The grid's center spends about the budget."""
    seats = make_blank_seats(MarketProblem(seats=1, ticks=tick_count), True).repeat(episode_count)
    curves = ResponseCurves(
        initial_seats=seats,
        initial_constraints=np.zeros(episode_count, SEAT_CONSTRAINTS),
        forecasts=np.zeros((episode_count, tick_count, 3)),
        actuals=np.zeros((episode_count, tick_count, 3)),
        grid_centers=np.zeros((episode_count, tick_count)),
        grid_offsets=rng.random(episode_count),
        cube_root_values=np.zeros((episode_count, tick_count, grid.size, CURVE_COUNT), np.float32),
        value_biases=np.ones(episode_count),
    )
    for index in range(episode_count):
        _write_episode(rng, grid, curves, index)
    curves.forecasts[:] = curves.actuals
    return curves


def _write_episode(
    rng: np.random.Generator, grid: MultiplierGrid, curves: ResponseCurves, index: int
) -> None:
    profile, counts = _sample_traffic(rng, curves.tick_count)
    ticks = np.arange(curves.tick_count).repeat(counts)
    values, prices = _sample_impressions(rng, ticks, curves.tick_count)
    pricing = rng.choice(3, p=PRICING_PROBABILITIES)
    shading_slope, shading_scale = rng.uniform(0.5, 0.9), rng.lognormal(0.3, 0.6) * prices.mean()
    min_worths = prices
    if pricing == SHADED_FIRST_PRICE:  # the inverse of the shading in `_accumulate_curves`
        min_worths = prices / shading_slope * (1 + prices / (4 * shading_slope * shading_scale))
    center = np.quantile(min_worths / values, _sample_log_uniform(rng, 0.015, 0.95))
    log_ratios = grid.to_log_ratios(np.arange(grid.size) - curves.grid_offsets[index])
    totals = np.zeros((curves.tick_count, grid.size, CURVE_COUNT))
    multipliers = center * np.exp(log_ratios)
    shading = shading_slope, shading_scale
    _accumulate_curves(ticks, values, prices, multipliers, pricing, shading, totals)
    totals[..., PRICE] = (np.bincount(ticks, prices) / counts)[:, None]
    curves.cube_root_values[index] = np.cbrt(totals)
    curves.actuals[index] = np.c_[profile, counts, np.bincount(ticks, values) / counts]

    cost, value = totals[:, np.searchsorted(log_ratios, 0)].sum(axis=0)[[COST, VALUE]]
    cpa, goal = cost / value * rng.lognormal(0.2, 0.5), COST_CAP
    if rng.random() < 0.4:  # with no limit, the CPA is only the unit of the multiplier
        cpa, goal = (prices.sum() / values.sum() if rng.random() < 0.7 else cpa), LOWEST_COST
    stats = curves.initial_seats["stats"]
    stats["budget"][index], stats["cpa"][index], stats["goal"][index] = cost, cpa, goal
    stats["expected_daily_impressions"][index] = len(ticks) * rng.lognormal(0, 0.1 * rng.random())
    curves.grid_centers[index] = math.log(center / cpa)


def _sample_traffic(rng: np.random.Generator, tick_count: int) -> tuple[Array, Array]:
    """Return each tick's expected fraction of the impressions, and their actual count."""
    profile = actual = np.full(tick_count, 1 / tick_count)
    if rng.random() < 0.6:
        phases = np.linspace(0, 2 * np.pi * rng.integers(1, 4), tick_count) + rng.uniform(0, 7)
        profile = np.exp(rng.uniform(0, 1.2) * np.sin(phases))
        actual = (profile := profile / profile.sum()) * _sample_levels(rng, tick_count)
    impression_count = 48 * _sample_log_uniform(rng, 15, 1200)
    return profile, np.ceil(actual / actual.sum() * impression_count).astype(int)


def _sample_impressions(
    rng: np.random.Generator, ticks: Array, tick_count: int
) -> tuple[Array, Array]:
    """Return correlated lognormal values, perhaps with outliers, and bounded prices."""
    value_draws, price_draws = rng.standard_normal((2, len(ticks)))
    correlation = rng.uniform(-0.1, 0.6)
    price_draws = correlation * value_draws + math.sqrt(1 - correlation**2) * price_draws
    values = np.exp(rng.uniform(0.2, 1.5) * value_draws) * _sample_levels(rng, tick_count)[ticks]
    prices = np.exp(rng.uniform(0.4, 1.4) * price_draws) * _sample_levels(rng, tick_count)[ticks]
    if rng.random() < 0.3:
        is_outlier = rng.random(len(ticks)) < _sample_log_uniform(rng, 3e-4, 1e-2)
        values[is_outlier] *= np.exp(rng.uniform(1, rng.uniform(3, 8), is_outlier.sum()))
    prices = prices.clip(_sample_log_uniform(rng, 0.01, 0.4), _sample_log_uniform(rng, 3, 30))
    return values * (_sample_log_uniform(rng, 5, 3000) / values.sum()), prices


def _sample_levels(rng: np.random.Generator, tick_count: int) -> Array:
    """Return a level per tick, whose logarithm is a mean-reverting process with heavy tails."""
    shocks = rng.standard_t(4, tick_count) * _sample_log_uniform(rng, 0.008, 0.12)
    decays = rng.uniform(0.7, 1.0) ** np.arange(tick_count)
    return np.asarray(np.exp(np.convolve(shocks, decays)[:tick_count]))


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


@jit_kernel
def _accumulate_curves(
    ticks: Array,
    values: Array,
    prices: Array,
    multipliers: Array,
    pricing: int,
    shading: tuple[float, float],
    out: Array,
) -> None:
    """Add each impression to `out[tick, k]` if `multipliers[k]`, which ascend, wins it."""
    shading_slope, shading_scale = shading
    for i in range(ticks.size):
        for k in range(multipliers.size - 1, -1, -1):
            bid = multipliers[k] * values[i]
            if pricing == SHADED_FIRST_PRICE:
                bid *= 2 * shading_slope / (1 + math.sqrt(1 + bid / shading_scale))
            if bid < prices[i]:
                break
            out[ticks[i], k, COST] += prices[i] if pricing == SECOND_PRICE else bid
            out[ticks[i], k, VALUE] += values[i]
            out[ticks[i], k, WINS] += 1
