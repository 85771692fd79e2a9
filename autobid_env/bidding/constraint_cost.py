"""How far a campaign is over its CPA limit, which is the source of `constraint_cost` in info."""

import numpy as np

from autobid_env.bidding.score import LOWEST_COST
from autobid_env.bidding.seat import compute_cumulative_objective
from autobid_env.bidding.state import CONVERSIONS, EXPECTED_SCORE
from autobid_env.bidding.statistics import COST
from autobid_env.utils.jit import jit_inline, jit_kernel
from autobid_env.utils.types import Array, Record


@jit_inline
def compute_cpa_excess(conversions: float, cost: float, cpa: float, goal: int) -> float:
    """Return the conversions that are missing for `cost` to meet `cpa`, or 0 without a limit."""
    return 0.0 if goal == LOWEST_COST else cost / cpa - conversions


@jit_inline
def compute_seat_excess(seat: Record) -> float:
    """Apply `compute_cpa_excess` to the conversions that the seat's reward already reveals."""
    if seat.reward_type == EXPECTED_SCORE:
        conversions = seat.expected_conversions
    else:
        conversions = compute_cumulative_objective(seat, CONVERSIONS)
    stats = seat.stats
    return compute_cpa_excess(conversions, stats.cumulative[COST], stats.cpa, stats.goal)


def compute_seat_excesses(seats: Array, seat_indices: Array) -> Array:
    """Return `compute_seat_excess` for each selected `SEAT` record."""
    out = np.empty(len(seat_indices))
    _write_seat_excesses(seats, seat_indices, out)
    return out


@jit_kernel
def _write_seat_excesses(seats: Array, seat_indices: Array, out: Array) -> None:
    for i in range(seat_indices.size):
        out[i] = compute_seat_excess(seats[seat_indices[i]])
