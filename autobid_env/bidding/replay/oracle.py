"""A replay's hindsight oracle: the best constant multiplier, from one sort of an episode's rows.

A multiplier wins the rows whose price / value is at most that multiplier, so the candidates are
the prefixes of the rows in that order.
"""

from functools import partial

import numpy as np

from autobid_env.base.seats import SeatAssignment
from autobid_env.bidding.oracle import (
    ConstantMultiplierPolicy,
    remove_noise,
    run_in_seats,
    search_remaining_episodes,
)
from autobid_env.bidding.replay.config import ReplayConfig
from autobid_env.bidding.replay.episodes import EpisodeIndex
from autobid_env.bidding.replay.simulator import ReplaySimulator
from autobid_env.bidding.score import Goal, compute_scores
from autobid_env.utils.types import Array, Record

MIN_SORTED_ROWS, MAX_SORTED_ROWS = 5000, 5_000_000
"""Shorter episodes rarely meet `SCORE_TOLERANCE`. Longer ones would take over 300 MB to sort."""
SCORE_TOLERANCE = 0.002
"""An episode is solved when a replay is within this fraction of the upper bound on its score."""


def compute_oracle_scores(
    config: ReplayConfig,
    index: EpisodeIndex,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
) -> Array:
    """Return each episode's best score with a constant multiplier. Each is that of a replay.

    The golden-section search covers logs of full auctions, mixed pricing, bid shading, the goal
    target-cost, and episodes in which single rows matter.
    """
    config = remove_noise(config)
    scores, is_solved = np.zeros(len(seeds)), np.zeros(len(seeds), bool)
    goal: Goal = config.goal if index.has_limit else "lowest-cost"
    ranges = index.ranges[seeds % len(index.ranges), seats]
    row_counts = ranges["stop"] - ranges["start"]
    indices = np.flatnonzero((row_counts >= MIN_SORTED_ROWS) & (row_counts <= MAX_SORTED_ROWS))
    is_sortable = not (index.runs_auctions or index.pricing == "mixed" or config.bid_shading)
    if indices.size and is_sortable and goal != "target-cost":
        simulator = ReplaySimulator(config, index, 1, 1)
        find_best_prefix = partial(_find_best_prefix, goal, config.gamma, index.pricing)
        multipliers, upper_bounds = np.transpose(
            [find_best_prefix(item, *simulator.read_rows(item)) for item in ranges[indices]]
        )
        policy = ConstantMultiplierPolicy(np.zeros(len(indices)), multipliers[:, None])
        totals = run_in_seats(config, policy, seeds, seats, others, indices)
        scores[indices] = totals[config.objective]
        is_solved[indices] = scores[indices] >= (1 - SCORE_TOLERANCE) * upper_bounds
    return search_remaining_episodes(
        config, index.min_budget, seeds, seats, others, scores, is_solved
    )


def _find_best_prefix(
    goal: Goal, gamma: float, pricing: str, episode_range: Record, values: Array, prices: Array
) -> tuple[float, float]:
    """Return the best multiplier within the budget, and an upper bound on the score."""
    if not (has_value := values > 0).all():
        values, prices = values[has_value], prices[has_value]
    if not values.size:
        return 0.0, 0.0
    thresholds = prices / values
    order = np.argsort(thresholds)
    thresholds, value_sums = thresholds[order], values[order].cumsum()
    costs = thresholds * value_sums if pricing == "first-price" else prices[order].cumsum()
    conversions = episode_range["calibration_factor"] * value_sums
    count = int(np.searchsorted(costs, episode_range["budget"], "right"))
    if not count:
        return 0.0, np.inf
    costs, cpas = costs[:count], np.full(count, episode_range["cpa"])
    best_index = compute_scores(conversions[:count], costs, cpas, goal, gamma).argmax()
    # Any set of rows that costs less than the next prefix has at most that prefix's conversions.
    next_conversions = np.append(conversions[1 : count + 1], conversions[-1])[:count]
    upper_bound = compute_scores(next_conversions, costs, cpas, goal, gamma).max()
    # The margin keeps rounding from losing the last row, and a multiplier of 0 would not bid.
    return max(thresholds[best_index] * (1 + 1e-12), 1e-30), upper_bound
