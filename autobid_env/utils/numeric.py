"""Small numeric functions."""

import math
from typing import Any

import numpy as np

from autobid_env.utils.jit import jit_inline
from autobid_env.utils.types import Array


@jit_inline
def fast_max(a: Any, b: Any) -> Any:
    """Return `max(a, b)` in one instruction. The built-in spends more on handling NaN."""
    return a if a > b else b


@jit_inline
def fast_min(a: Any, b: Any) -> Any:
    """Return `min(a, b)` in one instruction."""
    return a if a < b else b


@jit_inline
def cast_like(value: Any, reference: Any) -> Any:
    """Return `value` in the float type of `reference`. GPU code assumes that this is float32."""
    return type(reference)(value)


@jit_inline
def clip(value: float, low: float, high: float) -> float:
    """Return `value`, limited to the range from `low` to `high`."""
    return float(fast_max(fast_min(value, high), low))


@jit_inline
def safe_divide(numerator: float, denominator: float) -> float:
    """Return `numerator / denominator`, or 0 if `denominator <= 0`, without a branch."""
    return numerator / fast_max(denominator, 1e-200) * (denominator > 0)


def divide_or_nan(numerator: Any, denominator: Any, default: float = np.nan) -> Array:
    """Divide arrays elementwise, with `default` where `denominator` is 0."""
    quotient = np.full(np.broadcast(numerator, denominator).shape, default)
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)


@jit_inline
def clamped_log(value: float, base: float) -> float:
    """Return the logarithm of `max(value, 1e-30)` to `base`, at float32 precision."""
    return math.log(np.float32(fast_max(value, 1e-30))) * (1 / math.log(base))
