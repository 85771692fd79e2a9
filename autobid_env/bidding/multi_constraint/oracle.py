"""The hindsight oracle: the multipliers that solve an episode's linear program."""

from typing import NamedTuple, cast

import numpy as np

from autobid_env.auction.buffers import compute_exposure_probabilities
from autobid_env.base.rollout import run_episodes
from autobid_env.base.runner import Runner
from autobid_env.base.seats import SeatAssignment
from autobid_env.bidding.market.oracle import MIN_SAMPLED_WINS, make_sampled_market
from autobid_env.bidding.multi_constraint.config import MultiConstraintConfig
from autobid_env.bidding.multi_constraint.constraints import ALLOWED, USED
from autobid_env.bidding.multi_constraint.linear_program import DEFAULT_GAP, HindsightLP
from autobid_env.bidding.multi_constraint.metrics import compute_total_side
from autobid_env.bidding.multi_constraint.simulator import (
    MAX_CONSTRAINT_MULTIPLIER,
    MultiConstraintSimulator,
)
from autobid_env.bidding.oracle import (
    BestConstant,
    ConstantMultiplierPolicy,
    assign_seats,
    remove_noise,
    run_in_seats,
    search_best_constant,
)
from autobid_env.utils.types import Array

FIXED_POINT_ITERATIONS = 4
"""Rivals react to the multipliers, so the program is solved again on the resulting episode."""
LOGGED_IMPRESSIONS_PER_BATCH = 4_000_000
CONSTRAINT_TOLERANCE = 0.005
BACKOFF_FACTORS = 1, 0.998, 0.995, 0.99, 0.98, 0.96, 0.92, 0.85, 0.7, 0.5, 0
SCAN_ACTIONS = range(1, -40, -1)
"""Exponents of 4, for factors on the CPA limit."""
STRICT_GAMMA = 5.0
"""At this `gamma` or above, violating a constraint never raises the score."""


class OracleSolution(NamedTuple):
    multipliers: Array
    """Shape (episodes, action size): constant multipliers that satisfy the constraints."""
    scores: Array
    """Shape (episodes,): the best score of those multipliers at any backoff factor tried."""


def build_linear_programs(
    config: MultiConstraintConfig, assignment: SeatAssignment, seeds: Array
) -> list[HindsightLP]:
    """Run one episode per seed, and return the linear program of the first policy's seat."""
    seats = assignment.seats[:, 0, 0]
    simulators: list[MultiConstraintSimulator] = []

    def start_logging(runner: Runner) -> None:
        if not simulators:
            simulators.append(cast(MultiConstraintSimulator, runner.simulator))
            simulators[0].start_logging(seats)

    budgets = run_episodes(config, assignment, seeds, before_step=start_logging)["budget"][:, 0, 0]
    all_constraints = simulators[0].constraints[np.arange(len(seeds)), seats]
    exposures = compute_exposure_probabilities(config.slots, config.reach)
    counts = simulators[0].log.cursors["impression_count"]
    logs = [
        np.ascontiguousarray(values[:, :count])
        for values, count in zip(simulators[0].log.values, counts, strict=True)
    ]
    episodes = zip(logs, budgets, all_constraints, strict=True)
    return [HindsightLP(log, exposures, budget, limits) for log, budget, limits in episodes]


