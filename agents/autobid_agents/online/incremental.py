"""Methods whose action is a change to the last multiplier, which starts at the CPA limit."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from autobid_agents.bidding import Bidder
from autobid_agents.online.method import OnlineMethod
from autobid_env.base.types import Columns
from autobid_env.data import Trajectories
from autobid_env.utils.types import Array


class IncrementalMethod(OnlineMethod):
    def columns(self, data: Trajectories) -> dict[str, Array]:
        """Add "change", the difference of log λ from the previous step."""
        columns = super().columns(data)
        previous_actions = np.roll(columns["action"], 1, 0) * (data["step"] > 0)[:, None]
        return columns | {"change": columns["action"] - previous_actions}


class IncrementalPolicy(Bidder):
    """Accumulates the changes of log λ, and clips the sum to the range of the data."""

    def start(self, size: int) -> None:
        super().start(size)
        self._log_ratios = np.zeros((size, self.spec.action_size), np.float32)

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        super().reset(rows, campaigns, seeds)
        self._log_ratios[rows] = 0

    @abstractmethod
    def compute_changes(self, states: Tensor, rows: Array) -> Tensor:
        """Return the change of log λ, shape (batch, action_size)."""

    def decide(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        normalizer = self.spec.normalizers["action"]
        changes = self.compute_changes(self.tensor(observations, "observation"), rows).cpu().numpy()
        self._log_ratios[rows] = np.clip(
            self._log_ratios[rows] + changes, normalizer.low, normalizer.high
        )
        return self.multipliers(torch.as_tensor(normalizer.normalize(self._log_ratios[rows])), rows)
