"""Corruption checks for the parts of a Parquet file that its page checksums do not cover."""

import base64
import os
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from autobid_env.utils.checksums import compute_crc32

_CHECKSUM_KEY = b"autobid_env.checksum"
_CHECKSUM_FORMAT = b"crc32:%08x"
_PLACEHOLDER = b"crc32:--------"
_ARROW_SCHEMA_KEY = b"ARROW:schema"
_TRAILER_BYTES = 8
"""The footer's length and the magic number."""


class CorruptFileError(ValueError):
    """A file's content contradicts its checksum or its own metadata."""


def reserve_checksum(writer: Any) -> None:
    """Add a footer entry to a ParquetWriter, for `write_checksum` to fill in after it closes."""
    writer.add_key_value_metadata({_CHECKSUM_KEY: _PLACEHOLDER})


def write_checksum(path: Path) -> None:
    """Replace the placeholder with the checksum of all other bytes of the file."""
    with path.open("rb+") as file:
        offset, checksum = _compute_checksum(file, _PLACEHOLDER)
        file.seek(offset)
        file.write(checksum)


def verify_file(path: Path, parquet_file: Any) -> None:
    """Raise CorruptFileError if the checksum or the footer's redundant fields do not match."""
    footer = parquet_file.metadata
    entries = footer.metadata or {}
    schema_entries: dict[bytes, bytes] = {}
    if _ARROW_SCHEMA_KEY in entries:
        # This second copy of the columns and metadata also protects files with no checksum.
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entries[_ARROW_SCHEMA_KEY])))
        schema_entries = schema.metadata or {}
        if not _has_same_columns(schema, parquet_file.schema_arrow) or any(
            entries.get(key) != value for key, value in schema_entries.items()
        ):
            raise CorruptFileError("the two copies of its schema differ")
    # An entry that is also in the schema was copied from another file when a table was rewritten.
    if _CHECKSUM_KEY in entries and _CHECKSUM_KEY not in schema_entries:
        with path.open("rb") as file:
            if _compute_checksum(file, entries[_CHECKSUM_KEY])[1] != entries[_CHECKSUM_KEY]:
                raise CorruptFileError("checksum mismatch")


def _has_same_columns(stored_schema: Any, decoded_schema: Any) -> bool:
    """Temporal and dictionary types are exempt, because Parquet does not preserve all of them."""
    return stored_schema.names == decoded_schema.names and all(
        stored == decoded or pa.types.is_temporal(stored) or pa.types.is_dictionary(stored)
        for stored, decoded in zip(stored_schema.types, decoded_schema.types, strict=True)
    )


def _compute_checksum(file: BinaryIO, stored_checksum: bytes) -> tuple[int, bytes]:
    """Return the offset of `stored_checksum` in the footer, and the checksum of all other bytes."""
    trailer_offset = file.seek(-_TRAILER_BYTES, os.SEEK_END)
    footer_offset = file.seek(trailer_offset - int.from_bytes(file.read(4), "little"))
    offset = footer_offset + file.read().rindex(stored_checksum)
    file.seek(0)
    crc = compute_crc32(file, offset)
    suffix_offset = file.seek(offset + len(stored_checksum))
    crc = compute_crc32(file, trailer_offset + _TRAILER_BYTES - suffix_offset, crc)
    return offset, _CHECKSUM_FORMAT % crc
