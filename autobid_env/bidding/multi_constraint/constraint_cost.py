"""How far a campaign is over the limit that it violates most."""

import numpy as np

from autobid_env.bidding.constraint_cost import compute_seat_excess
from autobid_env.bidding.multi_constraint.constraints import (
    ALLOWED,
    CLICKS,
    USED,
    compute_side,
    count_realized_clicks,
)
from autobid_env.bidding.state import EXPECTED_SCORE
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array


def compute_max_excesses(seats: Array, constraints: Array, seat_indices: Array) -> Array:
    """Return each selected seat's maximum of (used - allowed) / CPA limit over its constraints."""
    out = np.empty(len(seat_indices))
    _write_max_excesses(seats, constraints, seat_indices, out)
    return out


@jit_kernel
def _write_max_excesses(
    seats: Array, all_constraints: Array, seat_indices: Array, out: Array
) -> None:
    for i in range(seat_indices.size):
        seat, constraints = seats[seat_indices[i]], all_constraints[seat_indices[i]]
        out[i] = compute_seat_excess(seat)
        for index in range(1, constraints.count):
            excess = compute_side(constraints, index, USED, constraints.cumulative)
            if seat.reward_type != EXPECTED_SCORE and constraints.signals[index, ALLOWED] == CLICKS:
                excess -= constraints.factors[index, ALLOWED] * count_realized_clicks(
                    seat, constraints
                )
            else:
                excess -= compute_side(constraints, index, ALLOWED, constraints.cumulative)
            out[i] = max(out[i], excess / seat.stats.cpa)
