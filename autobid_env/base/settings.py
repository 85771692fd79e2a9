"""Validate, parse and serialize settings."""

import difflib
import json
import math
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from autobid_env.base.policy import Policy


class Settings(BaseModel):
    """An immutable config. An invalid field raises a ValueError with its name and value."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def __init__(self, /, **settings: Any) -> None:
        if unknown_keys := settings.keys() - type(self).model_fields.keys():
            raise make_unknown_name_error("setting", min(unknown_keys), type(self).model_fields)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ValueError(_format_validation_error(error, settings)) from None

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_value(cls, value: Any, info: Any) -> Any:
        """Convert NumPy values to Python's, and keep pydantic from casting a bool to a number."""
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        annotation = cls.model_fields[info.field_name].annotation
        if isinstance(value, bool) and annotation not in (bool, bool | None):
            raise ValueError("it is not a boolean setting")
        return value


def make_unknown_name_error(kind: str, name: object, known_names: Iterable[str]) -> ValueError:
    """Return an error that lists `known_names`, and suggests the one most similar to `name`."""
    names = sorted(known_names)
    matches = difflib.get_close_matches(str(name), names, n=1, cutoff=0.5)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    return ValueError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(names) or 'none'}")


def check_count(name: str, value: Any) -> int:
    """Return `value` as an int, or raise ValueError for `name` if it is not a positive integer."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be an integer, 1 or more, not {value!r}")
    return int(value)


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """Parse strings of the form KEY=VALUE."""
    settings = {}
    for pair in pairs:
        key, separator, text = (part.strip() for part in pair.partition("="))
        if not separator:
            raise ValueError(f"expected KEY=VALUE, not {pair!r}")
        settings[key] = parse_value(text)
    return settings


def parse_value(text: str) -> Any:
    """Parse `text` as JSON, or return it stripped if it is not valid JSON."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text.strip()


def to_jsonable(value: Any) -> Any:
    """Convert `value` to JSON's types. Non-finite floats become None, and objects their names."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping | Settings):
        return {key: to_jsonable(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else _get_display_name(value)


def _get_display_name(value: Any) -> str:
    if isinstance(value, Policy):
        return value.name or type(value).__name__
    return getattr(value, "__name__", str(value))


def _format_validation_error(error: ValidationError, settings: dict[str, Any]) -> str:
    reasons: dict[str, str] = {}
    for detail in error.errors():
        name = str(detail["loc"][0]) if detail["loc"] else ""
        reason = detail["msg"].removeprefix("Value error, ")
        # A union of a scalar and a list reports both failures. That of a list item takes priority.
        if name not in reasons or isinstance(detail["loc"][-1], int):
            reasons[name] = reason[0].lower() + reason[1:] if name else reason
    return "; ".join(
        f"bad setting {name}={reprlib.repr(settings.get(name))}: {reason}" if name else reason
        for name, reason in reasons.items()
    )
