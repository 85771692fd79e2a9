"""The recurrent network of a checkpoint with `input_version` 1."""

from collections.abc import Callable, Mapping
from typing import Any

from autobid_agents.planner.legacy.features import NUM_TIME_BINS


def get_weight_shapes(
    input_size: int, hidden_size: int, hidden_state_size: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each weight, in the order in which optimizer state is stored."""
    output_size = 1 + 2 * hidden_state_size  # the action, the update gates, the candidate state
    return {
        "skip_weight": (input_size, output_size),
        "time_embedding": (NUM_TIME_BINS, hidden_size),
        "input_weight": (input_size, hidden_size),
        "output_weight": (hidden_size, output_size),
        "output_bias": (output_size,),
        "recurrent_weight": (hidden_state_size, hidden_size),
        "hidden_weight": (hidden_size, hidden_size),
        "hidden_bias": (hidden_size,),
    }


def forward(
    weights: Mapping[str, Any],
    inputs: Any,
    time_features: Any,
    hidden_state: Any,
    matmul: Callable[[Any, Any], Any],
) -> tuple[Any, Any]:
    """Return log(λ / CPA limit) and the next hidden state. A tick without traffic keeps both."""
    time_bin, has_traffic = time_features
    hidden = matmul(inputs, weights["input_weight"])
    hidden = hidden + matmul(hidden_state, weights["recurrent_weight"])
    hidden = _softsign(hidden + weights["time_embedding"][time_bin])
    hidden = _softsign(matmul(hidden, weights["hidden_weight"]) + weights["hidden_bias"])
    outputs = matmul(hidden, weights["output_weight"]) + weights["output_bias"]
    outputs = outputs + matmul(inputs, weights["skip_weight"])
    candidate_offset = 1 + hidden_state.shape[1]
    gate = has_traffic[:, None] * (1 + _softsign(outputs[:, 1:candidate_offset])) / 2
    hidden_state = hidden_state + gate * (_softsign(outputs[:, candidate_offset:]) - hidden_state)
    return inputs[:, -1] + has_traffic * outputs[:, 0] / 4, hidden_state


def _softsign(x: Any) -> Any:
    """Unlike tanh, this is exactly rounded, so a seat's bid does not depend on its batch."""
    return x / (1 + abs(x))
