"""Turn measured episodes into other campaigns and markets, by changing their curves in place."""

import numpy as np

from autobid_env.bidding.multi_constraint.constraints import COST, VALUE
from autobid_env.bidding.score import COST_CAP, LOWEST_COST, TARGET_COST
from autobid_env.bidding.surrogate.curves import PRICE, WINS, ResponseCurves
from autobid_env.utils.types import Array

_IMPRESSIONS, _MEAN_VALUE = 1, 2
_VALUE_PERIODS, _VALUE_JITTER_STD = 6, 0.04


def vary_campaigns(
    rng: np.random.Generator,
    curves: ResponseCurves,
    max_budget_factor: float,
    max_cpa_factor: float,
    other_goal_probability: float,
) -> None:
    """Vary budgets, CPA limits and goals, and jitter values so that no episode is memorized."""
    count, stats = curves.episode_count, curves.initial_seats["stats"]
    stats["budget"] *= max_budget_factor ** rng.uniform(-1, 1, count)
    scale_cpa_limits(curves, max_cpa_factor ** rng.uniform(-1, 1, count))
    has_other_goal = (stats["goal"] == COST_CAP) & (rng.random(count) < other_goal_probability)
    stats["goal"][has_other_goal] = rng.choice([LOWEST_COST, TARGET_COST], has_other_goal.sum())
    periods = np.arange(curves.tick_count) * _VALUE_PERIODS // curves.tick_count
    scale_values(curves, rng.lognormal(0, _VALUE_JITTER_STD, (count, _VALUE_PERIODS))[:, periods])


def vary_markets(rng: np.random.Generator, curves: ResponseCurves, mask: Array) -> None:
    """Give the episodes of `mask` other scales, hidden biases and less information."""
    count, stats = curves.episode_count, curves.initial_seats["stats"]

    def select(probability: float) -> Array:
        return np.asarray(mask & (rng.random(count) < probability))

    stats["budget"] *= rng.lognormal(0, 1.5, count) ** select(0.5)
    biases = rng.lognormal(0, 0.45, count) ** select(0.4)
    curves.value_biases[:] *= biases
    cpa_stds = np.where(stats["goal"] == LOWEST_COST, 1.5, 0.3) * select(0.4)
    scale_cpa_limits(curves, rng.lognormal(0, cpa_stds) * biases ** rng.random(count))

    densities = rng.lognormal(1.5, 1.2, count) ** select(0.6)
    mean_values = np.maximum(curves.actuals[..., _MEAN_VALUE], 1e-300)
    flattening = np.median(mean_values, axis=1, keepdims=True) / mean_values
    exponents = (select(0.25) & (flattening.min(axis=1) > 0.25)) * rng.uniform(0.6, 1, count)
    scale_values(curves, densities[:, None] * np.minimum(flattening, 8) ** exponents[:, None])
    scale_cpa_limits(curves, 1 / densities)

    rows = np.flatnonzero(select(0.25))  # the forecast extrapolates the last tick
    forecasts, actuals = curves.forecasts, curves.actuals[rows]
    growth = actuals[:, 1:, 0] / np.maximum(actuals[:, :-1, 0], 1e-9)
    forecasts[rows, 1:, _IMPRESSIONS] = actuals[:, :-1, _IMPRESSIONS] * growth
    forecasts[rows, 1:, _MEAN_VALUE] = actuals[:, :-1, _MEAN_VALUE]
    rows = np.flatnonzero(select(0.1))
    noise_stds = rng.uniform(0.05, 0.3, (len(rows), 1, 1))
    forecasts[rows, :, 1:] *= rng.lognormal(0, noise_stds, (len(rows), curves.tick_count, 2))

    roots, rows = curves.cube_root_values, np.flatnonzero(select(0.25))
    roots[rows, ..., PRICE] = roots[rows, ..., COST] / np.maximum(roots[rows, ..., WINS], 1e-9)
    roots[select(0.1), ..., PRICE] = 0


def scale_cpa_limits(curves: ResponseCurves, factors: Array) -> None:
    """Multiply each episode's CPA limit by its entry in `factors`."""
    curves.initial_seats["stats"]["cpa"] *= factors
    curves.grid_centers[:] -= np.log(factors)[:, None]


def scale_values(curves: ResponseCurves, factors: Array) -> None:
    """Multiply the values by `factors`, shape (episodes, ticks). Equal bids keep their results."""
    curves.cube_root_values[..., VALUE] *= np.cbrt(factors).astype(np.float32)[..., None]
    curves.grid_centers[:] -= np.log(factors)
    curves.forecasts[..., _MEAN_VALUE] *= factors
    curves.actuals[..., _MEAN_VALUE] *= factors
