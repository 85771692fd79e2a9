"""What one seat does before and after a tick's auctions, in every bidding environment.

Each function takes one `SEAT` record, so a loop over seats or one thread per seat can call it.
"""

from autobid_env.base.compiled_simulator import update_cumulative_reward
from autobid_env.bidding import statistics
from autobid_env.bidding.actions import clip_multiplier, sample_exploration_factor
from autobid_env.bidding.heuristics import NO_HEURISTIC, compute_bid_ratio, needs_observation
from autobid_env.bidding.observations import write_default_observation
from autobid_env.bidding.score import compute_score
from autobid_env.bidding.state import CONVERSIONS, EXPECTED_SCORE, SCORE
from autobid_env.bidding.statistics import COST, record_tick
from autobid_env.bidding.streams import EXPLORATION_STREAM
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.rng import Key, split_key
from autobid_env.utils.types import Array, Record

TOTAL_NAMES = (
    "score",
    "expected_score",
    "cost",
    "conversions",
    "expected_conversions",
    "wins",
    "budget",
    "cpa",
)


@jit_inline
def update_multiplier(seat: Record, seat_index: int, key: Key, observation: Array) -> None:
    """Run the seat's heuristic, if any, and apply noise. `observation` is overwritten."""
    if seat.heuristic.heuristic_id != NO_HEURISTIC:
        if needs_observation(seat.heuristic):
            write_default_observation(seat.stats, observation)
        seat.multiplier = seat.stats.cpa * compute_bid_ratio(seat.heuristic, observation)
    noise_key = split_key(split_key(key, EXPLORATION_STREAM), seat_index)
    seat.noise_factor = sample_seat_noise(seat, noise_key)
    seat.multiplier = clip_multiplier(seat.multiplier * seat.noise_factor)


@jit_inline
def sample_seat_noise(seat: Record, key: Key) -> float:
    """Sample the exploration factor on one of the seat's multipliers for the next tick."""
    tick_key = split_key(key, 1 + seat.stats.tick)
    return sample_exploration_factor(seat.noise_std, split_key(key, 0), tick_key)


@jit_inline
def get_remaining_budget(seat: Record) -> float:
    return seat.stats.budget - seat.stats.cumulative[COST]


@jit_inline
def record_auction_totals(
    seat: Record, budget_state: Record, sample_weight: float, bias: float, price: float
) -> float:
    """Add a tick's totals from `budget_state` to the seat's statistics, and return the reward.

    `bias` is the predicted value divided by the true conversion rate.
    """
    expected_conversions = budget_state.expected_conversions * sample_weight
    wins, value = budget_state.wins * sample_weight, expected_conversions * bias
    cost, conversions = budget_state.spend, budget_state.conversions
    record_tick(seat.stats, seat.multiplier, wins, cost, value, conversions, price)
    return compute_reward(seat, expected_conversions)


@jit_inline
def compute_reward(seat: Record, expected_conversions: float) -> float:
    """Return the reward of the tick that `record_tick` has just added to the seat's statistics."""
    seat.expected_conversions += expected_conversions
    return update_cumulative_reward(seat, compute_cumulative_objective(seat, seat.reward_type))


@jit_inline
def compute_cumulative_objective(seat: Record, reward_type: int) -> float:
    """Return the seat's expected score, score or conversions over the completed ticks."""
    stats = seat.stats
    realized_conversions = stats.cumulative[statistics.CONVERSIONS] + seat.pending_conversions
    if reward_type == CONVERSIONS:
        return realized_conversions
    conversions = realized_conversions if reward_type == SCORE else seat.expected_conversions
    return compute_score(conversions, stats.cumulative[COST], stats.cpa, stats.goal, seat.gamma)


@jit_inline
def write_totals(seat: Record, out: Array) -> None:
    """Write the seat's `TOTAL_NAMES` to the start of `out`."""
    stats = seat.stats
    out[0] = compute_cumulative_objective(seat, SCORE)
    out[1] = compute_cumulative_objective(seat, EXPECTED_SCORE)
    out[2], out[3] = stats.cumulative[COST], compute_cumulative_objective(seat, CONVERSIONS)
    out[4], out[5] = seat.expected_conversions, stats.cumulative[statistics.WINS]
    out[6], out[7] = stats.budget, stats.cpa
