"""The hindsight oracle: the linear program over a campaign's true conversion rates and prices."""

import numpy as np

from autobid_env.base.registry import make_policy
from autobid_env.base.rollout import run_episodes
from autobid_env.base.runner import Runner
from autobid_env.base.seats import SeatAssignment
from autobid_env.bidding.oracle import assign_seats, remove_noise, search_best_constant
from autobid_env.channels.campaign.config import ChannelsConfig
from autobid_env.channels.campaign.simulator import ChannelsSimulator
from autobid_env.channels.knapsack import (
    argsort_by_cpa,
    compute_budget_fractions,
    compute_max_score,
)
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array

MAX_SEGMENTS_PER_DAY = 4096
"""A day's segments are merged into at most this many, to bound the memory of long campaigns."""


def compute_oracle_scores(
    config: ChannelsConfig,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
    substitute_policy: str,
) -> Array:
    """Return each episode's highest expected score for its entry of `seats`.

    In the linear program, the other seats repeat the bids that they make when `substitute_policy`
    has the oracle's seat. That ignores their reactions and their budgets, so with several seats
    the best constant multiplier is searched for too.
    """
    config = remove_noise(config)
    if config.seats == 1:
        multipliers = np.zeros((len(seeds), config.steps, 1, len(config.channels)))
        return _solve_linear_programs(config, seeds, seats, multipliers)
    assignment = assign_seats(make_policy(substitute_policy), seats, others)
    multipliers = _record_multipliers(config, seeds, assignment)
    cpa_limits = np.full((len(seeds), len(config.channels)), config.cpa / config.density)
    return np.maximum(
        _solve_linear_programs(config, seeds, seats, multipliers),
        search_best_constant(config, 0.0, seeds, seats, others, cpa_limits).scores,
    )


def _solve_linear_programs(
    config: ChannelsConfig, seeds: Array, seats: Array, multipliers: Array
) -> Array:
    """Return the optima against `multipliers`, of shape (episodes, steps, seats, channels)."""
    num_envs = len(seeds)
    simulator = ChannelsSimulator(config, num_envs, 1)
    simulator.reset(np.arange(num_envs), seeds, np.ones((num_envs, config.seats), bool))
    scored_days = range(config.warmup_days, config.days)
    budget = len(scored_days) * config.budget * config.budget_ratio
    cpa, scores = config.cpa / config.density, []
    for env_index, seat_index in enumerate(seats.tolist()):
        segments = []
        for day in scored_days:
            impressions = [
                simulator.get_impressions(env_index, seat_index, index, day, multipliers[env_index])
                for index in range(len(config.channels))
            ]
            segments.append(_make_daily_segments(config, impressions))
        scores.append(
            compute_max_score(np.hstack(segments), budget, cpa, config.goal, config.gamma)
        )
    return np.array(scores)


def _make_daily_segments(config: ChannelsConfig, channel_impressions: list[Array]) -> Array:
    """Return the segments that one day's budgets can buy, by ascending CPA."""
    channel_segments = []
    for index, (rates, prices, ticks) in enumerate(channel_impressions):
        if config.channels[index].pricing == "first-price":
            segments = _make_first_price_segments(rates, prices, ticks)
        else:
            segments = np.array([prices, rates])
        if config.channel_budgets:
            channel_budget = config.channel_budgets[index] * config.budget_ratio
            segments = _select_within_budget(segments, channel_budget)
        channel_segments.append(segments)
    budget = config.budget * config.budget_ratio
    segments = _select_within_budget(np.hstack(channel_segments), budget)
    count = segments.shape[1]
    return np.add.reduceat(segments, np.arange(0, count, 1 + count // MAX_SEGMENTS_PER_DAY), axis=1)


def _select_within_budget(segments: Array, budget: float) -> Array:
    order = argsort_by_cpa(*segments)
    fractions = compute_budget_fractions(segments[0][order], budget)
    return segments.take(order[fractions > 0], axis=1) * fractions[fractions > 0]


def _make_first_price_segments(rates: Array, prices: Array, ticks: Array) -> Array:
    """Return the increments of cost and conversions from raising each tick's multiplier.

    At first price, a tick's one multiplier is paid on all impressions that it wins, so they cannot
    be bought separately.
    """
    segments, tick_starts = [], np.flatnonzero(np.diff(ticks)) + 1
    for tick_rates, min_multipliers in zip(
        np.split(rates, tick_starts), np.split(prices / rates, tick_starts), strict=True
    ):
        order = np.argsort(min_multipliers)
        conversions = tick_rates[order].cumsum()
        points = np.zeros((2, len(conversions) + 1))
        points[0, 1:], points[1, 1:] = min_multipliers[order] * conversions, conversions
        segments.append(np.diff(points[:, : _compact_upper_hull(points)]))
    return np.hstack(segments)


@jit_kernel
def _compact_upper_hull(points: Array) -> int:
    """Move the upper concave hull of (costs, conversions) to the front, and return its length."""
    x, y, size = points[0], points[1], 1
    for i in range(1, x.size):
        while size > 1:
            a, b = size - 2, size - 1
            if (y[b] - y[a]) * (x[i] - x[a]) > (y[i] - y[a]) * (x[b] - x[a]):
                break
            size -= 1
        x[size], y[size] = x[i], y[i]
        size += 1
    return size


def _record_multipliers(config: ChannelsConfig, seeds: Array, assignment: SeatAssignment) -> Array:
    """Run the episodes, and return the multipliers as (episodes, steps, seats, channels)."""
    seat_indices, multipliers = np.arange(len(seeds) * config.seats), []

    def record_step(runner: Runner) -> None:
        actions = runner.simulator.outcomes(seat_indices)["action"]
        multipliers.append(actions.reshape(len(seeds), config.seats, -1))

    run_episodes(config, assignment, seeds, record_step)
    return np.stack(multipliers, axis=1)
