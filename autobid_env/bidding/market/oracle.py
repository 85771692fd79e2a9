"""The market's hindsight oracle: a search on a sampled day, corrected by a few full replays.

Without a budget, a seat's cost and conversions are smooth functions of a constant multiplier, and
a sampled day gives their shapes. A full replay gives their levels, which locates the best score.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.polynomial import polynomial

from autobid_env.auction.buffers import UNLIMITED_BUDGET
from autobid_env.base.runner import Runner
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.types import Columns
from autobid_env.bidding.market.config import MarketConfig
from autobid_env.bidding.market.simulator import MarketSimulator
from autobid_env.bidding.oracle import (
    ConstantMultiplierPolicy,
    is_budget_exhausted,
    remove_noise,
    run_in_seats,
    search_best_constant,
    search_remaining_episodes,
)
from autobid_env.bidding.score import compute_scores
from autobid_env.utils.types import Array

SAMPLE_FRACTION = 0.04
MIN_IMPRESSIONS = 100_000
"""Smaller markets are not sampled, because a step's fixed cost dominates their sampled day."""
MIN_SAMPLED_WINS = 50
SAMPLED_EVALUATION_COUNT = 6
FIT_OFFSETS = np.array([-0.1, 0, 0.1])
"""The actions at which the curves are fitted, relative to the sampled search's best action."""
GRID_OFFSETS = np.linspace(-0.2, 0.2, 801)
"""The actions at which the curves are evaluated, relative to the same action."""
MAX_SAMPLED_SHORTFALL = 0.01
"""If the curves' best score is this far below the sampled search's, they do not cover the optimum,
which then exhausts the budget early."""
SCORE_TOLERANCE = 0.003
"""An episode is solved when a full replay is within this fraction of the curves' best score."""
MAX_CORRECTIONS = 4


class ResponseCurves(NamedTuple):
    """Each episode's outcomes without a budget, and the limits that its score depends on."""

    actions: Array
    """Shape (episodes, grid size)."""
    outcomes: Array
    """Shape (episodes, 2, grid size): the cost and the expected conversions."""
    budgets: Array
    cpa_limits: Array
    """Infinite under the goal lowest-cost."""


class SeatReplayer(NamedTuple):
    """Runs constant multipliers in one seat of each of a list of episodes."""

    config: MarketConfig
    seeds: Array
    seats: Array
    others: SeatAssignment | None

    def run_actions(self, indices: Array, actions: Array, has_budget: bool = True) -> Columns:
        """Return the seat's totals in the episodes `indices`, with one action each."""

        def remove_budget(runner: Runner) -> None:
            stats = cast(MarketSimulator, runner.simulator).flat_seats["stats"]
            stats["budget"][runner.seat_indices.reshape(len(indices), -1)[:, 0]] = UNLIMITED_BUDGET

        policy, before_step = (
            ConstantMultiplierPolicy(actions),
            None if has_budget else remove_budget,
        )
        return run_in_seats(
            self.config, policy, self.seeds, self.seats, self.others, indices, before_step
        )


def make_sampled_market[C: MarketConfig](config: C, others: SeatAssignment | None) -> C | None:
    """Return `config` on a sample of its impressions, or None if that is too small or rejected."""
    if config.randomize:  # the curves assume the same goal and traffic in every episode
        return None
    if config.impressions * config.sample < MIN_IMPRESSIONS:
        return None
    sampled_config = config.model_copy(update={"sample": config.sample * SAMPLE_FRACTION})
    try:
        Runner(sampled_config, 1, others.policies if others else ())
    except ValueError:  # a policy that bids on each impression needs sample=1
        return None
    return sampled_config


def compute_oracle_scores(
    config: MarketConfig,
    seeds: Array,
    seats: Array,
    others: SeatAssignment | None,
    use_sampling: bool = True,
) -> Array:
    """Return each episode's best score with a constant multiplier. Each is that of a full replay.

    Episodes that the sampled day does not solve get the golden-section search on full days.
    """
    config = remove_noise(config)
    scores, is_solved = np.zeros(len(seeds)), np.zeros(len(seeds), bool)
    goals = np.broadcast_to(config.goal, config.seats)[seats]
    # A CPA target can be worth exhausting the budget early, which the curves do not describe.
    indices = np.flatnonzero(goals != "target-cost")
    if use_sampling and indices.size and (sampled_config := make_sampled_market(config, others)):
        selection = seeds[indices], seats[indices], others and others.select_episodes(indices)
        has_cpa_limit = goals[indices] == "cost-cap"
        curves, is_reliable = _fit_curves(SeatReplayer(sampled_config, *selection), has_cpa_limit)
        scores[indices], is_solved[indices] = _correct_curves(
            SeatReplayer(config, *selection), curves, np.flatnonzero(is_reliable)
        )
    return search_remaining_episodes(
        config, config.min_budget, seeds, seats, others, scores, is_solved
    )


