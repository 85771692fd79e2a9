"""Import AuctionNet's raw logs and its trajectory CSVs."""

import itertools
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from autobid_env.base.input_files import check_no_overwrite
from autobid_env.bidding.actions import DEFAULT_ACTION_BASE, make_action_codec
from autobid_env.bidding.observations import AUCTIONNET
from autobid_env.data.auctionnet import raw_logs, trajectory_tables
from autobid_env.data.trajectories import make_table, write_trajectories
from autobid_env.io.column_parsers import TableChunk
from autobid_env.io.columns import Dialect, find_column, require_column
from autobid_env.io.files import expand_paths
from autobid_env.io.table_reader import read_chunks
from autobid_env.utils.types import Array


def import_auctionnet(
    files: str | Path | Iterable[str | Path], out: str | Path, progress: bool = False
) -> int:
    """Convert plain, gzipped or zipped tables to one trajectory file, and return their count.

    A period's number becomes its episode number, unless an earlier table has used that number.
    """
    paths = expand_paths([files] if isinstance(files, str | Path) else files)
    if not paths:
        raise ValueError("give at least one file to import")
    check_no_overwrite([out], paths)
    metadata: dict[str, Any] = {
        "env": None,
        "config": {},
        "observation": "auctionnet",
        "features": [feature.name for feature in AUCTIONNET],
        "action_codec": make_action_codec(DEFAULT_ACTION_BASE)._asdict(),
        "reward": "conversions",
        "policies": ["auctionnet"],
        "seeds": None,
        "sources": [path.name for path in paths],
    }
    disable = None if progress else True  # None shows the bar only on a terminal
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=disable) as progress_bar:
        return write_trajectories(out, _iter_tables(paths, progress_bar), metadata)


def _iter_tables(paths: list[Path], progress_bar: Any) -> Iterator[Any]:
    used_episodes: set[int] = set()
    for path in paths:
        previous_count = len(used_episodes)
        # A zip archive has one source for each of its members.
        for _, chunks in itertools.groupby(_iter_chunks(path, progress_bar), attrgetter("source")):
            yield from _number_episodes(_convert_chunks(chunks), used_episodes)
        if len(used_episodes) == previous_count:
            raise ValueError(f"{path} has no rows")


def _number_episodes(parts: Iterator[dict[str, Array]], used_episodes: set[int]) -> Iterator[Any]:
    """Yield one source's tables, with a new episode number for each of its periods."""
    episode_by_period: dict[int, int] = {}
    for columns in parts:
        periods, period_indices = np.unique(columns.pop("period"), return_inverse=True)
        for period in periods.tolist():
            if period not in episode_by_period:
                episode = max(used_episodes) + 1 if period in used_episodes else period
                episode_by_period[period] = episode
                used_episodes.add(episode)
        episodes = np.array([episode_by_period[period] for period in periods.tolist()])
        policies = ["auctionnet"] * len(period_indices)
        yield make_table({"episode": episodes[period_indices], "policy": policies, **columns})


def _iter_chunks(path: Path, progress_bar: Any) -> Iterator[TableChunk]:
    for chunk in filter(len, read_chunks(path, _select_columns, Dialect())):
        progress_bar.update(len(chunk))
        yield chunk


def _select_columns(header: list[str]) -> dict[str, int]:
    converter = raw_logs if find_column(header, "state") is None else trajectory_tables
    hint = ". This imports AuctionNet's tables. For a log of your own, collect in AutoBid-Replay-v0"
    return {key: require_column(header, name, hint) for key, name in converter.COLUMNS.items()}


def _convert_chunks(chunks: Iterator[TableChunk]) -> Iterator[dict[str, Array]]:
    first_chunk = next(chunks)
    converter = trajectory_tables if "state" in first_chunk else raw_logs
    return converter.convert_chunks(itertools.chain([first_chunk], chunks))
