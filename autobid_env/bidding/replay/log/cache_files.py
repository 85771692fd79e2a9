"""The files of a log cache: their dtypes, their manifest, and their verified memory maps."""

import errno
import json
import mmap
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from autobid_env.bidding.replay.log.source import ROLES
from autobid_env.utils.checksums import append_checksum, compute_crc32, read_verified_bytes
from autobid_env.utils.records import make_record_dtype

COLUMN_DTYPES = {name: role.dtype for name, role in ROLES.items() if role.dtype} | {"sigma": "f8"}
"""Each of these columns is a file with one value per row, sorted by campaign and time."""
CAMPAIGN_DAY = make_record_dtype(
    campaign="i8", day="i8", start="i8", row_count="i8", budget="f8", cpa="f8", category="i8"
)
"""This record describes one campaign's rows of one day."""
CAMPAIGN_DAYS_NAME = "campaign_days"
MANIFEST_NAME = "manifest"
ALWAYS_VERIFIED_BYTES = 32 << 20
"""A larger file is read in full only if its size or timestamps differ from the manifest's."""


def load_or_build(
    directory: Path, write_files: Callable[[Path], Any], max_versions: int = 1
) -> tuple[Any, dict[str, mmap.mmap]]:
    """Return `map_verified_files(directory)`, after rebuilding it if it is missing or corrupt.

    `write_files` fills an empty directory and returns its metadata. The oldest sibling directories
    are deleted, so that at most `max_versions` remain.
    """
    with suppress(OSError, ValueError):
        return map_verified_files(directory)
    import filelock

    message = f"cannot cache the log in {directory.parent}: "
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(f"{message}{error}. Set AUTOBID_LOG_CACHE") from error
    try:
        with filelock.FileLock(directory.parent / "lock"):
            with suppress(OSError, ValueError):  # Another process may have just rebuilt it.
                return map_verified_files(directory)
            _build_directory(directory, write_files, max_versions)
            return map_verified_files(directory)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise OSError(f"{message}{error}. Set AUTOBID_LOG_CACHE") from error
        raise


def _build_directory(
    directory: Path, write_files: Callable[[Path], Any], max_versions: int
) -> None:
    partial_directory = directory.with_name("partial")
    siblings = sorted(directory.parent.glob("*/"), key=os.path.getmtime, reverse=True)
    for old_directory in [directory, partial_directory, *siblings[max_versions - 1 :]]:
        shutil.rmtree(old_directory, ignore_errors=True)
    partial_directory.mkdir(exist_ok=True)
    try:
        write_manifest(partial_directory, write_files(partial_directory))
        partial_directory.rename(directory)
    finally:
        shutil.rmtree(partial_directory, ignore_errors=True)


def write_manifest(directory: Path, metadata: Any) -> None:
    """Record `metadata`, and the status and checksum of every file in `directory`."""
    entries = {}
    for path in directory.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
            status = _get_status(file)
            entries[path.name] = {"status": status, "crc32": compute_crc32(file, status[0])}
    manifest = json.dumps({"metadata": metadata, "files": entries})
    (directory / MANIFEST_NAME).write_bytes(append_checksum(manifest.encode()))


def map_verified_files(directory: Path) -> tuple[dict[str, Any], dict[str, mmap.mmap]]:
    """Return the metadata and a memory map per file name.

    Raise FileNotFoundError if a file is missing, and ValueError if one is corrupt.
    """
    manifest = json.loads(read_verified_bytes(directory / MANIFEST_NAME))
    memory_maps = {}
    for name, entry in manifest["files"].items():
        with (directory / name).open("rb") as file:
            status = _get_status(file)
            size = status[0]
            is_trusted = size > ALWAYS_VERIFIED_BYTES and status == entry["status"]
            if size != entry["status"][0] or (
                not is_trusted and compute_crc32(file, size) != entry["crc32"]
            ):
                raise ValueError(f"{directory / name} is corrupt: size or checksum mismatch")
            memory_maps[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return manifest["metadata"], memory_maps


def _get_status(file: BinaryIO) -> list[int]:
    status = os.fstat(file.fileno())
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
