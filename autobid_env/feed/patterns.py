"""Slot patterns, the actions of the feed: one bit per slot, set where the slot shows an ad."""

from collections.abc import Sequence

import numpy as np

from autobid_env.utils.jit import jit_inline
from autobid_env.utils.types import Array


def make_patterns(slot_count: int) -> Array:
    """Return the bits of every action, shape (2 ** slot_count, slot_count), top slot first."""
    return (np.arange(2**slot_count)[:, None] >> np.arange(slot_count)[::-1]) & 1


def make_slot_weights(position_weights: Sequence[float] | None, slot_count: int) -> Array:
    """Return each slot's weight in the ad share, shape (slot_count,). None gives all ones."""
    if position_weights is not None and len(position_weights) != slot_count:
        raise ValueError(
            f"position_weights has {len(position_weights)} entries, but slots={slot_count}"
        )
    return np.array(position_weights or [1.0] * slot_count)


@jit_inline
def get_pattern_bit(pattern: int, slot_index: int, slot_count: int) -> int:
    """Return 1 for an ad. The top slot is the highest bit: 0b01001 has ads in slots 1 and 4."""
    return (pattern >> (slot_count - 1 - slot_index)) & 1
