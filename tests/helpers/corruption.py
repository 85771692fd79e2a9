"""Functions that corrupt a file."""

import os
from pathlib import Path

import pytest


def flip_bit(content, index, bit=0):
    return content[:index] + bytes([content[index] ^ 1 << bit]) + content[index + 1 :]


CORRUPTIONS = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "extended": lambda path: path.write_bytes(path.read_bytes() + bytes(8)),
    "bit flip": lambda path: path.write_bytes(
        flip_bit(path.read_bytes(), path.stat().st_size // 2)
    ),
    "missing": Path.unlink,
}
each_corruption = pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