def find_best_multipliers(
    config: MultiConstraintConfig, seeds: Array, seats: Array, others: SeatAssignment | None = None
) -> OracleSolution:
    config = remove_noise(config.for_evaluation())
    batch_size = max(1, LOGGED_IMPRESSIONS_PER_BATCH // (config.impressions * config.days))
    batches = (slice(start, start + batch_size) for start in range(0, len(seeds), batch_size))
    multipliers = [
        _iterate_to_fixed_point(
            config, seeds[batch], seats[batch], others and others.select_episodes(batch)
        )
        for batch in batches
    ]
    return _back_off_until_feasible(config, seeds, seats, others, np.concatenate(multipliers))


def compute_oracle_scores(
    config: MultiConstraintConfig, seeds: Array, seats: Array, others: SeatAssignment | None
) -> Array:
    """Return the best score of the program's multipliers and of a single constant multiplier.

    The program treats prices as fixed, which fails where the seat's own bids move them. If bids
    are not truthful or a violation can pay, a factor on its multipliers is searched too.
    """
    multipliers, scores = find_best_multipliers(config, seeds, seats, others)
    indices = np.arange(len(seeds))
    if sampled_config := make_sampled_market(config, others):
        # Full days are searched only where the sampled day's best multiplier beats the program.
        best = _search_single_multiplier(sampled_config, seeds, seats, others)
        policy = ConstantMultiplierPolicy(best.actions)
        totals = run_in_seats(remove_noise(config), policy, seeds, seats, others, indices)
        is_unreliable = best.wins * sampled_config.sample < MIN_SAMPLED_WINS
        indices = np.flatnonzero(is_unreliable | (totals[config.objective] > scores))
    if indices.size:
        selected_others = others and others.select_episodes(indices)
        best = _search_single_multiplier(config, seeds[indices], seats[indices], selected_others)
        scores[indices] = np.maximum(scores[indices], best.scores)
    is_truthful = config.slots == 1 and config.pricing != "first-price"
    if is_truthful and config.gamma >= STRICT_GAMMA:
        return scores
    best = search_best_constant(config, config.min_budget, seeds, seats, others, multipliers)
    return np.maximum(scores, best.scores)


def _search_single_multiplier(
    config: MultiConstraintConfig, seeds: Array, seats: Array, others: SeatAssignment | None
) -> BestConstant:
    """Return each episode's best constant first multiplier, with 0 for the other multipliers.

    A constraint can make the score peak far below the CPA limit and stay flat above that peak, so
    a descending scan selects the starting point of the search.
    """
    config, indices = remove_noise(config), np.arange(len(seeds))
    scores, centers = np.full(len(seeds), -np.inf), np.zeros((len(seeds), 1))
    center_actions = np.zeros(len(seeds))
    for action in SCAN_ACTIONS:
        policy = ConstantMultiplierPolicy(np.full(len(indices), action))
        totals = run_in_seats(config, policy, seeds, seats, others, indices)
        has_improved = totals[config.objective] >= scores[indices]
        scores[indices[has_improved]] = totals[config.objective][has_improved]
        centers[indices[has_improved], 0] = 4.0**action * totals["cpa"][has_improved]
        center_actions[indices[has_improved]] = action
        # The score is at most the conversions, and a lower bid with budget left wins no more.
        is_budget_bound = totals["budget"] - totals["cost"] < totals["cost"]
        indices = indices[is_budget_bound | (totals["expected_conversions"] > scores[indices])]
        if not indices.size:
            break
    best = search_best_constant(config, config.min_budget, seeds, seats, others, centers)
    actions = center_actions + np.where(best.scores > scores, best.actions, 0)
    return best._replace(scores=np.maximum(scores, best.scores), actions=actions)


def _iterate_to_fixed_point(
    config: MultiConstraintConfig, seeds: Array, seats: Array, others: SeatAssignment | None
) -> Array:
    multipliers = np.zeros((len(seeds), config.action_size))
    duals: list[Array | None] = [None] * len(seeds)
    for gap in [1.0] * (FIXED_POINT_ITERATIONS - 1) + [DEFAULT_GAP]:
        policy = ConstantMultiplierPolicy(np.zeros(len(seeds)), multipliers)
        programs = build_linear_programs(config, assign_seats(policy, seats, others), seeds)
        for index, program in enumerate(programs):
            _, multipliers[index], duals[index] = program.solve(duals[index], gap)
        multipliers[:, :2] /= config.bias  # these two multiply the predicted value
    # Where no constraint on cost binds, the multipliers are huge and only their ratios matter. The
    # simulator clips each one separately, so they are scaled into its range together.
    excess = multipliers[:, 1:].max(axis=1, keepdims=True) / MAX_CONSTRAINT_MULTIPLIER
    return np.asarray(multipliers / np.maximum(excess, 1))


def _back_off_until_feasible(
    config: MultiConstraintConfig,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
    multipliers: Array,
) -> OracleSolution:
    """Lower the bids where whole impressions violate a limit that fractional ones satisfied."""
    solution, indices = (
        OracleSolution(multipliers.copy(), np.zeros(len(seeds))),
        np.arange(len(seeds)),
    )
    for factor in BACKOFF_FACTORS:
        solution.multipliers[indices] = factor * multipliers[indices]
        policy = ConstantMultiplierPolicy(np.zeros(len(indices)), solution.multipliers[indices])
        totals = run_in_seats(config, policy, seeds, seats, others, indices)
        solution.scores[indices] = np.maximum(solution.scores[indices], totals[config.objective])
        is_violated = [
            compute_total_side(name, USED, totals)
            > (1 + CONSTRAINT_TOLERANCE) * compute_total_side(name, ALLOWED, totals, expected=True)
            for name in config.limits
        ]
        if not (indices := indices[np.any(is_violated, axis=0)]).size:
            break
    return solution
