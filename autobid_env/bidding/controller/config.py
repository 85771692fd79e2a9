"""Validate the settings of live campaigns, and the amounts that a caller reports."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from autobid_env.auction.buffers import Pricing
from autobid_env.base.delays import DelaySetting
from autobid_env.base.settings import Settings, make_unknown_name_error
from autobid_env.bidding.actions import MAX_MULTIPLIER
from autobid_env.bidding.auctionnet_data import TRAFFIC_SHARE, make_traffic_profile
from autobid_env.bidding.config import Weight
from autobid_env.bidding.controller.state import MAX_AMOUNT, SETTINGS
from autobid_env.bidding.score import GOALS
from autobid_env.utils.types import Array

MAX_TICKS, MAX_DAYS = 100_000, 366

_RANGES = {
    **dict.fromkeys(("budget", "cpa", "impressions", "mean_value"), (1e-9, 1e18)),
    "roas": (1e-9, 1e9),
    "min_budget": (0.0, 1e18),
    "min_multiplier": (0.0, MAX_MULTIPLIER),
    "max_multiplier": (0.0, MAX_MULTIPLIER),
    "max_step_ratio": (1.0, MAX_AMOUNT),
}
_NO_BOUNDS = {"min_multiplier": 0.0, "max_multiplier": MAX_MULTIPLIER, "max_step_ratio": MAX_AMOUNT}
DEFAULT_SETTINGS = {"goal": "cost-cap", "min_budget": 0.1, "seed": 0, **_NO_BOUNDS}
UPDATABLE_SETTINGS = "budget", "cpa", "roas", "min_budget", *_NO_BOUNDS


class Schedule(Settings):
    """The settings that all campaigns of a batch share."""

    ticks: int | None = Field(None, ge=1, le=MAX_TICKS)
    days: int = Field(1, ge=1, le=MAX_DAYS)
    weekday_traffic: tuple[Weight, ...] = Field((1.0,) * 7, min_length=7, max_length=7)
    delay: DelaySetting | None = None
    pricing: Pricing | None = None


SETTING_NAMES = frozenset(
    [*_RANGES, *DEFAULT_SETTINGS, *Schedule.model_fields, "traffic", "landscape"]
)


def parse_amounts(
    name: str, argument: Any, size: int | None, low: float = 0.0, high: float = MAX_AMOUNT
) -> Array:
    """Return floats in [`low`, `high`], of shape () or (`size`,), or any if `size` is None."""
    try:
        amounts = np.asarray(argument)
        if amounts.dtype.kind in "bcmM":
            raise TypeError(f"its type is {amounts.dtype}")
        amounts = amounts.astype(float, copy=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must be numeric, not {reprlib.repr(argument)}") from error
    if size is not None:
        _check_shape(name, amounts, size)
    is_valid = (amounts >= low) & (amounts <= high)
    if not is_valid.all():
        index = int(np.argmin(is_valid))
        label = f"{name}[{index}]" if amounts.ndim else name
        raise ValueError(f"{label} must be from {low:g} to {high:g}, not {amounts.flat[index]:g}")
    return amounts


def parse_indices(argument: Any, size: int) -> Array:
    """Return the argument `campaigns` as indices into a batch of `size` campaigns."""
    indices = np.asarray(argument)
    if indices.size and (
        indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size
    ):
        raise ValueError(
            f"campaigns must be integers from 0 to {size - 1}, not {reprlib.repr(argument)}"
        )
    return indices.astype(np.int64)


def apply_settings(settings: Array, changes: Mapping[str, Any]) -> Array:
    """Return a copy of the `SETTINGS` records with `changes`. None removes a bound."""
    settings = settings.copy()
    if "cpa" in changes and "roas" in changes:
        raise ValueError("give either cpa or roas, not both")
    for name, argument in changes.items():
        if name not in SETTING_NAMES:
            raise make_unknown_name_error("setting", name, SETTING_NAMES)
        if name == "goal":
            settings[name] = _parse_goals(argument, len(settings))
        elif name == "seed":
            settings[name] = _parse_seeds(argument, len(settings))
        elif name == "roas":
            settings["cpa"] = 1 / parse_amounts(name, argument, len(settings), *_RANGES[name])
        elif argument is None and name in _NO_BOUNDS:
            settings[name] = _NO_BOUNDS[name]
        else:
            settings[name] = parse_amounts(name, argument, len(settings), *_RANGES[name])
    for record in settings[settings["min_multiplier"] > settings["max_multiplier"]][:1]:
        raise ValueError(
            f"min_multiplier={record['min_multiplier']:g} is above "
            f"max_multiplier={record['max_multiplier']:g}"
        )
    return settings


def convert_to_arguments(settings: Array) -> dict[str, Array]:
    """Return the `changes` from which `apply_settings` reproduces `settings`."""
    arguments = {name: settings[name] for name in SETTINGS.names or ()}
    goal_indices = parse_amounts("goal", arguments["goal"], None, high=len(GOALS) - 1)
    return arguments | {"goal": np.array(GOALS)[goal_indices.astype(int)]}


def parse_traffic(traffic: Any, ticks: int | None, size: int) -> Array:
    """Return the relative traffic of a day's ticks, with shape (1, ticks) or (`size`, ticks)."""
    if traffic is None:
        return make_traffic_profile(ticks or len(TRAFFIC_SHARE))[None]
    weights = parse_amounts("traffic", traffic, None)
    weights = np.array(weights[None] if weights.ndim == 1 else weights, order="C")
    if weights.ndim != 2 or len(weights) not in (1, size) or weights.shape[1] > MAX_TICKS:
        raise ValueError(
            f"traffic must list up to {MAX_TICKS:,} ticks, once or for each of the {size} "
            f"campaigns, but has shape {weights.shape}"
        )
    if ticks not in (None, weights.shape[1]):
        raise ValueError(f"traffic lists {weights.shape[1]} entries for {ticks} ticks")
    if not weights.any(axis=1).all():
        raise ValueError("traffic must be above 0 in some tick")
    return weights


def _parse_goals(argument: Any, size: int) -> Array:
    goals = np.asarray(argument, str)
    _check_shape("goal", goals, size)
    matches = goals[..., None] == np.array(GOALS)
    for goal in goals[~matches.any(axis=-1)][:1]:
        raise make_unknown_name_error("goal", str(goal), GOALS)
    return np.asarray(matches.argmax(axis=-1))


def _parse_seeds(argument: Any, size: int) -> Array:
    parse_amounts("seed", argument, size, high=2.0**64)
    if (seeds := np.asarray(argument)).dtype.kind in "iu":
        return seeds
    seeds = np.array(argument, object)  # NumPy would round a list of large integers to floats
    if any(seed != int(seed) or seed >= 2**64 for seed in seeds.flat):
        raise ValueError(f"seed must be an integer below 2**64, not {reprlib.repr(argument)}")
    return seeds.astype(np.uint64)


def _check_shape(name: str, array: Array, size: int) -> None:
    if array.shape not in ((), (size,)):
        raise ValueError(
            f"{name} must be one value, or one for each of {size} campaigns, "
            f"but has shape {array.shape}"
        )
