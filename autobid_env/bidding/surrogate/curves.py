"""Response curves: each tick's cost and outcomes as functions of the player's multiplier."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from autobid_env.auction.buffers import UNLIMITED_BUDGET
from autobid_env.base.registry import make_policy
from autobid_env.base.rollout import run_episodes
from autobid_env.base.runner import Runner
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.bidding import statistics
from autobid_env.bidding.multi_constraint.constraints import (
    COST,
    SEAT_CONSTRAINTS,
    SIGNAL_COUNT,
    VALUE,
)
from autobid_env.bidding.multi_constraint.simulator import MultiConstraintSimulator
from autobid_env.bidding.oracle import ConstantMultiplierPolicy
from autobid_env.bidding.problem import CampaignProblem
from autobid_env.bidding.score import GOALS
from autobid_env.bidding.simulator import CampaignSimulator
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array

WINS, PRICE, CURVE_COUNT = range(SIGNAL_COUNT, SIGNAL_COUNT + 3)
"""A tick has a curve for each constraint signal, followed by one for wins and one for the price."""
FORECAST_FIELDS = "tick_traffic_fraction", "forecast_impressions", "forecast_mean_value"
_MAX_ENVS_PER_BATCH = 512
_OFFSET_COUNT = 16
_CENTERING_POLICY = "online-lp:initial_ratio=0.7,ema_window=0.03,max_step_ratio=2"


class MultiplierGrid(NamedTuple):
    """Logarithms of a multiplier over a central one, spaced by sinh so that they are densest at 0.

    A position is a fractional index into the grid.
    """

    scale: float
    start: float
    spacing: float
    size: int

    @classmethod
    def from_range(cls, low: float, high: float, scale: float, size: int) -> Self:
        """Cover the log ratios from `low` to `high`, near evenly within `scale` of 0."""
        start, stop = np.arcsinh(np.array([low, high]) / scale)
        # One point is spare, because each episode shifts the grid down by up to one position.
        return cls(scale, start, (stop - start) / (size - 2), size)

    def to_log_ratios(self, positions: Array) -> Array:
        return self.scale * np.sinh(self.start + self.spacing * positions)

    def to_positions(self, log_ratios: Array) -> Array:
        return (np.arcsinh(log_ratios / self.scale) - self.start) / self.spacing


class ResponseCurves(NamedTuple):
    """The measurements of some episodes. The first axis of every array is the episode."""

    initial_seats: Array
    """The player's `SEAT` record before the first tick."""
    initial_constraints: Array
    """The player's `SEAT_CONSTRAINTS` record before the first tick."""
    forecasts: Array
    """Shape (episodes, ticks, 3): the arguments of `set_forecast`."""
    actuals: Array
    """The same with each tick's actual impressions and mean value."""
    grid_centers: Array
    """Shape (episodes, ticks): the log(multiplier / CPA limit) at the grid's 0."""
    grid_offsets: Array
    """Point k of an episode is at position k - offset, so that episodes fill the grid's gaps."""
    cube_root_values: Array
    """Shape (episodes, ticks, grid size, CURVE_COUNT). Cube roots make the curves nearly linear."""
    value_biases: Array
    """The ratio of predicted values to true conversion rates."""

    @property
    def episode_count(self) -> int:
        return len(self.forecasts)

    @property
    def tick_count(self) -> int:
        return self.forecasts.shape[1]

    @property
    def goals(self) -> Array:
        """The name of each campaign's goal."""
        return np.array(GOALS)[self.initial_seats["stats"]["goal"]]

    def select_episodes(self, indices: Array) -> ResponseCurves:
        """Return a copy of the episodes `indices`."""
        return ResponseCurves(*(array.take(indices, axis=0) for array in self))

    @staticmethod
    def concatenate(parts: Sequence[ResponseCurves]) -> ResponseCurves:
        """Join the episodes of `parts`, which must have one grid and one tick count."""
        fields = zip(*parts, strict=True)
        return ResponseCurves(*(np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in fields))


def estimate_curve_bytes(problem: CampaignProblem, grid: MultiplierGrid, episode_count: int) -> int:
    """Return the size of the float32 curves of `episode_count` episodes."""
    return episode_count * problem.steps * grid.size * CURVE_COUNT * 4


