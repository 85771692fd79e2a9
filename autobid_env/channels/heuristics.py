"""The compiled heuristics of `bidding` that also run here: those that read no observation."""

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.bidding.heuristics import NO_HEURISTIC
from autobid_env.bidding.policies import HeuristicPolicy
from autobid_env.utils.types import Array

EMPTY_OBSERVATION = np.zeros(0, np.float32)
"""The `observation` argument of `compute_bid_ratio` for `constant` and `random`."""


def get_heuristic_id(policy: Policy) -> int:
    """Return the id of the compiled heuristic that `policy` is, or `NO_HEURISTIC`."""
    return policy.heuristic_id if type(policy) is HeuristicPolicy else NO_HEURISTIC


def adopt_heuristic(policy: Policy, seats: Array, seat_indices: Array, seeds: Array) -> bool:
    """If `policy` is a compiled heuristic, store it in `seats[seat_indices]` and return True."""
    if type(policy) is not HeuristicPolicy:
        return False
    seats["heuristic"][seat_indices] = policy.make_initial_states(seeds)
    return True
