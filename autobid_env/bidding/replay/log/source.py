"""The settings that locate and describe a log, and the roles that its columns can have."""

import difflib
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from autobid_env.base.settings import Settings, make_unknown_name_error

DAY = 86_400 * 10**6
"""The length of a day in microseconds, which are the unit of a log's times."""

type CellType = Literal[
    "auction_type",
    "number",
    "optional_number",
    "optional_signed",
    "positive",
    "count",
    "boolean",
    "time",
    "name",
]
"""How a column is parsed. An optional cell may be empty, and is then NaN."""


class Role(NamedTuple):
    cell_type: CellType
    dtype: str | None = None
    """The dtype of the role's cached column. None stores the role once per campaign and day."""
    is_required: bool = False
    aliases: tuple[str, ...] = ()
    """Groups of other usual column names, separated by spaces. An earlier group has priority."""
    needs_mapping: bool = False
    """Whether a column with the role's name is ignored unless `columns` maps it."""


ROLES = {
    "price": Role(
        "optional_signed",
        "f8",
        is_required=True,
        aliases=("market_price clearing_price pay_price win_price winning_price",),
    ),
    "value": Role("number", "f8", is_required=True, aliases=("pcvr predicted_cvr pctr",)),
    "conversion": Role("count", "f4", aliases=("converted is_conversion is_converted",)),
    "worth": Role("optional_number", "f8"),
    "time": Role(
        "time",
        "i8",
        aliases=(
            "timestamp",
            "datetime",
            "auction_time auction_timestamp bid_time bid_timestamp request_time request_timestamp",
            "event_time event_timestamp impression_time impression_timestamp",
            "date event_date",
        ),
    ),
    "campaign": Role("name", aliases=("campaign_id", "campaign_name")),
    "budget": Role("positive"),
    "cpa": Role("positive"),
    "bid": Role("optional_number", "f8", aliases=("bid_price bidding_price bid_amount",)),
    "won": Role("boolean", "u1", aliases=("is_won is_win win",)),
    "floor": Role("optional_number", "f8", aliases=("floor_price bid_floor reserve_price",)),
    "weight": Role("positive", "f8", needs_mapping=True),
    "auction_type": Role("auction_type", "u1", aliases=("auction_type",)),
}
_SHORT_ROLES = {"bid", "won", "weight"}
"""Ordinary names such as "id" and "height" resemble these, so they are no sign of a typo."""


class LogSource(Settings):
    """The files of a log, and all settings that affect how they are parsed."""

    log: tuple[str, ...] = ()
    """A file, a glob, or a list of them."""
    columns: dict[str, str | None] | tuple[str, ...] | None = None
    """Your name for each role; or, for a file with no header, its columns' roles in order."""
    separator: str | None = Field(None, min_length=1, max_length=1)
    """The character between cells. None detects it from the header."""
    decimal: Literal[".", ","] = "."
    """The decimal mark."""
    encoding: str | None = None
    """The encoding of text files. None detects UTF-8, UTF-16, UTF-32 and Windows-1252."""
    prices_per_thousand: bool = False
    """Whether prices are quoted per thousand impressions. Budgets and CPA limits never are."""
    price_scale: float = Field(1.0, ge=1e-12, le=1e12)
    """A factor that converts prices, bids and floors to the budget's unit: 1e-6 for micros."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of times that are numbers, counted from 1970. None is seconds."""
    time_format: str | None = Field(None, pattern="%")
    """The strptime pattern of times that are not ISO 8601."""
    timezone: str = "UTC"
    """The time zone whose midnight ends a day. It applies to times that denote an instant."""

    @field_validator("log", mode="before")
    @classmethod
    def _normalize_paths(cls, log: Any) -> Any:
        paths = log if isinstance(log, list | tuple) else [log]
        return [str(path) if isinstance(path, Path) else path for path in paths]

    @field_validator("columns", mode="before")
    @classmethod
    def _convert_false_to_none(cls, columns: Any) -> Any:
        """TOML has no None, so false leaves a role out too."""
        if not isinstance(columns, dict):
            return columns
        return {role: None if name is False else name for role, name in columns.items()}

    @field_validator("separator", mode="before")
    @classmethod
    def _unescape_tab(cls, separator: Any) -> Any:
        return "\t" if separator == r"\t" else separator

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("it is no text encoding, such as cp1251 or gbk") from None
        return name

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        try:
            return name if name == "UTC" else ZoneInfo(name).key
        except KeyError, OSError:
            raise ValueError("it is no time zone, such as Europe/Paris") from None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if not self.log:
            raise ValueError("a replay needs a log, as in log='bids.csv'")
        if isinstance(self.columns, dict):
            if unknown_roles := self.columns.keys() - ROLES.keys():
                raise make_unknown_name_error("role in columns", min(unknown_roles), ROLES)
            if self.columns.get("value", "") is None:
                raise ValueError("columns must name a value")
        elif self.columns is not None:
            # A name that is no role marks a column to ignore, unless it looks like a typo.
            names = {name.lower() for name in self.columns}
            for name in names - ROLES.keys():
                if difflib.get_close_matches(name, ROLES.keys() - names - _SHORT_ROLES, 1, 0.8):
                    raise make_unknown_name_error("role in columns", name, ROLES)
        return self
