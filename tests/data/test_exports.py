"""Trajectory files are exported to other libraries."""

import numpy as np
import pytest

from autobid_env import data
from tests.data.format_1 import FORMAT_1_PATH


def test_minari_loads_an_episode_for_each_trajectory(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr(
        data.exports, "iter_trajectories", lambda path: data.iter_trajectories(path, 20)
    )
    data.to_minari(FORMAT_1_PATH, "test/tiny-v0")
    file, episodes = (
        data.read_trajectories(FORMAT_1_PATH),
        list(minari.load_dataset("test/tiny-v0")),
    )
    assert [len(episode) for episode in episodes] == [6] * 8
    assert np.array_equal(
        np.concatenate([e.observations[:-1] for e in episodes]), file["observation"]
    )
    assert np.array_equal(np.concatenate([e.actions for e in episodes]), file.actions())
    with pytest.raises(ValueError, match="already exists"):
        data.to_minari(FORMAT_1_PATH, "test/tiny-v0")
    assert len(minari.load_dataset("test/tiny-v0")) == 8
