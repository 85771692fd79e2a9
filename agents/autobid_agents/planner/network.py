"""The planner's recurrent network for one campaign, compiled. `torch_network.py` trains it.

It outputs a correction to the weight of each of the local model's plans, and a residual step.
"""

import math
from typing import NamedTuple

import numpy as np

from autobid_agents.planner.features import BASE_ACTION, NUM_TIME_BINS, PLAN_COUNT, PLANS
from autobid_env.bidding.heuristics import MAX_BID_RATIO
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.types import Array

MAX_LOG_RATIO = math.log(MAX_BID_RATIO)
"""The bound on the absolute value of log(λ / CPA limit)."""
INITIAL_PLAN_WEIGHTS = 0.2, 0.3, 0.1, 0.1
RESIDUAL_SCALE = 0.25
# The layout of the outputs. The gates of the hidden state are followed by its candidate values.
RESIDUAL, GATES = PLAN_COUNT, PLAN_COUNT + 1


class Weights(NamedTuple):
    """Float32 arrays, in the order in which optimizer state is stored."""

    input_weight: Array
    """Its rows are those of the inputs from `PLANS` on, and then those of the hidden state."""
    time_embedding: Array
    hidden_weight: Array
    hidden_bias: Array
    output_weight: Array
    output_bias: Array


def get_weight_shapes(
    input_size: int, hidden_size: int, hidden_state_size: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each field of `Weights`."""
    output_size = GATES + 2 * hidden_state_size
    return {
        "input_weight": (input_size - PLANS + hidden_state_size, hidden_size),
        "time_embedding": (NUM_TIME_BINS, hidden_size),
        "hidden_weight": (hidden_size, hidden_size),
        "hidden_bias": (hidden_size,),
        "output_weight": (hidden_size, output_size),
        "output_bias": (output_size,),
    }


@jit_function
def compute_log_ratio(
    weights: Weights, inputs: Array, time_bin: int, hidden_state: Array, activations: Array
) -> float:
    """Return log(λ / CPA limit), and update `hidden_state`. `activations` is a 3-row workspace.

    Sums are sequential, because with BLAS a campaign's rounding would depend on its batch.
    """
    first, second, outputs = activations[0], activations[1], activations[2]
    input_count = inputs.size - PLANS
    _copy_vector(weights.time_embedding[time_bin], first)
    _add_product(inputs[PLANS:], weights.input_weight[:input_count], first)
    _add_product(hidden_state, weights.input_weight[input_count:], first)
    _apply_layer(first, weights.hidden_weight, weights.hidden_bias, second)
    _apply_layer(second, weights.output_weight, weights.output_bias, outputs)
    for i in range(hidden_state.size):
        candidate = 2 * _sigmoid(2 * np.float64(outputs[GATES + hidden_state.size + i])) - 1
        hidden_state[i] += _sigmoid(np.float64(outputs[GATES + i])) * (candidate - hidden_state[i])
    log_ratio = np.float64(inputs[BASE_ACTION]) + RESIDUAL_SCALE * np.float64(outputs[RESIDUAL])
    for i in range(PLAN_COUNT):
        log_ratio += np.float64(outputs[i]) * inputs[PLANS + i]
    return float(log_ratio)


@jit_inline
def _apply_layer(values: Array, weight: Array, bias: Array, out: Array) -> None:
    """Apply SiLU to `values` in place, and write `values @ weight + bias`."""
    for i in range(len(weight)):
        values[i] = values[i] * _sigmoid(np.float64(values[i]))
    _copy_vector(bias, out)
    _add_product(values, weight, out)


@jit_inline
def _add_product(vector: Array, matrix: Array, out: Array) -> None:
    for i in range(len(matrix)):
        factor, row = vector[i], matrix[i]
        for j in range(row.size):
            out[j] += factor * row[j]


@jit_inline
def _copy_vector(source: Array, out: Array) -> None:
    for i in range(source.size):
        out[i] = source[i]


@jit_inline
def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(min(-x, 50.0)))
