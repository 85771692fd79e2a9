"""Trajectories as tensors on one device, and the sampling of batches from them."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from autobid_env.data import Trajectories
from autobid_env.utils.types import Array

type Batch = dict[str, Tensor]


class Dataset:
    """Holds one row per step. Batches have every column, and use torch's global RNG."""

    is_static: ClassVar[bool] = True
    """Whether its tensors keep their addresses and shapes, so a CUDA graph can sample from them."""

    def __init__(self, columns: Mapping[str, Array], done: Array, device: torch.device) -> None:
        """Only rows where the column "live" is true are sampled."""
        first_indices, last_indices = compute_episode_bounds(done)
        live = columns["live"]
        self.device = device
        self.columns = {
            name: torch.as_tensor(column, device=device) for name, column in columns.items()
        }
        self._first_indices, self._last_indices, self._live_indices = (
            torch.as_tensor(indices, device=device)
            for indices in (first_indices, last_indices, np.flatnonzero(live))
        )

    def transitions(self, count: int | None = None) -> Batch:
        """Sample `count` live steps, or return all of them, with "next_observation" and "done".

        "done" is true at the end of a trajectory, and before a step that is not live.
        """
        indices = self._live_indices if count is None else self._sample_indices(count)
        next_indices = torch.minimum(indices + 1, self._last_indices[indices])
        return self._gather_rows(indices) | {
            "next_observation": self.columns["observation"][next_indices],
            "done": (next_indices == indices) | ~self.columns["live"][next_indices],
        }

    def windows(self, count: int, length: int) -> Batch:
        """Sample `count` sequences of `length` steps, each of which contains a sampled step.

        A window ends at that anchor step, unless it would then start before its trajectory.
        "anchor_index" is the anchor's index in the window. A window that is longer than its
        trajectory repeats the last step, with "live" false.
        """
        anchor_indices = self._sample_indices(count)
        starts = torch.maximum(anchor_indices - length + 1, self._first_indices[anchor_indices])
        requested_indices = starts[:, None] + torch.arange(length, device=self.device)
        indices = torch.minimum(requested_indices, self._last_indices[anchor_indices, None])
        batch = self._gather_rows(indices)
        return batch | {
            "live": batch["live"] & (indices == requested_indices),
            "anchor_index": anchor_indices - starts,
        }

    def state_dict(self) -> dict[str, Tensor]:
        """Return the tensors that training has added, which a resumed run must load."""
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None: ...

    def _sample_indices(self, count: int) -> Tensor:
        return self._live_indices[
            torch.randint(len(self._live_indices), (count,), device=self.device)
        ]

    def _gather_rows(self, indices: Tensor) -> Batch:
        flat_indices = indices.flatten()
        return {
            name: torch.unflatten(column.index_select(0, flat_indices), 0, indices.shape)
            for name, column in self.columns.items()
        }


def compute_episode_bounds(done: Array) -> tuple[Array, Array]:
    """Return, for each row, the indices of the first and the last row of its trajectory."""
    ends = np.flatnonzero(done)
    lengths = np.diff(ends, prepend=-1)
    return np.repeat(ends - lengths + 1, lengths), np.repeat(ends, lengths)


def episode_cumsum(data: Trajectories, values: Array) -> Array:
    """Return the inclusive cumulative sum of `values` within each trajectory."""
    # One running sum over the file would lose small campaigns in the rounding of large ones.
    return np.concatenate(
        [episode.cumsum(0, float) for episode in np.split(values, data.starts[1:])]
    )


def total(data: Trajectories, values: Array) -> Array:
    """Return, for each row, the sum of `values` over its whole trajectory."""
    sums = np.add.reduceat(values.astype(float), data.starts)
    return np.repeat(sums, np.diff(data.starts, append=len(data)), axis=0)


def get_log_action_size(data: Trajectories) -> int | None:
    """Return `ActionCodec.log_size` of the problem that `data` was collected in."""
    codec = data.metadata.get("action_codec")
    return codec["log_size"] if codec else None
