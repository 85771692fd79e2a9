"""The log cache is reused while it is valid, and rebuilt otherwise."""

import errno
import os
import pickle
import re
from pathlib import Path

import pytest

from autobid_env.bidding.replay.log import cache_files
from tests.helpers.corruption import CORRUPTIONS, each_corruption
from tests.helpers.logs import write_csv

from .sample_log import load_replay, read_columns


@pytest.fixture
def log_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOBID_LOG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@each_corruption
@pytest.mark.parametrize(
    "name", ["price", "value", cache_files.CAMPAIGN_DAYS_NAME, cache_files.MANIFEST_NAME]
)
def test_corrupt_log_cache_is_rebuilt(corrupt, name, tmp_path, log_cache_directory, monkeypatch):
    path = write_csv(tmp_path / "log.csv", price=[1, 2, 3, 4], value=[0.5, 0.25, 1, 0.125])
    load_replay(path)
    corrupt(*log_cache_directory.glob(f"*/*/{name}"))
    for _ in range(2):
        log = load_replay(path).index.log
        assert log.columns["price"].tolist() == [1, 2, 3, 4]
        assert log.columns["value"].tolist() == [0.5, 0.25, 1, 0.125]
        assert log.campaign_days[["start", "row_count", "day"]].tolist() == [(0, 4, 0)]
        monkeypatch.setattr(
            "autobid_env.bidding.replay.log.parse.parse_log", None
        )  # the second load is a hit


def test_large_column_is_read_only_after_a_write(tmp_path, log_cache_directory, monkeypatch):
    monkeypatch.setattr(cache_files, "ALWAYS_VERIFIED_BYTES", 0)
    path = write_csv(tmp_path / "log.csv", price=[1, 2], value=[1, 1])
    load_replay(path)
    with monkeypatch.context() as patch:
        patch.setattr(cache_files, "compute_crc32", None)
        load_replay(path)
    (column_path,) = log_cache_directory.glob("*/*/price")
    CORRUPTIONS["bit flip"](column_path)
    os.utime(column_path, (1, 1))  # independent of the clock's resolution
    assert load_replay(path).index.log.columns["price"].tolist() == [1, 2]


def test_full_disk_error_names_the_log_cache(tmp_path, log_cache_directory, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = write_csv(tmp_path / "log.csv", price=[1], value=[1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(OSError, match=f"{re.escape(str(log_cache_directory))}.*No space"):
            load_replay(path)
    assert not list(log_cache_directory.glob("*/*/"))
    assert load_replay(path).index.log.columns["price"].tolist() == [1]


def test_pickled_replay_detects_an_edit_with_the_same_size_and_mtime(tmp_path):
    path = tmp_path / "log.csv"
    content = "note,price,value\n" + f"{'x' * 1000},1,1\n" * 5000
    path.write_text(content)
    pickled, status = pickle.dumps(load_replay(path)), path.stat()
    path.write_text(content)
    assert pickle.loads(pickled).index.log.columns["price"].sum() == 5000

    path.write_text(content.removesuffix("1,1\n") + "2,1\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    for _ in range(2):  # before and after the edited log is cached
        with pytest.raises(ValueError, match="changed while"):
            pickle.loads(pickled)
        assert load_replay(path).index.log.columns["price"].sum() == 5001


def test_log_is_parsed_once_and_again_after_any_change(tmp_path, monkeypatch):
    log = write_csv(tmp_path / "log.csv", price=[1], value=[1])
    before, times = load_replay(log), log.stat()
    with monkeypatch.context() as patch:
        patch.delattr("autobid_env.bidding.replay.log.parse.parse_log")
        assert read_columns(log)["price"] == [1]
    directory_count = len(list(Path(os.environ["AUTOBID_LOG_CACHE"]).glob("*/*/")))

    write_csv(log, price=[2], value=[1])
    os.utime(log, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert read_columns(log)["price"] == [2]
    assert len(list(Path(os.environ["AUTOBID_LOG_CACHE"]).glob("*/*/"))) == directory_count
    assert read_columns(log, prices_per_thousand=True)["price"] == [0.002]
    assert before.index.log.columns["price"].tolist() == [1]
    with pytest.raises(ValueError, match="changed while"):
        pickle.loads(pickle.dumps(before))
