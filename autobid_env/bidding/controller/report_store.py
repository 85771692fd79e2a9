"""What each completed tick has contributed to the totals, so that no report counts twice."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from autobid_env.bidding.controller.config import parse_indices
from autobid_env.bidding.controller.serialization import read_array
from autobid_env.bidding.controller.state import MISSING_REPORT, REPORT, UNKNOWN
from autobid_env.utils.types import Array

RESTATEMENT_WINDOW = 48
"""The number of recent ticks whose cost and value are stored, and so can be restated."""
_WINDOW_DTYPES = {"cost": np.float64, "value": np.float32}
"""A restated prediction can be off by 1e-7, which saves a quarter of the window's memory."""
_REQUIRED_FIELDS = "impressions", "mean_value", "wins", "cost", "value"
_MIN_COMPRESSED_SIZE = 16
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


def check_required_fields(reports: Array, tick: int) -> None:
    """Raise ValueError unless `reports`, which all have the same fields, can be first reports."""
    for report in reports[:1]:
        if omitted := [name for name in _REQUIRED_FIELDS if report[name] == UNKNOWN]:
            raise ValueError(f"the first report of tick {tick} needs {', '.join(omitted)}")


def _compute_checksum(indices: Array, amounts: Array) -> int:
    """Return the XOR of a 32-bit hash of each index and amount, in which zeros take no part."""
    bits = amounts.astype(float).view(np.uint64)
    hashes = (bits ^ bits >> 32) * (2 * indices.view(np.uint64) + 1) * _HASH_MULTIPLIER >> 32
    return int(np.bitwise_xor.reduce(hashes[amounts > 0]))


