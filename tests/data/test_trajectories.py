"""Trajectory files are read completely, or rejected."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from autobid_env import data
from autobid_env.base.registry import ENVIRONMENTS
from tests.data.format_1 import FORMAT_1_PATH, FORMAT_COLUMNS


def test_format_1_file_loads_all_columns():
    file, expected_columns = (
        data.read_trajectories(FORMAT_1_PATH),
        pq.read_table(FORMAT_1_PATH).to_pydict(),
    )
    assert (file.metadata["format"], file.metadata["env"], len(file)) == (1, "AutoBid-v0", 48)
    assert list(expected_columns) == FORMAT_COLUMNS
    assert {name: file[name].tolist() for name in expected_columns} == expected_columns
    assert file["cost"].sum() == pytest.approx(574.371906)


@pytest.mark.parametrize("rows", [1, 7, 1000])
def test_iteration_yields_all_rows_in_complete_trajectories(rows):
    file, parts = (
        data.read_trajectories(FORMAT_1_PATH),
        list(data.iter_trajectories(FORMAT_1_PATH, rows)),
    )
    assert all(part["done"][-1] and len(part) < rows + 6 for part in parts)
    assert np.array_equal(
        np.concatenate([part.next_observations for part in parts]), file.next_observations
    )
    assert file.starts.tolist() == list(range(0, 48, 6))
    assert np.array_equal(file.next_observations[:6], file["observation"][[1, 2, 3, 4, 5, 5]])


def test_truncated_foreign_or_newer_file_is_rejected(output_path):
    original, table = FORMAT_1_PATH.read_bytes(), pq.read_table(FORMAT_1_PATH)
    for content in (original[:-20], original[:1500] + bytes(40) + original[1540:]):
        output_path.write_bytes(content)
        with pytest.raises(ValueError, match="cut off, damaged"):
            data.read_trajectories(output_path)
    for metadata, cause in [
        ({}, "not a trajectory file"),
        ({"autobid_env": '{"format": 99}'}, "Upgrade"),
    ]:
        pq.write_table(table.replace_schema_metadata(metadata), output_path)
        with pytest.raises(ValueError, match=cause):
            data.read_trajectories(output_path)


def test_actions_are_decoded_without_the_registered_environment(output_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENTS, "Private-v0", ENVIRONMENTS["AutoBid-v0"])
    settings = {"seats": 2, "ticks": 2, "impressions": 100, "action_base": 9}
    data.collect("constant:ratio=3", output_path, "Private-v0", 1, **settings)
    monkeypatch.delitem(ENVIRONMENTS, "Private-v0")
    file = data.read_trajectories(output_path)
    assert file.actions()[file.starts] == pytest.approx(0.5)
    assert file.actions(base=27)[file.starts] == pytest.approx(1 / 3)
