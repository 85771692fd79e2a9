"""The network of `network.py` for a batch of campaigns, with gradients."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from autobid_agents.planner.features import PLAN_COUNT, PLANS
from autobid_agents.planner.network import GATES, INITIAL_PLAN_WEIGHTS, RESIDUAL_SCALE


def make_parameters(shapes: Mapping[str, tuple[int, ...]]) -> nn.ParameterDict:
    """Return zeroed parameters in the order of `shapes`, by which optimizer state is stored."""
    return nn.ParameterDict([(name, torch.zeros(shape)) for name, shape in shapes.items()])


@torch.no_grad()
def initialize_weights(weights: nn.ParameterDict) -> None:
    """Sample weights with which the policy follows the local model's plans, uncorrected."""
    for name in ("input_weight", "hidden_weight", "output_weight"):
        weights[name].normal_(std=len(weights[name]) ** -0.5)
    weights["output_weight"][:, :GATES] = 0
    weights["output_bias"][:PLAN_COUNT] = torch.tensor(INITIAL_PLAN_WEIGHTS)


def forward(
    weights: Mapping[str, Tensor],
    inputs: Tensor,
    time_bin: int,
    has_traffic: Tensor,
    hidden_state: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return log(λ / CPA limit) and the next hidden state. A tick without traffic keeps both.

    `has_traffic` and the first result have shape (batch, 1).
    """
    input_sizes = [PLANS, PLAN_COUNT, inputs.shape[1] - PLANS - PLAN_COUNT]
    base_action, plans, others = inputs.split_with_sizes(input_sizes, dim=1)
    hidden = torch.cat([plans, others, hidden_state], dim=1)
    hidden = torch.addmm(weights["time_embedding"][time_bin], hidden, weights["input_weight"])
    hidden = torch.addmm(weights["hidden_bias"], silu(hidden), weights["hidden_weight"])
    outputs = torch.addmm(weights["output_bias"], silu(hidden), weights["output_weight"])
    sizes = [PLAN_COUNT, 1, hidden_state.shape[1], hidden_state.shape[1]]
    plan_weights, residual, gates, candidates = outputs.split_with_sizes(sizes, dim=1)
    step = (plan_weights * plans).sum(dim=1, keepdim=True).add(residual, alpha=RESIDUAL_SCALE)
    gates, candidates = gates.contiguous().sigmoid(), candidates.contiguous().tanh()
    hidden_state = hidden_state.lerp(candidates, gates * has_traffic)
    return base_action.addcmul(has_traffic, step), hidden_state