class ReportStore:
    """Stores the costs and values of recent ticks, and the conversions of all ticks."""

    def __init__(self, size: int) -> None:
        self._size, self.tick = size, 0
        """`tick` is the number of completed ticks."""
        self._windows = {
            name: np.zeros((RESTATEMENT_WINDOW, size), dtype)
            for name, dtype in _WINDOW_DTYPES.items()
        }
        self._checksums: dict[str, list[int]] = {name: [] for name in _WINDOW_DTYPES}
        """One for each tick that has left the window, by which a retry is still recognized."""
        self._conversions: dict[int, Array] = {}
        """For each tick with conversions: one float per campaign, or their compressed bytes."""
        self.missing_reports: dict[int, Array] = {}
        """For each tick that lacks reports: `MISSING_REPORT` records, sorted by index."""

    def append(self, reports: Array, missing_indices: Array) -> None:
        """Complete a tick. `reports` has zeros and a multiplier at `missing_indices`."""
        for name, window in self._windows.items():
            row = window[self.tick % RESTATEMENT_WINDOW]
            if self.tick >= RESTATEMENT_WINDOW:
                self._checksums[name].append(_compute_checksum(np.arange(self._size), row))
            row[:] = reports[name]
        self._set_conversions(self.tick, reports["conversions"].copy())
        if missing_indices.size:
            missing = self.missing_reports[self.tick] = np.zeros(
                len(missing_indices), MISSING_REPORT
            )
            missing["index"] = missing_indices
            missing["multiplier"] = reports["multiplier"][missing_indices]
        self.tick += 1

    def replace(self, tick: int, indices: Array, reports: Array) -> tuple[Array, Array]:
        """Store `reports` of a completed tick, or raise ValueError and change nothing.

        Returns the increments to the totals, and the mask of the campaigns' first reports.
        """
        missing = self.missing_reports.get(tick, np.zeros(0, MISSING_REPORT))
        has_totals = any(reports[0][name] != UNKNOWN for name in _REQUIRED_FIELDS)
        is_first = np.isin(indices, missing["index"]) & has_totals
        if is_first.any():
            check_required_fields(reports, tick)
        increments = np.zeros(len(indices), REPORT)
        amounts = {
            name: reports[name].astype(dtype)
            for name, dtype in _WINDOW_DTYPES.items()
            if reports[0][name] != UNKNOWN
        }
        is_expired = tick < self.tick - RESTATEMENT_WINDOW
        for name in amounts if is_expired else ():
            self._check_expired_tick(name, tick, indices, amounts[name], is_first)
        for name, new_amounts in amounts.items():
            if is_expired:
                self._checksums[name][tick] ^= _compute_checksum(indices, new_amounts * is_first)
            else:
                row = self._windows[name][tick % RESTATEMENT_WINDOW]
                increments[name], row[indices] = new_amounts - row[indices], new_amounts
        if reports[0]["conversions"] != UNKNOWN:
            conversions = self._get_conversions(tick)
            increments["conversions"] = reports["conversions"] - conversions[indices]
            conversions[indices] = reports["conversions"]
            self._set_conversions(tick, conversions)
        if is_first.any():
            for name in (*_REQUIRED_FIELDS, "price", "multiplier"):
                increments[name][is_first] = reports[name][is_first]
            positions = np.searchsorted(missing["index"], indices[is_first])
            if reports[0]["multiplier"] == UNKNOWN:
                increments["multiplier"][is_first] = missing["multiplier"][positions]
            self.missing_reports[tick] = np.delete(missing, positions)
            if len(positions) == len(missing):
                del self.missing_reports[tick]
        return increments, is_first

    def get_arrays(self) -> dict[str, Array]:
        """Return the arrays to save, without copying them."""
        return {
            **{f"recent/{name}": window[: self.tick] for name, window in self._windows.items()},
            **{f"checksums/{name}": np.array(c, np.uint32) for name, c in self._checksums.items()},
            **{f"conversions/{tick}": array for tick, array in sorted(self._conversions.items())},
            **{f"missing/{tick}": array for tick, array in sorted(self.missing_reports.items())},
        }

    def restore(self, arrays: Mapping[str, Any], tick: int) -> None:
        """Load the result of `get_arrays` after `tick` completed ticks."""
        self.tick, row_count = tick, min(tick, RESTATEMENT_WINDOW)
        for name, window in self._windows.items():
            key = f"checksums/{name}"
            checksums = read_array(key, arrays[key], np.uint32, (tick - row_count,))
            self._checksums[name] = checksums.tolist()
            key, shape = f"recent/{name}", (row_count, self._size)
            if row_count == RESTATEMENT_WINDOW:  # a copy would double the peak memory
                self._windows[name] = read_array(key, arrays[key], window.dtype, shape)
            elif row_count:
                window[:row_count] = read_array(key, arrays[key], window.dtype, shape)
        for key in arrays:
            group, _, suffix = key.partition("/")
            if group == "conversions":
                is_compressed = self._size >= _MIN_COMPRESSED_SIZE
                dtype, length = (np.uint8, -1) if is_compressed else (float, self._size)
                self._conversions[int(suffix)] = read_array(key, arrays[key], dtype, (length,))
            elif group == "missing":
                missing = read_array(key, arrays[key], MISSING_REPORT, (-1,))
                parse_indices(missing["index"], self._size)
                self.missing_reports[int(suffix)] = missing

    def _check_expired_tick(
        self, name: str, tick: int, indices: Array, amounts: Array, is_first: Array
    ) -> None:
        """Raise ValueError unless the `amounts` that are not first reports repeat all others."""
        checksum = _compute_checksum(indices, amounts * ~is_first)
        missing_count = len(self.missing_reports.get(tick, ()))
        is_complete = np.count_nonzero(~is_first) == self._size - missing_count
        if not is_first.all() and not (is_complete and checksum == self._checksums[name][tick]):
            raise ValueError(
                f"cannot restate the {name} of tick {tick}, which is not among the last "
                f"{RESTATEMENT_WINDOW} ticks: pass only its conversions, and add any difference "
                "to a recent tick"
            )

    def _get_conversions(self, tick: int) -> Array:
        if (stored := self._conversions.get(tick)) is None:
            return np.zeros(self._size)
        if self._size >= _MIN_COMPRESSED_SIZE:
            content = zlib.decompress(stored.data)
            stored = np.frombuffer(content, np.uint8 if len(content) == self._size else float)
        return stored.astype(float)

    def _set_conversions(self, tick: int, conversions: Array) -> None:
        """Counts are small and often 0, so as bytes they compress to about 2 bits each."""
        if not conversions.any():
            self._conversions.pop(tick, None)
        elif self._size >= _MIN_COMPRESSED_SIZE:
            counts = np.minimum(conversions, 255).astype(np.uint8)
            content = (counts if (counts == conversions).all() else conversions).data
            compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # best for independent values
            compressed = compressor.compress(content) + compressor.flush()
            self._conversions[tick] = np.frombuffer(compressed, np.uint8)
        else:
            self._conversions[tick] = conversions
