"""Rows are sorted by campaign and time, and equal keys keep their file order."""

import numpy as np

from autobid_env.bidding.replay.log import sorting
from autobid_env.io import database, text_formats
from tests.helpers.logs import write_csv

from .sample_log import read_columns


def test_log_of_many_blocks_is_sorted_stably(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "ROWS_PER_BATCH", 512)
    monkeypatch.setattr(text_formats, "BLOCK_SIZE", 5000)
    rng, rows = np.random.default_rng(0), np.arange(6000)
    time = rng.integers(200_000, size=6000) * (rng.random(6000) < 0.7)  # Many rows tie at 0.
    campaign = np.r_[0, 1, 2, rng.integers(3, size=5997)]
    log = write_csv(tmp_path / "log.csv", price=rows, value=rows * 0, time=time, campaign=campaign)
    assert read_columns(log)["price"] == np.lexsort((rows, time, campaign)).tolist()


def test_sort_above_the_memory_limit_spills_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MEMORY_LIMIT", "40MB")
    monkeypatch.setattr(database, "MAX_THREADS", 1)
    directory = tmp_path / "it's [a] directory"
    directory.mkdir()
    times = np.random.default_rng(0).integers(1000, size=1_500_000)
    parts = np.split(np.arange(len(times)), 30)
    batches = sorting.sort_rows(({"time": times[part], "price": part} for part in parts), directory)
    first_batch = next(batches)
    assert list((directory / "spill").iterdir())
    order = np.concatenate([batch["price"] for batch in [first_batch, *batches]])
    np.testing.assert_array_equal(order, np.argsort(times, kind="stable"))
    assert not list(directory.iterdir())
