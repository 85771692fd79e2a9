"""Converts observations to the planner's inputs. This module does not import torch."""

import math

import numpy as np

from autobid_agents.spec import DataSpec
from autobid_env.bidding.observations import LAST_ACTION, TIME_LEFT, TRAFFIC
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array

NUM_TIME_BINS = 48
"""The number of times of day that have their own bias in the first layer."""

# An input is asinh(feature / unit), which is linear near 0 and logarithmic far from it.
# Realized conversions are omitted, because they are noisy and differ in scale between markets.
_FEATURE_UNITS = {
    "traffic_left": 0.005,
    "traffic": 0.002,
    "budget_left": 0.005,
    "supply": 0.5,
    "margin": 0.01,
    "cpa_ratio": 1.0,
    "value_level": 0.3,
    "value_change": 0.3,
    "last_action": 1.0,
    "price": 1.0,
    "price_trend": 1.0,
    "last_traffic": 0.002,
    "last_pace": 0.05,
    "last_cpa_ratio": 1.0,
    "last_win_rate": 0.001,
    "has_cpa_cap": 1.0,
    "has_cpa_floor": 1.0,
}
for _name in ("cpc", "cpm", "ctr"):
    _FEATURE_UNITS |= {f"{_name}_margin": 0.01, f"{_name}_ratio": 1.0, f"last_{_name}_ratio": 1.0}


class FeatureEncoder:
    """Selects and rescales features, and appends log(last λ / CPA limit) as the last input."""

    def __init__(self, features: list[str], spec: DataSpec | None = None) -> None:
        """Without `spec`, the inputs are not standardized and the last input is 0."""
        self._indices = np.array([i for i, name in enumerate(features) if name in _FEATURE_UNITS])
        self._normalization = np.array([[_FEATURE_UNITS[features[i]], 0, 1] for i in self._indices])
        self._action_stats = 0.0, 0.0, 0.0
        if spec:
            inputs, action = spec.normalizers["input"], spec.normalizers["action"]
            self._normalization[:, 1], self._normalization[:, 2] = inputs.mean[:-1], inputs.std[:-1]
            self._action_stats = action.low[0], action.mean[0], action.high[0]
        self.input_size, self._feature_count = len(self._indices) + 1, len(features)

    def __call__(self, observations: Array) -> Array:
        """Return the inputs, shape (len(observations), input_size)."""
        if np.shape(observations)[1:] < (self._feature_count,):
            raise ValueError(
                f"expected default observations of shape (batch, {self._feature_count}), "
                f"not {np.shape(observations)}"
            )
        inputs = np.empty((len(observations), self.input_size))
        _write_inputs(observations, self._indices, self._normalization, self._action_stats, inputs)
        return inputs


def compute_time_features(observations: Array) -> Array:
    """Return integers of shape (2, batch): the time bin, and whether the tick has traffic."""
    elapsed_bins = (1 - observations[:, TIME_LEFT]) * NUM_TIME_BINS + 0.01  # for float32 rounding
    time_bins = np.minimum(elapsed_bins, NUM_TIME_BINS - 1)
    return np.array([time_bins, observations[:, TRAFFIC] > 0], int)


@jit_kernel
def _write_inputs(
    observations: Array,
    feature_indices: Array,
    normalization: Array,
    action_stats: tuple[float, float, float],
    out: Array,
) -> None:
    """Write the inputs. Row i of `normalization` is the unit, mean and std of input i."""
    min_action, mean_action, max_action = action_stats
    for row in range(len(out)):
        observation = observations[row]
        for i in range(feature_indices.size):
            x = observation[feature_indices[i]] / normalization[i, 0]
            asinh = math.copysign(math.log(abs(x) + math.sqrt(x * x + 1)), x)
            out[row, i] = (asinh - normalization[i, 1]) / normalization[i, 2]
        last_action = max(min_action, min(observation[LAST_ACTION] * math.log(4), max_action))
        out[row, -1] = mean_action if observation[TIME_LEFT] == 1 else last_action
