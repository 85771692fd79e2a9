"""Shared parts of the actor-critic methods that learn Q(s, a) from transitions."""

from typing import Any

from pydantic import Field
from torch import Tensor, nn

from autobid_agents.bidding import Bidder, BiddingMethod, in_budgets
from autobid_agents.blocks import (
    CriticEnsemble,
    HiddenSize,
    LayerCount,
    make_frozen_copy,
    mlp,
    soft_update,
)
from autobid_agents.dataset import Batch, total
from autobid_agents.spec import DataSpec
from autobid_env.data import Trajectories
from autobid_env.utils.types import Array

ACTION_LIMIT = 3.0
"""An actor stays within this many standard deviations of the data's mean action."""


class TanhSquash(nn.Module):
    def forward(self, actions: Tensor) -> Tensor:
        return ACTION_LIMIT * (actions / ACTION_LIMIT).tanh()


class ActorCritic(nn.Module):
    """The actor's gradient goes through `target_critics`, so one summed loss trains both."""

    def __init__(
        self, spec: DataSpec, hidden_size: int, num_layers: int, actor: nn.Module | None = None
    ) -> None:
        super().__init__()
        state_size, action_size = spec.observation_size, spec.action_size
        self.actor = actor or nn.Sequential(
            mlp(state_size, hidden_size, num_layers, action_size), TanhSquash()
        )
        self.critics = CriticEnsemble(2, state_size + action_size, hidden_size, num_layers)
        self.target_critics = make_frozen_copy(self.critics)


class CriticMethod(BiddingMethod):
    """The hyperparameters, rewards and target update that the actor-critic methods share."""

    steps: int = Field(8000, ge=1, le=10**9)
    """The number of gradient updates."""
    batch_size: int = Field(512, ge=2, le=2**16)
    """The number of transitions in each update."""
    learning_rate: float = Field(3e-3, gt=0)
    """The peak learning rate of AdamW."""
    hidden_size: HiddenSize = 64
    """The number of units in each hidden layer."""
    num_layers: LayerCount = 3
    """The number of hidden layers."""
    discount: float = Field(1.0, ge=0, le=1)
    """The discount factor of future rewards."""
    tau: float = Field(0.05, gt=0, le=1)
    """The Polyak averaging rate of the target critics."""

    def columns(self, data: Trajectories) -> dict[str, Array]:
        return super().columns(data) | {"reward": compute_scaled_rewards(data)}

    def network(self, spec: DataSpec) -> nn.Module:
        return ActorCritic(spec, self.hidden_size, self.num_layers)

    def after_update(self, network: Any) -> None:
        soft_update(network.target_critics, network.critics, self.tau)

    def agent(self, network: Any, spec: DataSpec) -> Bidder:
        return Bidder(self, network.actor, spec)


def compute_scaled_rewards(data: Trajectories) -> Array:
    """Return the rewards, scaled so that the mean absolute episode return is 1."""
    rewards = in_budgets(data["reward"], data)
    return rewards / (abs(total(data, rewards)).mean() or 1.0)


def compute_td_loss(q: Tensor, batch: Batch, next_value: Tensor, discount: float) -> Tensor:
    """Return the mean of (q - reward - discount * next_value * (1 - done))^2."""
    return (q - batch["reward"] - discount * next_value.detach() * ~batch["done"]).square().mean()
