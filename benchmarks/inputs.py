"""The environment settings and synthetic input files that benchmarks share."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from autobid_env.base.registry import ENVIRONMENTS

MARKET, DENSE, MULTI_CONSTRAINT = "AutoBid-v0", "AutoBid-Dense-v0", "AutoBid-MultiConstraint-v0"
TWO_STAGE, FROZEN, REPLAY = "AutoBid-TwoStage-v0", "AutoBid-TwoStage-Frozen-v0", "AutoBid-Replay-v0"
CHANNELS, PLATFORMS, FEED = "AutoBid-Channels-v0", "AutoBid-Platforms-v0", "AutoBid-Feed-v0"
RANDOMIZED = "AutoBid-Randomized-v0"
EXTERNAL_DATA_DIRECTORY = Path(__file__).parents[2] / "shared"
RAW_LOG = EXTERNAL_DATA_DIRECTORY / "auctionnet" / "raw_log.csv.gz"
LOG_ROWS_PER_BATCH = 1_000_000


def shorten_id(env_id: str) -> str:
    return env_id if env_id == MARKET else env_id.removeprefix("AutoBid-").removesuffix("-v0")


@contextlib.contextmanager
def enter_temporary_directory() -> Iterator[None]:
    """Make a temporary directory the working directory and the log cache."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        os.environ["AUTOBID_LOG_CACHE"] = directory
        yield


def make_settings_by_id(**settings: object) -> dict[str, dict]:
    """Return each environment's required settings, and those of `settings` that it has."""
    return {
        env_id: {name: value for name, value in settings.items() if name in problem.model_fields}
        | (make_replay_settings(10_000, 1_000_000) if env_id == REPLAY else {})
        for env_id, (_, problem, _) in ENVIRONMENTS.items()
    }


def make_replay_settings(episode_size: int, row_count: int) -> dict:
    """Return the settings of a replay whose budget binds. Its log is in the working directory."""
    if not (path := Path(f"log-{row_count}.csv")).exists():
        write_log(path, row_count)
    return {
        "log": str(path),
        "columns": {"time": None, "campaign": None},  # Rows are replayed in file order.
        "episode_size": episode_size,
        "budget": 20 * episode_size,
        "cpa": 3e4,
    }


def write_log(path: str | Path, row_count: int) -> None:
    """Write 30 days of 10 campaigns in random order. `row_count` is a multiple of 1,000,000."""
    rng, size = np.random.default_rng(0), LOG_ROWS_PER_BATCH
    batches = (
        pa.table(
            {
                "time": rng.integers(30 * 86_400, size=size),
                "campaign": rng.integers(10, size=size),
                "price": rng.integers(1, 300, size),
                "value": rng.lognormal(-5.5, 0.5, size).round(7),
                "conversion": (rng.random(size) < 0.004).astype(int),
            }
        )
        for _ in range(row_count // size)
    )
    first_batch = next(batches)
    with pa.csv.CSVWriter(str(path), first_batch.schema) as writer:
        writer.write(first_batch)
        for batch in batches:
            writer.write(batch)


def write_spend_report(path: str, channel_count: int, day_count: int = 90) -> None:
    rng = np.random.default_rng(0)
    days, channels = np.indices((day_count, channel_count)).reshape(2, -1)
    spend = rng.lognormal(7, 0.4, days.size).round(2)
    report = {
        "date": np.datetime64("2026-01-01") + days,
        "channel": [f"channel {channel}" for channel in channels],
        "spend": spend,
        "conversions": rng.poisson(spend**0.7 * rng.uniform(0.2, 0.6, channel_count)[channels]),
    }
    pa.csv.write_csv(pa.table(report), path)
