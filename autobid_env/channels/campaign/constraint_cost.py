"""How far a campaign is over its CPA limit, over all channels and the scored days."""

import numpy as np

from autobid_env.bidding.constraint_cost import compute_cpa_excess
from autobid_env.bidding.state import EXPECTED_SCORE
from autobid_env.channels.campaign.state import (
    CONVERSIONS,
    COST,
    EXPECTED_CONVERSIONS,
    ChannelsState,
)
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array


def compute_campaign_excesses(state: ChannelsState, seat_indices: Array) -> Array:
    """Return `compute_cpa_excess` for each selected seat, with the conversions of its reward."""
    out = np.empty(len(seat_indices))
    _write_excesses(state.params, state.seats, state.seat_channels, seat_indices, out)
    return out


@jit_kernel
def _write_excesses(
    params: Array, seats: Array, seat_channels: Array, seat_indices: Array, out: Array
) -> None:
    stat = EXPECTED_CONVERSIONS if params[0].reward_type == EXPECTED_SCORE else CONVERSIONS
    for i in range(seat_indices.size):
        env_index, seat_index = divmod(seat_indices[i], seats.shape[1])
        seat, cost, conversions = seats[env_index, seat_index], 0.0, 0.0
        for channel_index in range(seat_channels.shape[2]):
            totals = seat_channels[env_index, seat_index, channel_index].scored_totals
            cost, conversions = cost + totals[COST], conversions + totals[stat]
        out[i] = compute_cpa_excess(conversions, cost, seat.cpa, seat.goal)
