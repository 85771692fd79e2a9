"""Describe a table's layout, and match its header to the columns that a caller needs."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_PREAMBLE_ROWS = 30
"""The number of non-blank rows, such as titles, that may precede the header."""

type ColumnSelector = Callable[[list[str]], Mapping[str, int]]
"""Map a header to the index of each needed column, by key. Raise ValueError to reject it."""


@dataclass(frozen=True)
class Dialect:
    """The properties of a file that the user may set."""

    column_names: Sequence[str] | None = None
    """The names of the leading columns of a file without a header."""
    separator: str | None = None
    """None detects the separator from the header."""
    decimal: str = "."
    encoding: str | None = None
    """None detects UTF-8, UTF-16, UTF-32 or Windows-1252."""
    summary_row: re.Pattern[str] | None = None
    """A row of text that has the wrong number of cells is skipped if it contains this pattern."""


class Header(NamedTuple):
    names: list[str]
    indices: Mapping[str, int]
    """The result of the `ColumnSelector`."""


def find_column(header: list[str], name: str) -> int | None:
    """Return the index of the column `name`, ignoring letter case, or None if there is none."""
    key = name.strip().casefold()
    matches = [index for index, label in enumerate(header) if label.casefold() == key]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are called {name!r}")
    return matches[0] if matches else None


def require_column(header: list[str], name: str, hint: str = "") -> int:
    """Return the index of the column `name`, or raise a ValueError that ends with `hint`."""
    index = find_column(header, name)
    if index is None:
        raise ValueError(f"no column {name!r} among {', '.join(map(repr, header))[:400]}{hint}")
    return index


def find_header[Position](
    source: str,
    candidates: Iterable[tuple[Position, Sequence[str]]],
    select_columns: ColumnSelector,
    dialect: Dialect,
) -> tuple[Position, Header]:
    """Return the first of the (position, cells) `candidates` that `select_columns` accepts.

    If it accepts none, raise its error for the first candidate with the most non-empty cells.
    """
    errors = [(-1, f"{source} is empty")]
    for position, values in candidates:
        names = [cell.strip() for cell in values]
        if given_names := dialect.column_names:
            if len(names) < len(given_names):
                raise ValueError(
                    f"{source} has {len(names)} column(s), but {len(given_names)} are named: "
                    f"{', '.join(given_names)}. If it has them all, set its separator"
                )
            names = [name.strip() for name in given_names] + [""] * (len(names) - len(given_names))
        try:
            return position, Header(names, select_columns(names))
        except ValueError as error:
            errors.append((sum(map(bool, names)), f"{source}: {error}"))
            if given_names:
                break
    raise ValueError(max(errors, key=lambda error: error[0])[1])
