"""Turn a policy's action into the multiplier that a seat bids."""

import math

from autobid_env.base.actions import ActionCodec
from autobid_env.base.types import ActionScale
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.rng import Key, sample_normal

DEFAULT_ACTION_BASE = 4.0
MAX_MULTIPLIER = 1e20
"""Larger than any budget divided by any value, and far below the float32 maximum."""
RAW_MULTIPLIER = 0.0
"""The `action_base` that tells a kernel that actions are already multipliers."""


def get_action_base(scale: ActionScale | None) -> float:
    """Return `scale` as the `action_base` argument of `decode_action`."""
    return float(scale) if scale and scale != "multiplier" else RAW_MULTIPLIER


def make_action_codec(action_base: float) -> ActionCodec:
    """Return the inverse of `decode_action`, for the multipliers in a trajectory file."""
    return ActionCodec(action_base, "cpa")


@jit_inline
def decode_action(action: float, cpa: float, action_base: float) -> float:
    """Return the multiplier `cpa * action_base ** clip(action, -1, 1)`.

    This is compiled because NumPy's `power` rounds differently at different batch sizes.
    """
    if action_base == RAW_MULTIPLIER:
        return action
    return cpa * action_base ** max(-1.0, min(action, 1.0))


@jit_inline
def clip_multiplier(multiplier: float) -> float:
    """Clip `multiplier` to [0, `MAX_MULTIPLIER`]."""
    return min(multiplier, MAX_MULTIPLIER) if multiplier > 0 else 0.0


@jit_inline
def sample_exploration_factor(noise_std: float, day_key: Key, tick_key: Key) -> float:
    """Sample a lognormal factor. Half of its log-variance is per day, and half is per tick."""
    if noise_std == 0:
        return 1.0
    return math.exp(noise_std * (sample_normal(day_key) + sample_normal(tick_key)) / math.sqrt(2.0))
