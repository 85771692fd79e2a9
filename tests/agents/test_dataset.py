"""The sampling of transitions and windows."""

import numpy as np
import torch

from autobid_agents.dataset import Dataset
from tests.helpers.methods import CPU


def test_samples_stay_in_trajectory_and_skip_dead_steps():
    done, live = np.array([0, 0, 0, 1, 0, 1], bool), np.array([1, 1, 1, 0, 1, 1], bool)
    dataset = Dataset({"observation": np.arange(6), "live": live}, done, CPU)
    torch.manual_seed(0)
    steps, windows = dataset.transitions(200), dataset.windows(200, 3)
    assert set(zip(steps["observation"].tolist(), steps["done"].tolist(), strict=True)) == {
        (0, False), (1, False), (2, True), (4, False), (5, True),
    }  # fmt: skip
    assert (steps["next_observation"] == steps["observation"] + 1)[~steps["done"]].all()
    live_observations = torch.where(windows["live"], windows["observation"], -1)
    assert set(map(tuple, live_observations.tolist())) == {(0, 1, 2), (4, 5, -1)}
