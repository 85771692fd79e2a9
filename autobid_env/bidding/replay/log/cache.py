"""A parsed log, mapped from its cache, which is rebuilt when stale or corrupt."""

import hashlib
import json
import mmap
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autobid_env.bidding.replay.log.cache_files import (
    CAMPAIGN_DAY,
    CAMPAIGN_DAYS_NAME,
    COLUMN_DTYPES,
    load_or_build,
)
from autobid_env.bidding.replay.log.source import ROLES, LogSource
from autobid_env.io.files import expand_paths
from autobid_env.utils.compile_cache import get_cache_directory
from autobid_env.utils.types import Array

MAX_RESIDENT_BYTES = 1 << 30
"""The pages of a larger cache are released after every `ROWS_PER_RELEASE` rows."""
ROWS_PER_RELEASE = 10_000_000
MAX_DERIVED_VERSIONS = 20


class LogCache:
    """A log's columns as read-only memory maps, sorted by campaign and time."""

    def __init__(
        self, source: LogSource, paths: list[Path] | None = None, content_hash: str = ""
    ) -> None:
        """Load the cache. Unpickling passes `paths` and the `content_hash` that they must have."""
        self._source, self._paths = source, paths or expand_paths(source.log)
        self.content_hash, self.version = content_hash, _hash_file_status(self._paths)
        options = {name: getattr(source, name) for name in LogSource.model_fields if name != "log"}
        root = Path(os.environ.get("AUTOBID_LOG_CACHE") or get_cache_directory().parent / "logs")
        source_hash = _hash_json([os.path.abspath(pattern) for pattern in source.log], options)
        directory = root / source_hash / _hash_json(self.version, get_cache_directory().name)
        self._directory = directory
        metadata, memory_maps = load_or_build(directory, self._write_cache)
        self._check_content(metadata["content_hash"])
        self._paths = [path.resolve() for path in self._paths]

        self.campaigns: list[str] = metadata["campaigns"]
        self.roles = frozenset(metadata["roles"])
        self.labels: dict[str, str] = metadata["labels"]
        """The name of each role's column in the first file."""
        self.unused_labels: list[str] = metadata["unused_labels"]
        self.has_all_bids: bool = metadata["is_auctionnet"]
        """Whether this is one of AuctionNet's raw logs, which have every seat's bid."""
        campaign_days = memory_maps.pop(CAMPAIGN_DAYS_NAME)
        self.campaign_days: Array = np.frombuffer(campaign_days, CAMPAIGN_DAY).copy()
        self.columns = {
            name: np.frombuffer(memory_maps.get(name, b""), dtype)
            for name, dtype in COLUMN_DTYPES.items()
        }
        """The array of a role that the log lacks is empty."""
        self._memory_maps = memory_maps
        self._rows_since_release = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return LogCache, (self._source, self._paths, self.content_hash)

    def __deepcopy__(self, _: Any) -> LogCache:
        return self

    def load_derived_columns(
        self, name: str, dtypes: Mapping[str, str], write_files: Callable[[Path], None]
    ) -> dict[str, Array]:
        """Map the columns that `write_files` computes from this log, caching them under `name`."""
        directory = self._directory / "derived" / name
        _, memory_maps = load_or_build(directory, write_files, MAX_DERIVED_VERSIONS)
        self._memory_maps |= {f"{name}/{column}": pages for column, pages in memory_maps.items()}
        return {
            column: np.frombuffer(memory_maps[column], dtype) for column, dtype in dtypes.items()
        }

    def release_pages(self, row_count: int) -> None:
        """Count `row_count` rows as read, and periodically release a large cache's pages."""
        self._rows_since_release += row_count
        is_large = sum(map(len, self._memory_maps.values())) > MAX_RESIDENT_BYTES
        is_due = self._rows_since_release > ROWS_PER_RELEASE
        if is_large and is_due and hasattr(mmap, "MADV_DONTNEED"):
            self._rows_since_release = 0
            for memory_map in self._memory_maps.values():
                memory_map.madvise(mmap.MADV_DONTNEED)

    def summarize(self) -> str:
        """Describe how the log was interpreted, so that a user can spot a misread column."""
        text = f"The log has {len(self.columns['price']):,} rows"
        text += f" of {len(self.campaigns):,} campaigns" if len(self.campaigns) > 1 else ""
        if self.has_all_bids:
            return f"{text}."
        if "time" in self.roles:
            days = self.campaign_days["day"].astype("datetime64[D]")
            text += f" from {days.min()} to {days.max()}"
        for role, label in self.labels.items():
            if role in ROLES and label.lower() != role and role not in (self._source.columns or ()):
                text += f"; {label!r} is the {role}"
        if self.unused_labels:
            text += f"; not used: {', '.join(self.unused_labels)[:200]}"
        spellings: dict[str, str] = {}
        for name in self.campaigns:
            if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
                return f"{text}; {other!r} and {name!r} are separate campaigns."
        return f"{text}."

    def _check_content(self, content_hash: str) -> None:
        if self.content_hash and self.content_hash != content_hash:
            raise ValueError(f"{', '.join(self._source.log)} changed while it was being replayed")
        self.content_hash = content_hash

    def _write_cache(self, directory: Path) -> dict[str, Any]:
        # The parser's libraries are slow to load, and a cache hit needs none of them.
        from autobid_env.bidding.replay.log.parse import parse_log

        self._check_content(_hash_file_content(self._paths))
        metadata = parse_log(self._source, self._paths, directory)
        if _hash_file_status(self._paths) != self.version:
            raise ValueError(f"{', '.join(self._source.log)} changed while it was read")
        return {**metadata, "content_hash": self.content_hash}


def _hash_file_status(paths: list[Path]) -> str:
    """Return a hash that any edit changes, in time independent of the file sizes.

    An edit within the clock's resolution changes no timestamp, so the first 4 MB are hashed too.
    """
    entries = []
    for path in paths:
        with path.open("rb") as file:
            status, prefix_hash = path.stat(), hashlib.sha256(file.read(4 << 20)).hexdigest()
        entries.append(
            (prefix_hash, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        )
    return _hash_json(entries)


def _hash_file_content(paths: list[Path]) -> str:
    """Return a hash of every byte, which copies of the files on other machines share."""
    hashes = []
    for path in paths:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return _hash_json(hashes)


def _hash_json(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]
