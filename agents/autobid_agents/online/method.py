"""The base class of online methods, and their replay buffer."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from autobid_agents.bidding import BiddingMethod, in_budgets
from autobid_agents.dataset import Batch, Dataset
from autobid_agents.devices import make_on_device_or_cpu
from autobid_agents.env_spec import EnvSpec
from autobid_agents.method import Agent
from autobid_agents.spec import DataSpec
from autobid_env import Problem
from autobid_env.base.seeds import make_seed_list
from autobid_env.data import Trajectories
from autobid_env.data.recording import record_episodes
from autobid_env.utils.types import Array

_EPISODES_PER_BATCH = 256
_EPISODES_PER_CUDA_BATCH = 4096


class ReplayBuffer(Dataset):
    """The logged data, plus the latest transitions that the method collected in `problem`."""

    is_static = False
    problem: Problem
    explored: Batch

    def add_transitions(self, new_batch: Batch, capacity: int) -> None:
        """Append `new_batch`, and keep only the latest `capacity` transitions."""
        self.explored = {
            name: torch.cat([self.explored.get(name, column[:0]), column])[-capacity:]
            for name, column in new_batch.items()
        }

    def sample_transitions(self, count: int) -> Batch:
        """Sample collected transitions, or logged ones while the buffer is empty."""
        if not self.explored or not len(self.explored["done"]):
            return self.transitions(count)
        indices = torch.randint(len(self.explored["done"]), (count,), device=self.device)
        return {name: column.index_select(0, indices) for name, column in self.explored.items()}

    def state_dict(self) -> dict[str, Tensor]:
        return self.explored

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.explored = {name: column.to(self.device) for name, column in state.items()}


class OnlineMethod(BiddingMethod):
    """Collects episodes in the validation environment. Logged data sets the normalization."""

    online = True
    standard: ClassVar[dict[str, Any]] = {**BiddingMethod.standard, "episodes": 50}

    rollout_episodes: int = Field(256, ge=1, le=10**6)
    """The number of episodes collected in each exploration round."""
    buffer_size: int = Field(200_000, ge=1, le=10**8)
    """The capacity of the replay buffer, in transitions."""
    impression_share: float = Field(0.05, gt=0, le=1)
    """The fraction of impressions simulated in exploration, if the environment has `sample`."""

    def columns(self, data: Trajectories) -> dict[str, Array]:
        """Normalize rewards per campaign, so that their unit does not depend on the batch."""
        return super().columns(data) | {"reward": in_budgets(data["reward"], data)}

    def prepare(
        self, data: Trajectories, device: torch.device, env_spec: EnvSpec | None = None
    ) -> tuple[DataSpec, ReplayBuffer]:
        spec, columns = self.fit(data)
        buffer = ReplayBuffer(columns, data["done"], device)
        env_spec = env_spec or EnvSpec.from_metadata(data.metadata)
        problem = env_spec.make_exploration_problem(spec.observation, self.impression_share)
        buffer.problem = make_on_device_or_cpu(problem.to_device, device)
        buffer.explored = {}
        return spec, buffer

    def sample(self, data: Any, spec: DataSpec) -> Batch:
        return data.sample_transitions(self.batch_size)

    def explore(self, explorer: Agent, data: ReplayBuffer, mask_column: str = "live") -> None:
        """Collect `rollout_episodes` episodes, and store the steps where `mask_column` is true."""
        seeds = make_seed_list("training", int(torch.randint(2**62, ())), self.rollout_episodes)
        count = _EPISODES_PER_CUDA_BATCH if data.device.type == "cuda" else _EPISODES_PER_BATCH
        for start in range(0, self.rollout_episodes, count):
            trajectories = record_episodes(data.problem, explorer, seeds[start : start + count])
            columns = explorer.spec.normalize_columns(self.columns(trajectories))
            transitions = Dataset(columns, trajectories["done"], data.device).transitions()
            data.add_transitions(
                {name: column[transitions[mask_column]] for name, column in transitions.items()},
                self.buffer_size,
            )
