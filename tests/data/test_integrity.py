"""Corrupt trajectory files are rejected."""

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from autobid_env.data.trajectories import iter_trajectories, read_trajectories, write_trajectories
from tests.data.format_1 import FORMAT_1_PATH
from tests.helpers.corruption import flip_bit


@pytest.fixture
def trajectory_path(tmp_path):
    path, table = tmp_path / "new.parquet", pq.read_table(FORMAT_1_PATH)
    write_trajectories(path, [table, table], read_trajectories(FORMAT_1_PATH).metadata)
    return path


def generate_corruptions(content, count):
    """Half of the offsets are in the footer, which Parquet's page checksums do not cover."""
    rng = np.random.default_rng(0)
    footer_offset = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for index in range(count):
        offset = int(rng.integers(footer_offset if index % 2 else 0, len(content)))
        length = min(int(rng.integers(1, 64)), len(content) - offset)
        if index % 5 < 3:
            yield flip_bit(content, offset, int(rng.integers(8)))
        else:
            replacement = rng.bytes(length) if index % 5 == 3 else bytes(length)
            yield content[:offset] + replacement + content[offset + length :]


@pytest.mark.parametrize("has_checksum", [True, False])
def test_corrupt_trajectory_file_never_loads_wrongly(has_checksum, trajectory_path, tmp_path):
    original_path = trajectory_path if has_checksum else FORMAT_1_PATH
    expected, path = read_trajectories(original_path), tmp_path / "corrupt.parquet"
    messages = []
    for content in generate_corruptions(original_path.read_bytes(), 500):
        path.write_bytes(content)
        try:
            actual = read_trajectories(path)
        except ValueError as error:
            messages.append(str(error))
        else:
            assert actual.metadata == expected.metadata
            np.testing.assert_equal(actual.columns, expected.columns)
    assert messages
    assert [message for message in messages if str(path) not in message] == []


def test_corrupt_column_type_is_detected_without_a_checksum(tmp_path):
    content, path = FORMAT_1_PATH.read_bytes(), tmp_path / "corrupt.parquet"
    type_offset = content.index(b"\x18\x03cpa") - 3
    path.write_bytes(flip_bit(content, type_offset, 3))  # DOUBLE becomes INT32
    with pytest.raises(ValueError, match="copies of its schema differ"):
        read_trajectories(path)


def test_iteration_verifies_the_checksum_before_the_first_part(trajectory_path):
    content = trajectory_path.read_bytes()
    trajectory_path.write_bytes(flip_bit(content, content.rindex(b"parquet-cpp")))
    with pytest.raises(ValueError, match="checksum mismatch"):
        next(iter_trajectories(trajectory_path))


@pytest.mark.parametrize("read_table", [pq.read_table, lambda path: pq.ParquetFile(path).read()])
def test_file_filtered_with_pyarrow_still_opens(read_table, trajectory_path, tmp_path):
    table = read_table(trajectory_path)
    table = table.filter(pc.field("seat") == table["seat"][0])
    pq.write_table(table, tmp_path / "filtered.parquet")
    actual = read_trajectories(tmp_path / "filtered.parquet")
    assert actual["reward"].tolist() == table["reward"].to_pylist()
