"""The planner's policy and its checkpoint loader. This module does not import torch."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from autobid_agents.checkpoints.manifest import CheckpointManifest, read_tensor_file
from autobid_agents.checkpoints.migration import migrate_manifest, migrate_weights
from autobid_agents.planner.features import (
    AUTOMATIC_STRICTNESS,
    BASE_ACTION,
    INPUT_VERSION,
    MEMORY,
    PLANS,
    get_input_size,
    get_time_bin,
    update_calibration,
    write_inputs,
)
from autobid_agents.planner.legacy import features as legacy_features
from autobid_agents.planner.legacy import network as legacy_network
from autobid_agents.planner.legacy.policy import LegacyPlannerPolicy
from autobid_agents.planner.network import (
    MAX_LOG_RATIO,
    Weights,
    compute_log_ratio,
    get_weight_shapes,
)
from autobid_agents.spec import DataSpec
from autobid_env.base.problem import Problem
from autobid_env.base.settings import Settings
from autobid_env.base.types import Columns
from autobid_env.bidding.bias_estimation import BIAS_STATE, make_delay_params
from autobid_env.bidding.heuristics import MAX_BID_RATIO
from autobid_env.bidding.observations import TRAFFIC
from autobid_env.bidding.resumable_policy import ResumablePolicy
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.numeric import clip
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array, ArrayTuple


class PlaySettings(Settings):
    """The hyperparameters that can change after training."""

    strict_cpa: bool | None = None
    """Whether to hold the CPA limit even at a loss of score. None does so in large campaigns."""


class PlannerPolicy(ResumablePolicy):
    """Sets the value's multiplier. The multipliers of ratio constraints stay at 0."""

    name = "planner"
    action_scale = MAX_BID_RATIO
    _delay_params = make_delay_params()

    def __init__(
        self, weights: Mapping[str, Array], spec: DataSpec, strict_cpa: bool | None
    ) -> None:
        self._strictness = AUTOMATIC_STRICTNESS if strict_cpa is None else float(strict_cpa)
        self.weights = Weights(**{name: w.astype(np.float32) for name, w in weights.items()})
        self.spec, self.observation, self.features = spec, spec.observation, spec.features
        self._input_size = get_input_size(spec.observation_size)
        hidden_state_size = len(self.weights.input_weight) - (self._input_size - PLANS)
        self.state_dtype = make_record_dtype(
            budget="f8",
            cpa="f8",
            bias=BIAS_STATE,
            memory=MEMORY,
            hidden_state=("f4", (hidden_state_size,)),
        )

    def meet(self, problem: Problem) -> None:
        self._delay_params = make_delay_params(problem)

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        if np.shape(observations) != (shape := (len(rows), self.spec.observation_size)):
            raise ValueError(
                f"expected default observations of shape {shape}, not {np.shape(observations)}"
            )
        totals = np.array([feedback[name] for name in ("cost", "value", "conversions")], float)
        max_width = max(self.weights.hidden_bias.size, self.weights.output_bias.size)
        states, actions = self.get_states(rows), np.zeros((len(rows), self.spec.action_size))
        _write_actions(
            states,
            tuple(self.weights),
            self._delay_params,
            self._strictness,
            np.ascontiguousarray(observations, np.float32),
            totals.reshape(3, len(rows)),
            np.empty(self._input_size, np.float32),
            np.empty((3, max_width), np.float32),
            actions,
        )
        self.set_states(rows, states)
        return actions


def make_planner_policy(
    weights: Mapping[str, Array], spec: DataSpec, strict_cpa: bool | None = None
) -> ResumablePolicy:
    """Return the policy of `weights`, which must have the shapes of `get_checkpoint_shapes`."""
    if spec.input_version == INPUT_VERSION:
        return PlannerPolicy(weights, spec, strict_cpa)
    if strict_cpa is not None:
        raise ValueError("strict_cpa does not apply to a planner with input_version=1")
    return LegacyPlannerPolicy(weights, spec)


def get_checkpoint_shapes(
    spec: DataSpec, hidden_size: int, hidden_state_size: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each weight in a checkpoint with `spec`."""
    if spec.input_version == INPUT_VERSION:
        input_size = get_input_size(spec.observation_size)
        return get_weight_shapes(input_size, hidden_size, hidden_state_size)
    input_size = legacy_features.FeatureEncoder(spec.features, spec).input_size
    return legacy_network.get_weight_shapes(input_size, hidden_size, hidden_state_size)


def load_policy(
    directory: Path, manifest: CheckpointManifest, overrides: Mapping[str, Any]
) -> ResumablePolicy:
    """Load the checkpoint in `directory`, or raise ValueError if it is inconsistent."""
    weights = safetensors.numpy.load(read_tensor_file(directory, manifest, "weights"))
    settings, spec = migrate_manifest(manifest).settings, manifest.spec
    shapes = None
    with suppress(LookupError, ValueError):
        shapes = get_checkpoint_shapes(spec, settings["hidden_size"], settings["hidden_state_size"])
        weights = migrate_weights(weights, shapes)
    if {name: weight.shape for name, weight in weights.items()} != shapes:
        raise ValueError(
            f"{directory} is damaged: the shapes of its weights do not match the planner's "
            "settings, features and normalizers"
        )
    stored = {"strict_cpa": settings.get("strict_cpa")}
    return make_planner_policy(weights, spec, PlaySettings(**stored | dict(overrides)).strict_cpa)


@jit_kernel
def _write_actions(
    states: Array,
    weight_arrays: ArrayTuple,
    delay_params: Array,
    strictness: float,
    observations: Array,
    totals: Array,
    inputs: Array,
    activations: Array,
    out: Array,
) -> None:
    """Advance each state by one tick. The rows of `totals` are cost, value and conversions."""
    weights = Weights(*weight_arrays)
    for i in range(states.size):
        state, observation = states[i], observations[i]
        cost, value, conversions = totals[0, i], totals[1, i], totals[2, i]
        update_calibration(state.memory, state.bias, delay_params[0], value, conversions)
        budget, cpa = state.budget, state.cpa
        write_inputs(state.memory, observation, budget, cpa, cost, value, strictness, inputs)
        log_ratio = float(inputs[BASE_ACTION])
        if observation[TRAFFIC] > 0:
            time_bin, hidden_state = get_time_bin(observation), state.hidden_state
            log_ratio = compute_log_ratio(weights, inputs, time_bin, hidden_state, activations)
        out[i, 0] = clip(log_ratio / MAX_LOG_RATIO, -1.0, 1.0)