def measure_response_curves(
    problem: CampaignProblem, grid: MultiplierGrid, seeds: Array, thread_count: int
) -> ResponseCurves:
    """Run the episode of each of `seeds` once per grid point, with an unlimited budget.

    An episode's grid is centered on the mean multiplier of a rule-based bidder in it.
    """
    batch_size = max(1, min(_MAX_ENVS_PER_BATCH, 16 * problem.episodes_per_job) // grid.size)
    batches = [seeds[start : start + batch_size] for start in range(0, len(seeds), batch_size)]
    with ThreadPoolExecutor(thread_count) as pool:
        parts = list(pool.map(partial(_measure_batch, problem, grid), batches))
    return ResponseCurves.concatenate(parts)


def _find_grid_centers(problem: CampaignProblem, seeds: Array) -> Array:
    """Return the mean log(multiplier / CPA limit) of `_CENTERING_POLICY`, weighted by cost."""
    log_ratios: list[Array] = []
    weights: list[Array] = []

    def record_tick(runner: Runner) -> None:
        simulator, seat_indices = cast(CampaignSimulator, runner.simulator), runner.seat_indices
        stats = simulator.flat_seats["stats"]
        ratios = (stats["last_multiplier"] / stats["cpa"])[seat_indices]
        log_ratios.append(np.log(np.where(ratios > 0, ratios, 1)))
        weights.append(simulator.get_last_tick_stats(seat_indices)[statistics.COST] + 1e-30)

    seats = problem.get_player_seats(seeds)[:, None, None]
    run_episodes(
        problem, SeatAssignment([make_policy(_CENTERING_POLICY)], seats), seeds, record_tick
    )
    return np.asarray(np.average(log_ratios, axis=0, weights=weights))


def _measure_batch(problem: CampaignProblem, grid: MultiplierGrid, seeds: Array) -> ResponseCurves:
    """Measure in one simulator, in which each episode has `grid.size` consecutive environments."""
    grid_offsets = (seeds % _OFFSET_COUNT + 0.5) / _OFFSET_COUNT
    centers = _find_grid_centers(problem, seeds)[:, None]
    log_ratios = centers + grid.to_log_ratios(np.arange(grid.size) - grid_offsets[:, None])
    env_seeds, first_envs = seeds.repeat(grid.size), slice(None, None, grid.size)
    initial_records: list[Array] = []
    forecasts: list[Array] = []
    actuals: list[Array] = []
    tick_values: list[Array] = []
    true_values = np.zeros(len(env_seeds))

    def record_forecast(runner: Runner) -> None:
        seats = cast(CampaignSimulator, runner.simulator).flat_seats
        stats, first_seats = seats["stats"], runner.seat_indices[first_envs]
        if not initial_records:
            initial_records.extend([seats[first_seats], _get_constraints(runner)[first_envs]])
            stats["budget"][runner.seat_indices] = UNLIMITED_BUDGET
        forecasts.append(np.stack([stats[name][first_seats] for name in FORECAST_FIELDS], 1))

    def record_outcomes(runner: Runner) -> None:
        simulator = cast(CampaignSimulator, runner.simulator)
        stats = simulator.get_last_tick_stats(runner.seat_indices)
        true_values[:] = simulator.flat_seats["expected_conversions"][runner.seat_indices]
        actual = stats[[statistics.IMPRESSIONS, statistics.MEAN_VALUE], first_envs]
        actuals.append(np.c_[forecasts[-1][:, 0], actual.T])
        signals = _get_constraints(runner)["last_tick"]
        signals[:, COST], signals[:, VALUE] = stats[statistics.COST], stats[statistics.VALUE]
        tick_values.append(np.c_[signals, stats[statistics.WINS], stats[statistics.PRICE]])

    policy = _ConstantValueMultiplierPolicy(log_ratios.ravel() / np.log(4))
    assignment = SeatAssignment([policy], problem.get_player_seats(env_seeds)[:, None, None])
    run_episodes(problem, assignment, env_seeds, record_outcomes, record_forecast)
    values = np.reshape(tick_values, (-1, len(seeds), grid.size, CURVE_COUNT)).swapaxes(0, 1)
    seats, constraints = initial_records
    return ResponseCurves(
        initial_seats=seats,
        initial_constraints=constraints,
        forecasts=np.stack(forecasts, 1),
        actuals=np.stack(actuals, 1),
        grid_centers=centers.repeat(len(forecasts), axis=1),
        grid_offsets=grid_offsets,
        cube_root_values=np.cbrt(values).astype(np.float32, order="C"),
        value_biases=_compute_value_biases(values[..., VALUE].sum(axis=1), true_values, grid),
    )


def _compute_value_biases(predicted: Array, true: Array, grid: MultiplierGrid) -> Array:
    """Return predicted / true conversions near the center. With noise it varies a little with λ."""
    weights = 100.0 ** -np.abs(np.arange(grid.size) - grid.to_positions(np.zeros(1)))
    return divide_or_nan(predicted @ weights, true.reshape(predicted.shape) @ weights, 1.0)


def _get_constraints(runner: Runner) -> Array:
    """Return a copy of the players' constraint records, or zeros in a market without any."""
    if isinstance(runner.simulator, MultiConstraintSimulator):
        return runner.simulator.constraints.ravel()[runner.seat_indices]
    return np.zeros(len(runner.seat_indices), SEAT_CONSTRAINTS)


class _ConstantValueMultiplierPolicy(ConstantMultiplierPolicy):
    """Holds the value's multiplier constant, and the multipliers of ratio constraints at 0."""

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        multipliers = super().act(observations, rows, feedback)
        multipliers[:, 1:] = 0
        return multipliers
