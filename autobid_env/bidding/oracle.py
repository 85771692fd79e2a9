"""The hindsight oracle: the best constant multiplier for one seat in one episode."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.rollout import StepCallback, run_episodes
from autobid_env.base.seats import NO_SEAT, SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.utils.types import Array

EVALUATIONS_PER_SEARCH = 12
MAX_SEARCH_EXTENSIONS = 20
"""Each moves the range by a factor of 4 ** 1.9, so prices are reached from any valid CPA limit."""
MIN_RELIABLE_WINS = 30
"""With fewer wins, single auctions give the score local maxima, at which a search can stop."""
BOUNDARY_MARGIN = 0.3
"""A search that ends within this distance of a boundary action continues in the next range: its
last steps are so short that noise can outweigh the score's slope."""
_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class ConstantMultiplierPolicy(Policy):
    """Bids base multipliers * 4 ** action, with one unclipped action per episode."""

    name = "oracle"
    observation = "default"
    action_scale = "multiplier"

    def __init__(self, actions: Array, base_multipliers: Array | None = None) -> None:
        """`base_multipliers` has shape (episodes, action size). The default is the CPA limit."""
        self._ratios = np.array([[4.0**action] for action in actions.tolist()])
        self._base_multipliers = base_multipliers

    def meet(self, problem: Problem) -> None:
        self._action_size = problem.action_size

    def start(self, size: int) -> None:
        self._multipliers = np.zeros((size, self._action_size))

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        base = self._base_multipliers
        base = campaigns["cpa"][:, None] if base is None else base
        self._multipliers[rows, : base.shape[1]] = self._ratios * base

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        return np.asarray(self._multipliers[rows])


class SearchEvaluation(NamedTuple):
    """The outcome of one constant multiplier per episode. Both arrays have shape (episodes,)."""

    score: Array
    is_too_high: Array
    """True where the multiplier exhausted the budget, so the search must move to lower ones."""


class BestConstant(NamedTuple):
    """The best multiplier that a search evaluated. Each array has shape (episodes,)."""

    scores: Array
    actions: Array
    wins: Array
    budgets: Array


def assign_seats(policy: Policy, seats: Array, others: SeatAssignment | None) -> SeatAssignment:
    """Return `others` with `policy` as the first policy, in one of `seats` per episode."""
    other_policies, other_seats = others or SeatAssignment([], np.zeros((len(seats), 0, 1), int))
    policy_seats = np.full((len(seats), 1, other_seats.shape[2]), NO_SEAT)
    policy_seats[:, 0, 0] = seats
    other_seats = np.where(other_seats == seats[:, None, None], NO_SEAT, other_seats)
    all_seats = np.concatenate([policy_seats, other_seats], axis=1)
    return SeatAssignment([policy, *other_policies], all_seats)


def run_in_seats(
    problem: Problem,
    policy: Policy,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
    indices: Array,
    before_step: StepCallback | None = None,
) -> Columns:
    """Run the episodes `indices` with `policy` in `seats`, and return that policy's totals."""
    assignment = assign_seats(policy, seats, others).select_episodes(indices)
    totals = run_episodes(problem, assignment, seeds[indices], before_step=before_step)
    return {name: total[:, 0, 0] for name, total in totals.items()}


def remove_noise[P: Problem](problem: P) -> P:
    """Return `problem` with noise=0, so that the oracle bids its multipliers exactly."""
    return problem.model_copy(update={"noise": 0.0})


def is_budget_exhausted(totals: Columns, min_budget: float) -> Array:
    """Return whether the remaining budget in `totals` is negligible."""
    budget, cost = totals["budget"], totals["cost"]
    return np.asarray(budget - cost < np.minimum(cost, 2 * min_budget + budget / 1000))


