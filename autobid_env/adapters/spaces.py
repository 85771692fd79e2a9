"""A problem's Gymnasium spaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from autobid_env.base.features import Feature, get_feature_bounds


def make_observation_space(features: Sequence[Feature]) -> spaces.Box:
    return spaces.Box(*get_feature_bounds(features))


def make_action_space(choice_count: int | None, action_size: int) -> spaces.Space[Any]:
    if choice_count:
        return spaces.Discrete(choice_count)
    return spaces.Box(-1, 1, (action_size,), np.float32)
