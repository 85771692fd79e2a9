"""The policy of a checkpoint with `input_version` 1. This module does not import torch."""

import math
from collections.abc import Mapping

import numpy as np

from autobid_agents.planner.legacy.features import FeatureEncoder, compute_time_features
from autobid_agents.planner.legacy.network import forward
from autobid_agents.spec import DataSpec
from autobid_env.base.types import Columns
from autobid_env.bidding.heuristics import MAX_BID_RATIO
from autobid_env.bidding.resumable_policy import ResumablePolicy
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array


class LegacyPlannerPolicy(ResumablePolicy):
    """Sets the value's multiplier. The multipliers of ratio constraints stay at 0."""

    name = "planner"
    action_scale = MAX_BID_RATIO

    def __init__(self, weights: Mapping[str, Array], spec: DataSpec) -> None:
        self.weights = {name: weight.astype(float) for name, weight in weights.items()}
        self.spec, self.encoder = spec, FeatureEncoder(spec.features, spec)
        self.observation, self.features = spec.observation, spec.features
        hidden_state = "f8", (len(weights["recurrent_weight"]),)
        self.state_dtype = make_record_dtype(budget="f8", cpa="f8", hidden_state=hidden_state)

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        log_ratios, self._states["hidden_state"][rows] = forward(
            self.weights,
            self.encoder(observations),
            compute_time_features(observations),
            self._states["hidden_state"][rows],
            _deterministic_matmul,
        )
        normalizer = self.spec.normalizers["action"]
        log_ratios = log_ratios.clip(normalizer.low[0], normalizer.high[0])
        actions = np.zeros((len(rows), self.spec.action_size))
        actions[:, 0] = log_ratios / math.log(MAX_BID_RATIO)
        return actions


def _deterministic_matmul(left: Array, right: Array) -> Array:
    """Return `left @ right`. With BLAS, a row's rounding would depend on its index in the batch."""
    out = np.zeros((len(left), right.shape[1]))
    _add_matrix_product(left, right, out)
    return out


@jit_kernel
def _add_matrix_product(left: Array, right: Array, out: Array) -> None:
    for row in range(len(left)):
        for i in range(len(right)):
            factor = left[row, i]
            for j in range(right.shape[1]):
                out[row, j] += factor * right[i, j]