def search_best_constant(
    problem: Problem,
    min_budget: float,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
    base_multipliers: Array | None = None,
    evaluation_count: int = EVALUATIONS_PER_SEARCH,
) -> BestConstant:
    """Return each episode's best multiplier, from reruns of its seed in which rivals react.

    The search is over one factor on `base_multipliers`, or by default on the CPA limit.
    """
    problem = remove_noise(problem)
    best = BestConstant(*np.zeros((4, len(seeds))))

    def evaluate_actions(min_wins: int, indices: Array, actions: Array) -> SearchEvaluation:
        base = None if base_multipliers is None else base_multipliers[indices]
        policy = ConstantMultiplierPolicy(actions, base)
        totals = run_in_seats(problem, policy, seeds, seats, others, indices)
        cost, score = totals["cost"], totals[problem.objective]
        conversions, wins = totals["expected_conversions"], totals["wins"]
        is_best = score > best.scores[indices]
        for best_values, values in zip(best, (score, actions, wins, totals["budget"]), strict=True):
            best_values[indices[is_best]] = values[is_best]
        is_exhausted = is_budget_exhausted(totals, min_budget)
        is_below_cpa_floor = (cost < conversions * totals["cpa"]) & (score < conversions)
        is_ignored = (wins < min_wins) & ~is_exhausted
        return SearchEvaluation(np.where(is_ignored, 0, score), is_exhausted & ~is_below_cpa_floor)

    _search_ranges(partial(evaluate_actions, 0), np.arange(len(seeds)), evaluation_count)
    # Search these episodes again, with the scores of too few wins counted as 0.
    unreliable_indices = np.flatnonzero((best.wins > 0) & (best.wins < MIN_RELIABLE_WINS))
    _search_ranges(
        partial(evaluate_actions, MIN_RELIABLE_WINS), unreliable_indices, evaluation_count
    )
    return best


def search_remaining_episodes(
    problem: Problem,
    min_budget: float,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
    scores: Array,
    is_solved: Array,
) -> Array:
    """Return `scores`, improved by `search_best_constant` wherever `is_solved` is false."""
    indices, scores = np.flatnonzero(~is_solved), scores.copy()
    others = others and others.select_episodes(indices)
    best = search_best_constant(problem, min_budget, seeds[indices], seats[indices], others)
    scores[indices] = np.maximum(scores[indices], best.scores)
    return scores


def _search_ranges(
    evaluate: Callable[[Array, Array], SearchEvaluation], indices: Array, evaluation_count: int
) -> None:
    """Search actions in [-1, 1], then in the next range while a search ends near a boundary."""
    centers, directions, previous_scores = np.zeros((3, len(indices)))
    for _ in range(1 + MAX_SEARCH_EXTENSIONS):
        if not indices.size:
            break
        evaluate_range = partial(evaluate, indices)
        scores, boundaries = _search_golden_section(evaluate_range, centers, evaluation_count)
        should_extend = (boundaries != 0) & (boundaries != -directions)
        # A higher range helps only while the score still rises, or while no bid wins.
        should_extend &= (boundaries < 0) | (scores > previous_scores) | (scores == 0)
        previous_scores = np.maximum(previous_scores, scores)[should_extend]
        indices, directions = indices[should_extend], boundaries[should_extend]
        centers = (centers + 1.9 * boundaries)[should_extend]


def _search_golden_section(
    evaluate: Callable[[Array], SearchEvaluation], centers: Array, evaluation_count: int
) -> tuple[Array, Array]:
    """Return the best scores, and -1 or 1 where the search ended near the low or high end."""
    low, high = initial_low, initial_high = centers - 1, centers + 1
    left = high - _INVERSE_GOLDEN_RATIO * (high - low)
    right = low + _INVERSE_GOLDEN_RATIO * (high - low)
    left_result, right_result = evaluate(left), evaluate(right)
    best_scores = np.maximum(left_result.score, right_result.score)
    for _ in range(evaluation_count - 2):
        # The score is flat where bids win nothing, and where they exhaust the budget at once.
        move_up = (right_result.score >= left_result.score) & ~left_result.is_too_high
        low, high = np.where(move_up, left, low), np.where(move_up, high, right)
        offset = _INVERSE_GOLDEN_RATIO * (high - low)
        point = np.where(move_up, low + offset, high - offset)
        result = evaluate(point)
        best_scores = np.maximum(best_scores, result.score)
        left, right = np.where(move_up, right, point), np.where(move_up, point, left)
        left_result, right_result = (
            _select_results(move_up, right_result, result),
            _select_results(move_up, result, left_result),
        )
    is_near_high = initial_high - high < BOUNDARY_MARGIN
    return best_scores, is_near_high.astype(int) - (low - initial_low < BOUNDARY_MARGIN)


def _select_results(
    mask: Array, if_true: SearchEvaluation, if_false: SearchEvaluation
) -> SearchEvaluation:
    pairs = zip(if_true, if_false, strict=True)
    return SearchEvaluation(*(np.where(mask, *pair) for pair in pairs))
