"""The settings that can differ between the episodes of a batch, and how they are sampled."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from autobid_env.auction.buffers import PRICINGS
from autobid_env.base.settings import Settings
from autobid_env.bidding.market.state import FORECASTS
from autobid_env.bidding.score import GOALS
from autobid_env.bidding.streams import RANDOMIZATION_STREAM
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.rng import sample_uniform, split_keys
from autobid_env.utils.types import Array

IMPRESSION_SETTINGS = (
    "value_distribution",
    "value_sigma",
    "value_correlation",
    "prediction_noise_std",
    "outside_bids",
    "outside_sigma",
)
"""The episode settings that act on each impression. Buffers and CUDA kernels depend on them."""
EPISODE_SETTINGS = (
    *IMPRESSION_SETTINGS,
    "budget_ratio",
    "budget_scale",
    "cpa_scale",
    "goal",
    "pricing",
    "impressions",
    "density",
    "outside_mean_bid",
    "prediction_bias_std",
    "forecast",
    "price_feedback",
    "shock_rate",
    "shock_std",
    "rival_participation",
    "rival_bid_scale",
)
"""A setting's index selects its RNG counter, so new settings go at the end."""
INTEGER_SETTINGS = "impressions", "outside_bids"
CATEGORIES: dict[str, tuple[Any, ...]] = {
    "value_distribution": ("normal", "lognormal"),
    "goal": GOALS,
    "pricing": PRICINGS,
    "forecast": FORECASTS,
    "price_feedback": (False, True),
}
"""The values of each episode setting that is not a number."""
DEPENDENT_SETTINGS = (
    ("value_distribution", "normal", "='lognormal'", ("value_sigma",)),
    ("outside_bids", 0, " > 0", ("outside_mean_bid", "outside_sigma")),
    ("shock_rate", 0, " > 0", ("shock_std",)),
    ("rival_participation", 0, " > 0", ("rival_bid_scale",)),
)
"""A setting, its disabling value, the opposite condition as text, and the settings it disables."""


class Range(Settings):
    low: float
    high: float

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low={self.low} must be at most high={self.high}")
        return self


type Distribution = Range | Annotated[tuple[Any, ...], Field(min_length=1)]


def get_extreme_values(distribution: Distribution) -> tuple[Any, ...]:
    """Return a range's two ends, or all of a list's values."""
    if isinstance(distribution, Range):
        return distribution.low, distribution.high
    return distribution


def sample_settings(distributions: dict[str, Distribution], keys: Array) -> dict[str, Array]:
    """Return each setting's encoded value in the episode of each of `keys`, from its own draw."""
    stream_keys, columns = split_keys(keys, RANDOMIZATION_STREAM), {}
    for name, distribution in distributions.items():
        counter, values = EPISODE_SETTINGS.index(name), np.empty(len(keys))
        if isinstance(distribution, Range):
            low, high, is_integer = distribution.low, distribution.high, name in INTEGER_SETTINGS
            _sample_range(stream_keys, counter, low, high, is_integer, values)
        else:
            _sample_range(stream_keys, counter, 0.0, len(distribution) - 1.0, True, values)
            values = np.take([encode_setting(name, v) for v in distribution], values.astype(int))
        columns[name] = values
    return columns


@jit_kernel
def _sample_range(
    keys: Array, counter: int, low: float, high: float, is_integer: bool, out: Array
) -> None:
    """Sample the log-uniform distribution, or the uniform one if `low` <= 0.

    This is compiled because NumPy's `power` rounds differently at different batch sizes.
    """
    stop = high + is_integer
    for i in range(keys.size):
        draw = sample_uniform(keys[i], counter)
        value = low * math.pow(stop / low, draw) if low > 0 else low + (stop - low) * draw
        value = min(value, high)
        out[i] = math.floor(value) if is_integer else value


def encode_setting(name: str, value: Any) -> float:
    """Return a number as it is, and any other value's index in `CATEGORIES`."""
    return float(CATEGORIES[name].index(value) if name in CATEGORIES else value)
