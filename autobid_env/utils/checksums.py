"""CRC-32 checksums, which detect accidental corruption of stored files."""

import zlib
from pathlib import Path
from typing import BinaryIO

_CHUNK_BYTES = 1 << 20
_CHECKSUM_BYTES = 4


def compute_crc32(file: BinaryIO, byte_count: int, crc: int = 0) -> int:
    """Continue `crc` over the next `byte_count` bytes of `file`, in constant memory."""
    while byte_count > 0 and (chunk := file.read(min(byte_count, _CHUNK_BYTES))):
        crc, byte_count = zlib.crc32(chunk, crc), byte_count - len(chunk)
    return crc


def append_checksum(payload: bytes) -> bytes:
    """Return the file content from which `read_verified_bytes` recovers `payload`."""
    # The initial value 1 makes a zero-filled file invalid at every length.
    return payload + zlib.crc32(payload, 1).to_bytes(_CHECKSUM_BYTES)


def read_verified_bytes(path: Path) -> bytes:
    """Return the payload of `path`. Raise ValueError if its trailing checksum does not match."""
    content = path.read_bytes()
    payload = content[:-_CHECKSUM_BYTES]
    if append_checksum(payload) != content:
        raise ValueError(f"{path} is corrupt: checksum mismatch")
    return payload
