"""Select and validate the columns of a user's log or of one of AuctionNet's raw logs."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from autobid_env.bidding.landscape.observations import find_known_prices
from autobid_env.bidding.replay.log.source import DAY, ROLES, LogSource
from autobid_env.io.column_parsers import TableChunk
from autobid_env.io.columns import Dialect, find_column, require_column
from autobid_env.io.table_reader import read_chunks
from autobid_env.io.timestamps import parse_times
from autobid_env.utils.types import Array

RAW_TICKS = 48
RAW_COLUMNS = {
    "period": "deliveryPeriodIndex",
    "campaign": "advertiserNumber",
    "category": "advertiserCategoryIndex",
    "budget": "budget",
    "cpa": "CPAConstraint",
    "tick": "timeStepIndex",
    "impression": "pvIndex",
    "value": "pValue",
    "bid": "bid",
    "price": "leastWinningCost",
}
SIGMA_COLUMN = "pValueSigma"
MAX_PERIODS, MAX_SEATS, MAX_CATEGORIES = 50_000, 100_000, 10**9

type Columns = dict[str, Array]
"""Consecutive rows of a log are an array per role."""

_AUCTION_TYPES = dict.fromkeys(("first", "1", "1st", "fp", "fpa"), 1) | dict.fromkeys(
    ("second", "secondplus", "2", "2nd", "sp", "spa", "gsp"), 0
)
_MAPPING_HINT = (
    ". Name your columns, as in columns={'price': 'cost', 'value': 'prediction'}, "
    "or list them in order if the file has no header. If it was split wrongly, set separator"
)


class LogReader:
    """Read a log's rows, and collect its metadata along the way."""

    def __init__(self, source: LogSource) -> None:
        self._source = source
        self._campaign_codes: dict[str, int] = {}
        self._labels: dict[str, str] = {}
        self._unused_labels: set[str] = set()
        self._converts_bids: bool | None = None

    @property
    def is_auctionnet(self) -> bool:
        return "impression" in self._labels

    def get_metadata(self) -> dict[str, Any]:
        """Return the metadata of the rows that have been read."""
        return {
            "campaigns": list(self._campaign_codes),
            "labels": self._labels,
            "unused_labels": sorted(self._unused_labels),
            "is_auctionnet": self.is_auctionnet,
        }

    def read_rows(self, paths: list[Path]) -> Iterator[Columns]:
        """Yield at least one non-empty batch of validated rows, in file order."""
        source, first_name = self._source, ""
        column_names = source.columns if isinstance(source.columns, tuple) else None
        dialect = Dialect(column_names, source.separator, source.decimal, source.encoding)
        for path in paths:
            totals = _TotalsDetector()
            for chunk in filter(len, read_chunks(path, self._select_columns, dialect)):
                if not first_name:
                    first_name, self._labels = chunk.source, dict(chunk.labels)
                if keys := chunk.labels.keys() ^ self._labels.keys():
                    raise ValueError(f"only one of {first_name} and {chunk.source} has {min(keys)}")
                self._unused_labels.update(chunk.unused_labels)
                parse_rows = self._parse_raw_rows if self.is_auctionnet else self._parse_user_rows
                columns = parse_rows(chunk)
                reason = "is above 1, so it is no predicted rate. Write 2.5% as 0.025"
                chunk.raise_if_any("value", columns["value"] > 1, reason)
                if "sigma" in chunk:
                    columns["sigma"] = chunk.parse_numbers("sigma")
                if "time" not in columns:
                    totals.add_rows(chunk, columns)
                yield columns
            totals.validate_last_row()
        if not first_name:
            raise ValueError(f"{', '.join(map(str, paths))} has no rows")

    def _select_columns(self, header: list[str]) -> dict[str, int]:
        mapping = self._source.columns
        if mapping is None and find_column(header, RAW_COLUMNS["campaign"]) is not None:
            indices = {key: require_column(header, name) for key, name in RAW_COLUMNS.items()}
        else:
            indices = _assign_roles(header, mapping)
        # pValueSigma is the standard deviation of pValue, so it applies to no other value column.
        is_pvalue = find_column(header, RAW_COLUMNS["value"]) == indices["value"]
        if is_pvalue and (sigma_index := find_column(header, SIGMA_COLUMN)) is not None:
            indices["sigma"] = sigma_index
        return indices

    def _parse_user_rows(self, chunk: TableChunk) -> Columns:
        columns = {role: self._parse_role(chunk, role) for role in ROLES if role in chunk}
        self._convert_prices(columns)
        _mark_unknown_prices(chunk, columns)
        if "worth" in columns:
            is_missing = np.isnan(columns["worth"]) & (columns.get("conversion", 0) > 0)
            chunk.raise_if_any("worth", is_missing, "is the worth of a conversion")
            columns["worth"] = np.nan_to_num(columns["worth"])
        return columns

    def _convert_prices(self, columns: Columns) -> None:
        """Convert to the budget's unit. Bids that are in it already are far below the prices."""
        divisor, scale = 1000 if self._source.prices_per_thousand else 1, self._source.price_scale
        can_differ = scale / divisor <= 0.01 and {"price", "bid"} <= columns.keys()
        if can_differ and self._converts_bids is None:
            has_both = (columns["price"] > 0) & (columns["bid"] > 0)
            if has_both.any():
                ratio = np.median(columns["price"][has_both] / columns["bid"][has_both])
                self._converts_bids = bool(ratio < (divisor / scale) ** 0.5)
        for role in columns.keys() & {"price", "bid", "floor"}:
            if (divisor, scale) != (1, 1) and (role != "bid" or self._converts_bids is not False):
                columns[role] = columns[role] / divisor * scale

    def _parse_raw_rows(self, chunk: TableChunk) -> Columns:
        """Map a period to a day, a tick to a half hour, and an impression to a microsecond."""
        time = chunk.parse_indices("period", MAX_PERIODS) * DAY
        time += chunk.parse_indices("tick", RAW_TICKS) * (DAY // RAW_TICKS)
        time += chunk.parse_indices("impression", DAY // RAW_TICKS)
        seats = chunk.parse_indices("campaign", MAX_SEATS)
        is_present = np.bincount(seats) > 0
        names, indices = list(map(str, np.flatnonzero(is_present))), is_present.cumsum() - 1
        return {
            "price": chunk.parse_numbers("price"),
            "value": chunk.parse_numbers("value"),
            "bid": chunk.parse_numbers("bid", default=0.0),
            "time": time,
            "campaign": self._encode_campaigns(names, indices[seats]),
            "category": chunk.parse_indices("category", MAX_CATEGORIES).astype(np.int32),
            "budget": self._parse_role(chunk, "budget"),
            "cpa": self._parse_role(chunk, "cpa"),
        }

    def _parse_role(self, chunk: TableChunk, role: str) -> Array:
        match ROLES[role].cell_type:
            case "number":
                return chunk.parse_numbers(role)
            case "optional_number":
                return chunk.parse_numbers(role, default=np.nan)
            case "optional_signed":
                return chunk.parse_signed_numbers(role)
            case "positive":
                values = chunk.parse_numbers(role)
                chunk.raise_if_any(role, values < 1e-9, "must be above 0")
                return values
            case "count":
                return chunk.parse_counts(role, default=0).astype(np.float32)
            case "boolean":
                return chunk.parse_booleans(role, default=False).view(np.uint8)
            case "time":
                source = self._source
                return parse_times(
                    chunk, role, source.time_unit, source.time_format, source.timezone
                )
            case "auction_type":
                return _parse_auction_types(chunk)
            case "name":
                names, indices = chunk.parse_names(role)
                chunk.raise_if_rounded(role, names, indices)
                return self._encode_campaigns(names, indices)

    def _encode_campaigns(self, names: list[str], indices: Array) -> Array:
        codes = [self._campaign_codes.setdefault(name, len(self._campaign_codes)) for name in names]
        return np.array(codes, np.int32)[indices]


def _parse_auction_types(chunk: TableChunk) -> Array:
    """Return 1 for first price and 0 for second price. OpenRTB numbers them 1 and 2."""
    names, indices = chunk.parse_names("auction_type")
    words = [re.sub(r"[\W_]|price|auction", "", name.lower()) for name in names]
    codes = np.array([_AUCTION_TYPES.get(word, -1) for word in words])[indices]
    chunk.raise_if_any("auction_type", codes < 0, "is neither first-price (1) nor second-price (2)")
    return codes.astype(np.uint8)


def _mark_unknown_prices(chunk: TableChunk, columns: Columns) -> None:
    """Set the price to NaN where it is unknown. Without a `won` column, derive it from the bid."""
    prices = columns.setdefault("price", np.full(len(chunk), np.nan))
    if "won" not in columns and "bid" not in columns:
        hint = ". If that auction was lost, name the columns with columns={'bid': ..., 'won': ...}"
        chunk.raise_if_any("price", np.isnan(prices), f"is no price{hint}")
        chunk.raise_if_any("price", prices < 0, f"is negative{hint}")
    if "bid" in columns:
        columns["bid"] = np.nan_to_num(columns["bid"])
        columns.setdefault("won", ((prices >= 0) & (columns["bid"] >= prices)).view(np.uint8))
    is_won = columns["won"] > 0 if "won" in columns else np.ones(len(chunk), bool)
    if "won" in columns:
        if "price" in chunk:
            chunk.raise_if_any(
                "price", is_won & (prices < 0), "is negative, but the auction was won"
            )
        if "bid" in chunk:
            is_unbounded = is_won & np.isnan(prices) & (columns["bid"] == 0)
            chunk.raise_if_any(
                "bid", is_unbounded, "is no bid, but the auction was won at no price"
            )
        columns["price"] = np.where(find_known_prices(prices, is_won), prices, np.nan)
    if "floor" in columns:
        columns["floor"] = floors = np.nan_to_num(columns["floor"])
        columns["price"] = np.where(is_won, columns["price"], np.maximum(columns["price"], floors))


class _TotalsDetector:
    """Reject a file that ends with a row of totals. Where there are times, that row has none."""

    MIN_ROWS = 5

    def __init__(self) -> None:
        self._row_count, self._sums, self._last_row = 0, np.zeros(2), np.zeros(2)

    def add_rows(self, chunk: TableChunk, columns: Columns) -> None:
        self._last_chunk = chunk
        self._row_count += len(chunk)
        self._sums += columns["price"].sum(), columns["value"].sum()
        self._last_row[:] = columns["price"][-1], columns["value"][-1]

    def validate_last_row(self) -> None:
        is_sum = self._last_row.all() and np.allclose(2 * self._last_row, self._sums, 1e-3, 0)
        if is_sum and self._row_count >= self.MIN_ROWS:
            reason = "is the sum of the rows above, as is the value. Delete the row of totals"
            raise self._last_chunk.make_cell_error("price", len(self._last_chunk) - 1, reason)


def _assign_roles(
    header: list[str], mapping: dict[str, str | None] | tuple[str, ...] | None
) -> dict[str, int]:
    """Return each role's column index: from `mapping`, else by its name, else by an alias."""
    names = mapping if isinstance(mapping, dict) else {}
    indices = {
        role: require_column(header, name) for role, name in names.items() if name is not None
    }
    is_listed = isinstance(mapping, tuple)
    for role in (r for r in ROLES if r not in names and (is_listed or not ROLES[r].needs_mapping)):
        free_names = {i: name for i, name in enumerate(header) if i not in indices.values()}
        index = find_column(header, role)
        if index is None and not is_listed:
            index = _find_alias(role, free_names)
        if index is None and role == "value":
            index = require_column(header, role, _MAPPING_HINT)
        if index is None:
            candidates = [name.lower() for name in free_names.values()]
            if matches := difflib.get_close_matches(role, candidates, 1, 0.88):
                raise _make_role_error(role, matches)
        elif index in free_names:
            indices[role] = index
        elif ROLES[role].is_required:
            raise ValueError(f"column {header[index]!r} has another role. Name the {role} too")
    if "price" not in indices and not {"bid", "won"} <= indices.keys():
        require_column([] if "price" in names else header, "price", _MAPPING_HINT)
    return indices


def _find_alias(role: str, names: dict[int, str]) -> int | None:
    """Return the index of the column with a usual name of `role`, ignoring case and punctuation."""
    for group in ROLES[role].aliases:
        aliases = group.replace("_", "").split()
        matches = [i for i, name in names.items() if re.sub(r"[\W_]", "", name.lower()) in aliases]
        if len(matches) > 1:
            raise _make_role_error(role, [names[index] for index in matches])
        if matches:
            return matches[0]
    return None


def _make_role_error(role: str, names: list[str]) -> ValueError:
    alternative = "" if ROLES[role].is_required else ", or map that role to None"
    return ValueError(
        f"is column {' or '.join(map(repr, names))} the {role}? "
        f"Say so with columns={{{role!r}: {names[0]!r}}}{alternative}"
    )
