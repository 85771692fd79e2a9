"""On-policy episodes as tensors on the trainer's device, from a tensor vector environment."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from autobid_agents.dataset import Batch, Dataset
from autobid_agents.devices import make_on_device_or_cpu
from autobid_env.adapters.vector_factory import make_vector_env
from autobid_env.base.problem import Problem
from autobid_env.base.seeds import make_seed_list


class RolloutBuffer(Dataset):
    """Holds the latest episode of each of `envs`, in columns of shape (steps, num_envs, ...).

    All tensors are allocated once and overwritten in place, so a CUDA graph can read them.
    """

    def __init__(self, envs: Any, state_size: int, batch_size: int, device: torch.device) -> None:
        self.envs, self.device = envs, device
        action_shape = envs.single_action_space.shape
        shapes = {
            "observation": (state_size,),
            **dict.fromkeys(["action", "noise"], action_shape),
            **dict.fromkeys(["reward", "advantage", "return"], ()),
        }
        self.columns = {
            name: torch.zeros(envs.config.steps, envs.num_envs, *shape, device=device)
            for name, shape in shapes.items()
        }
        self._batch_indices = torch.zeros(batch_size, dtype=torch.long, device=device)
        self._shuffled_indices = self._batch_indices[None]

    def collect_episodes(
        self,
        encode: Callable[[Tensor], Tensor],
        actor: Callable[[Tensor], Tensor],
        action_std: Tensor,
        group_size: int,
    ) -> None:
        """Run `actor` with Gaussian noise on `encode(observations)`, which is what is stored.

        Each `group_size` consecutive environments share an episode seed, and differ in noise.
        """
        states, actions, noise, rewards = (
            self.columns[name] for name in ("observation", "action", "noise", "reward")
        )
        group_count = self.envs.num_envs // group_size
        seeds = make_seed_list("training", int(torch.randint(2**62, ())), group_count)
        observations, _ = self.envs.reset(seed=seeds.repeat(group_size).tolist())
        noise.normal_()
        for step in range(len(states)):
            states[step] = encode(observations.to(self.device))
            torch.addcmul(actor(states[step]), action_std, noise[step], out=actions[step])
            observations, rewards[step], *_ = self.envs.step(actions[step])

    def shuffle_batches(self, batch_count: int) -> None:
        """Draw the indices of `batch_count` batches. No step repeats before all have been used."""
        step_count = self.columns["reward"].numel()
        index_count = batch_count * len(self._batch_indices)
        permutations = [
            torch.randperm(step_count, device=self.device)
            for _ in range(math.ceil(index_count / step_count))
        ]
        self._shuffled_indices = torch.cat(permutations)[:index_count].view(batch_count, -1)

    def select_batch(self, batch_index: int) -> None:
        """Make `gather_batch` return the batch `batch_index` of the last `shuffle_batches`."""
        self._batch_indices.copy_(self._shuffled_indices[batch_index])

    def gather_batch(self) -> Batch:
        return {
            name: column.flatten(0, 1).index_select(0, self._batch_indices)
            for name, column in self.columns.items()
        }


def make_tensor_envs(env_id: str, problem: Problem, num_envs: int, device: torch.device) -> Any:
    """Return environments on `device` if the CUDA simulator supports `problem`, else on the CPU."""
    settings = {name: getattr(problem, name) for name in problem.model_fields_set}

    def make_envs(device_name: str) -> Any:
        threads = torch.get_num_threads() if device_name == "cpu" else 1
        envs = make_vector_env(env_id, num_envs, device=device_name, threads=threads, **settings)
        envs.reset(seed=0)  # raises ValueError if a rival cannot run on the device
        return envs

    return make_on_device_or_cpu(make_envs, device)
