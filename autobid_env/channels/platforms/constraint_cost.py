"""How far a campaign is over its CPA limit, over all platforms."""

import numpy as np

from autobid_env.bidding.constraint_cost import compute_cpa_excess
from autobid_env.bidding.score import COST_CAP
from autobid_env.channels.platforms.state import EXPECTED_CONVERSIONS, PlatformsState
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array


def compute_campaign_excesses(state: PlatformsState, env_indices: Array) -> Array:
    """Return `compute_cpa_excess` for each selected campaign, with expected conversions."""
    out = np.empty(len(env_indices))
    _write_excesses(state.params, state.episodes, state.platforms, env_indices, out)
    return out


@jit_kernel
def _write_excesses(
    params: Array, episodes: Array, platforms: Array, env_indices: Array, out: Array
) -> None:
    for i in range(env_indices.size):
        spend, conversions = episodes[env_indices[i]].spend, 0.0
        for index in range(platforms.shape[1]):
            conversions += platforms[env_indices[i], index].totals[EXPECTED_CONVERSIONS]
        out[i] = compute_cpa_excess(conversions, spend, params[0].cpa, COST_CAP)
