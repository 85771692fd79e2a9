"""A chunk of a user's table, with parsers of its columns into numbers, booleans and names."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autobid_env.io.columns import Header
from autobid_env.utils.types import Array

MAX_MAGNITUDE = 1e19
_NULL_WORDS = ["null", "na", "n/a", "none", "\\n"]
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0"
"""Unicode's white space, and the NUL that pads the text of fixed-width exports."""
_BOOLEAN_WORDS = ["false", "true", "f", "t", "no", "yes"]


@dataclass(frozen=True)
class TableChunk:
    """Consecutive rows of a table.

    Each parser takes a column's key, and raises a ValueError that names its first invalid cell.
    """

    source: str
    """The name of the file, for error messages."""
    columns: Mapping[str, Any]
    """An Arrow array per key."""
    labels: Mapping[str, str]
    """The file's name for each key's column."""
    unused_labels: Sequence[str]
    """The names of the file's other columns."""
    row_numbers: Array
    """Each row's number in the file, counted from 1."""
    decimal: str
    truncated_label: str | None = None
    """The name of the last column, if the file appears to end just before that cell."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def take_rows(self, indices: Sequence[int]) -> TableChunk:
        index_array = np.array(indices, np.int64)
        columns = {key: values.take(index_array) for key, values in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[index_array])

    def make_cell_error(self, key: str, index: int, reason: str) -> ValueError:
        cell = self.columns[key][index].as_py()
        content = "an empty cell" if cell is None else repr(cell)[:60]
        location = f"row {self.row_numbers[index]}, column {self.labels[key]!r}"
        return ValueError(f"{self.source}, {location}: {content} {reason}")

    def raise_if_any(self, key: str, is_invalid: Array, reason: str) -> None:
        if is_invalid.any():
            raise self.make_cell_error(key, int(is_invalid.argmax()), reason)

    def raise_if_rounded(self, key: str, texts: Sequence[str], indices: Array) -> None:
        """Reject an id or time that a spreadsheet has rounded. Row i has `texts[indices[i]]`."""
        is_rounded = [bool(re.fullmatch(r"\d[.,]\d{1,5}E\+\d\d", text)) for text in texts]
        reason = "was rounded by a spreadsheet. Export the column again, with all its digits"
        self.raise_if_any(key, np.array(is_rounded)[indices], reason)

    def get_values(self, key: str, allow_empty: bool = False) -> Any:
        """Return the column as an Arrow array, in which text is trimmed and empty text is null."""
        values = self.columns[key]
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if values.type in (pa.string(), pa.large_string(), pa.string_view()):
            values = pc.utf8_trim(values.cast(pa.string()), _PADDING)
            if (is_empty := pc.equal(values, "")).true_count:
                values = pc.if_else(is_empty, None, values)
        if values.null_count and not allow_empty:
            self.raise_if_any(key, values.is_null().to_numpy(zero_copy_only=False), "needs a value")
        return values

    def convert_values(
        self, key: str, values: Any, convert: Callable[[Any], Any], reason: str
    ) -> Any:
        """Return `convert(cells)`. If it fails, bisect `values` to name the first invalid one."""
        try:
            return convert(values)
        except pa.ArrowException:
            low, high = 0, len(values)
        while high - low > 1:
            middle = (low + high) // 2
            try:
                convert(values[low:middle])
                low = middle
            except pa.ArrowException:
                high = middle
        raise self.make_cell_error(key, low, reason + self._make_format_hint(key, low))

    def parse_signed_numbers(self, key: str, allow_empty: bool = True) -> Array:
        """Return finite numbers of any sign, with NaN for an empty cell or a word such as NULL."""
        return self._parse_floats(key, allow_empty, -MAX_MAGNITUDE)

    def parse_numbers(self, key: str, default: float | None = None) -> Array:
        """Return finite numbers of 0 or more. An empty cell is `default`, or an error if None."""
        return _fill_nan(self._parse_floats(key, default is not None, 0), default)

    def parse_counts(self, key: str, default: float | None = None) -> Array:
        """Return `parse_numbers(key, default)`, where true and false stand for 1 and 0."""
        if self.labels[key] == self.truncated_label:
            raise self.make_cell_error(key, len(self) - 1, "ends the file, which seems cut off")
        values = self._parse_floats(key, default is not None, 0, allow_booleans=True)
        return _fill_nan(values, default)

    def parse_booleans(self, key: str, default: bool | None = None) -> Array:
        """Return a mask from cells such as true, 1 and 1.0, or false, 0 and 0.0."""
        values = self.parse_counts(key, default)
        self.raise_if_any(key, (values != 0) & (values != 1), "is not true, false, 1 or 0")
        return values == 1

    def parse_indices(self, key: str, limit: int) -> Array:
        """Return integers from 0 to `limit` - 1."""
        values = self.parse_numbers(key)
        indices = np.minimum(values, limit).astype(np.int64)
        is_invalid = (indices != values) | (indices >= limit)
        self.raise_if_any(key, is_invalid, f"is not an integer below {limit:,}")
        return indices

    def parse_names(self, key: str) -> tuple[list[str], Array]:
        """Return the names in NFKC form, with 1.0 as 1, and each row's index into them."""
        values = self.get_values(key)
        if pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.trunc(values))).as_py():
            with suppress(pa.ArrowInvalid):  # As text, a long float has an exponent.
                values = values.cast(pa.int64())
        text = self.convert_values(key, values, lambda part: part.cast(pa.string()), "is not text")
        encoded = text.dictionary_encode()
        names = [unicodedata.normalize("NFKC", name) for name in encoded.dictionary.to_pylist()]
        return [re.sub(r"^(\d+)\.0$", r"\1", name) for name in names], encoded.indices.to_numpy()

    def _parse_floats(
        self, key: str, allow_empty: bool, minimum: float, allow_booleans: bool = False
    ) -> Array:
        values = self.columns[key]
        if values.type == pa.string() and self.decimal == ".":
            with suppress(pa.ArrowInvalid):  # Plain numbers need none of the slower steps below.
                values[:100].cast(pa.float64())  # A failing cast is slow, so try a sample first.
                values = values.cast(pa.float64())
        if values.type != pa.float64() or values.null_count:
            values = self.get_values(key, allow_empty)
        if values.type == pa.string():
            words = pc.ascii_lower(values)
            if allow_empty:
                values = pc.if_else(pc.is_in(words, pa.array(_NULL_WORDS)), None, values)
            if allow_booleans:
                digits = pa.array(["0", "1"] * (len(_BOOLEAN_WORDS) // 2))
                values = pc.coalesce(
                    digits.take(pc.index_in(words, pa.array(_BOOLEAN_WORDS))), values
                )
            if self.decimal != ".":  # A point may separate thousands, so it must fail to parse.
                values = pc.replace_substring(
                    pc.replace_substring(values, ".", "?"), self.decimal, "."
                )
        values = self.convert_values(
            key, values, lambda part: part.cast(pa.float64(), safe=False), "is not a number"
        )
        numbers = values.to_numpy(zero_copy_only=False)
        if not minimum <= numbers.min(initial=0) <= numbers.max(initial=0) <= MAX_MAGNITUDE:
            self.raise_if_any(key, (numbers < 0) & (minimum == 0), "is negative")
            is_valid = (np.abs(numbers) <= MAX_MAGNITUDE) | (np.isnan(numbers) & allow_empty)
            self.raise_if_any(key, ~is_valid, f"is not a number from {minimum:g} to 1e19")
        return numbers

    def _make_format_hint(self, key: str, index: int) -> str:
        text, hints = str(self.columns[key][index]).strip(), []
        if re.fullmatch(r"-?[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?", text):
            hints.append(". If it has a thousands separator, save the file without them")
        if self.decimal == "." and re.fullmatch(r"-?\d+,\d+([eE][+-]?\d+)?", text):
            hints.append(". If that is a decimal comma, set decimal=','")
        return "".join(hints)


def make_chunk(
    source: str, header: Header, columns: Mapping[int, Any], row_numbers: Array, decimal: str
) -> TableChunk:
    """Return a chunk of `columns`, which maps each of `header.indices` to an Arrow array."""
    labels = {key: header.names[index] for key, index in header.indices.items()}
    unused_labels = [name for name in header.names if name and name not in labels.values()]
    keyed_columns = {key: columns[index] for key, index in header.indices.items()}
    return TableChunk(source, keyed_columns, labels, unused_labels, row_numbers, decimal)


def _fill_nan(values: Array, default: float | None) -> Array:
    """Return a read-only array, as PyArrow's are, so that kernels compile for one array type."""
    if default is not None:
        values = np.where(np.isnan(values), default, values)
    values.flags.writeable = False
    return values
