"""The features of an observation, and their bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autobid_env.utils.jit import jit_inline
from autobid_env.utils.numeric import fast_max, fast_min
from autobid_env.utils.types import Array


class Feature(NamedTuple):
    """One column of an observation, with its bounds and its description."""

    name: str
    low: float
    high: float
    meaning: str
    exogenous: bool = False
    """Whether it depends on the seed alone, and not on any action."""


def get_feature_bounds(features: Sequence[Feature]) -> Array:
    """Return the lower and upper bounds as float32, with shape (2, features)."""
    lows, highs = [feature.low for feature in features], [feature.high for feature in features]
    return np.array([lows, highs], np.float32)


@jit_inline
def clip_features(observation: Array, bounds: Array) -> None:
    """Clip `observation` in place to `bounds`, which comes from `get_feature_bounds`."""
    for i in range(bounds.shape[1]):
        observation[i] = fast_min(fast_max(observation[i], bounds[0, i]), bounds[1, i])