def _fit_curves(replayer: SeatReplayer, has_cpa_limit: Array) -> tuple[ResponseCurves, Array]:
    """Return quadratic fits of the log outcomes near the best action, and which are reliable."""
    config, seeds, seats, others = replayer
    indices = np.arange(len(seeds))
    best = search_best_constant(
        config, config.min_budget, seeds, seats, others, evaluation_count=SAMPLED_EVALUATION_COUNT
    )
    runs = [replayer.run_actions(indices, best.actions + offset, False) for offset in FIT_OFFSETS]
    outcomes = np.stack([_stack_outcomes(totals) for totals in runs], axis=-1)
    is_reliable = (outcomes > 0).all(axis=(1, 2)) & (best.wins * config.sample >= MIN_SAMPLED_WINS)
    weights = polynomial.polyval(
        GRID_OFFSETS, polynomial.polyfit(FIT_OFFSETS, np.eye(len(FIT_OFFSETS)), 2)
    )
    log_outcomes = np.log(np.where(is_reliable[:, None, None], outcomes, 1))
    curves = ResponseCurves(
        best.actions[:, None] + GRID_OFFSETS,
        np.exp((log_outcomes[..., None] * weights).sum(axis=2)),
        best.budgets,
        np.where(has_cpa_limit, runs[0]["cpa"], np.inf),
    )
    _, predicted_scores = _find_peaks(curves, indices, config.gamma)
    return curves, is_reliable & (predicted_scores > (1 - MAX_SAMPLED_SHORTFALL) * best.scores)


def _correct_curves(
    replayer: SeatReplayer, curves: ResponseCurves, indices: Array
) -> tuple[Array, Array]:
    """Rescale the curves of episodes `indices` in place, until a replay confirms their peaks.

    Return every episode's best replayed score, and whether it is confirmed.
    """
    config, episode_count = replayer.config, len(replayer.seeds)
    scores, is_solved = np.zeros(episode_count), np.zeros(episode_count, bool)
    peaks, _ = _find_peaks(curves, indices, config.gamma)
    outcomes, needs_replay = np.zeros((len(indices), 2)), np.ones(len(indices), bool)
    for _ in range(MAX_CORRECTIONS):
        if not indices.size:
            break
        if needs_replay.any():
            actions = curves.actions[indices, peaks][needs_replay]
            totals = replayer.run_actions(indices[needs_replay], actions, has_budget=False)
            outcomes[needs_replay] = _stack_outcomes(totals)
        curves.outcomes[indices] *= (outcomes / curves.outcomes[indices, :, peaks])[..., None]
        peaks, predicted_scores = _find_peaks(curves, indices, config.gamma)
        totals = replayer.run_actions(indices, curves.actions[indices, peaks])
        scores[indices] = np.maximum(scores[indices], totals[config.objective])
        outcomes, needs_replay = (
            _stack_outcomes(totals),
            is_budget_exhausted(totals, config.min_budget),
        )
        is_interior = (peaks > 0) & (peaks < len(GRID_OFFSETS) - 1) & (outcomes > 0).all(axis=1)
        is_confirmed = (
            abs(totals[config.objective] - predicted_scores) < SCORE_TOLERANCE * predicted_scores
        )
        is_solved[indices] = is_interior & is_confirmed
        is_pending = is_interior & ~is_confirmed
        indices, peaks = indices[is_pending], peaks[is_pending]
        outcomes, needs_replay = outcomes[is_pending], needs_replay[is_pending]
    return scores, is_solved


def _find_peaks(curves: ResponseCurves, indices: Array, gamma: float) -> tuple[Array, Array]:
    """Return the grid index and the value of the best score within the budget, per episode."""
    cost, conversions = curves.outcomes[indices].swapaxes(0, 1)
    cpa_limits = curves.cpa_limits[indices].repeat(len(GRID_OFFSETS))
    scores = compute_scores(conversions.ravel(), cost.ravel(), cpa_limits, "cost-cap", gamma)
    scores = scores.reshape(cost.shape) * (cost <= curves.budgets[indices, None])
    return scores.argmax(axis=1), scores.max(axis=1)


def _stack_outcomes(totals: Columns) -> Array:
    return np.c_[totals["cost"], totals["expected_conversions"]]
