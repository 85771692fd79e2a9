"""Kernels that read or write the `SEAT` records of a batch, selected by flat seat indices."""

import numpy as np

from autobid_env.base.types import ActionScale, Columns
from autobid_env.bidding.actions import decode_action, get_action_base
from autobid_env.bidding.observations import (
    OBSERVATIONS,
    write_auctionnet_observation,
    write_default_observation,
)
from autobid_env.bidding.seat import TOTAL_NAMES, write_totals
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array


def submit_actions(
    seats: Array, seat_indices: Array, actions: Array, scale: ActionScale | None
) -> None:
    """Set the seats' multipliers from the first column of `actions`."""
    _write_multipliers(seats, seat_indices, actions, get_action_base(scale))


def observe_seats(seats: Array, seat_indices: Array, observation_name: str) -> Array:
    """Return observations of shape (len(seat_indices), features)."""
    out = np.empty((len(seat_indices), len(OBSERVATIONS[observation_name])), np.float32)
    kernel = _observe_default if observation_name == "default" else _observe_auctionnet
    kernel(seats, seat_indices, out)
    return out


def compute_totals(seats: Array, seat_indices: Array) -> Columns:
    """Return each of `TOTAL_NAMES` for the selected seats."""
    out = np.empty((len(seat_indices), len(TOTAL_NAMES)))
    _write_totals(seats, seat_indices, out)
    return dict(zip(TOTAL_NAMES, out.T.copy(), strict=True))


@jit_kernel
def _write_multipliers(
    seats: Array, seat_indices: Array, actions: Array, action_base: float
) -> None:
    for i in range(seat_indices.size):
        seat = seats[seat_indices[i]]
        seat.multiplier = decode_action(actions[i, 0], seat.stats.cpa, action_base)


@jit_kernel
def _observe_default(seats: Array, seat_indices: Array, out: Array) -> None:
    for i in range(seat_indices.size):
        write_default_observation(seats[seat_indices[i]].stats, out[i])


@jit_kernel
def _observe_auctionnet(seats: Array, seat_indices: Array, out: Array) -> None:
    for i in range(seat_indices.size):
        write_auctionnet_observation(seats[seat_indices[i]].stats, out[i])


@jit_kernel
def _write_totals(seats: Array, seat_indices: Array, out: Array) -> None:
    for i in range(seat_indices.size):
        write_totals(seats[seat_indices[i]], out[i])
