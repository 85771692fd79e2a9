"""The environment of `gym.make_vec(id, device="cpu")`, which takes and returns torch tensors."""

from typing import Any

import numpy as np
import torch

from autobid_env.adapters.episodes import Seeds
from autobid_env.adapters.vector import AutoBidVectorEnv
from autobid_env.utils.tensors import convert_to_numpy
from autobid_env.utils.types import Array


class TensorVectorEnv(AutoBidVectorEnv):
    """Runs the same episodes as its base class, with the same dtypes, as CPU tensors.

    A later call never overwrites a returned tensor. With same-step autoreset, "final_obs" is one
    tensor with a row per environment, which is zero where "_final_obs" is false.
    """

    device = torch.device("cpu")

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = {name: convert_to_numpy(value) for name, value in (options or {}).items()}
        observations, info = super().reset(seed=convert_to_numpy(seed), options=options)
        return torch.from_numpy(observations), _to_tensors(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        *arrays, info = super().step(convert_to_numpy(actions))
        observations, rewards, terminated, truncated = map(torch.from_numpy, arrays)
        return observations, rewards, terminated, truncated, _to_tensors(info)

    def _select_final_observations(self, observations: Array, done: Array) -> Array:
        return np.where(done[:, None], observations, 0)


def _to_tensors(info: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _to_tensors(value) if isinstance(value, dict) else torch.from_numpy(value)
        for name, value in info.items()
    }
