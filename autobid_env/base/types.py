"""Type aliases that policies, simulators and problems share."""

from collections.abc import Mapping
from typing import Literal

from autobid_env.utils.types import Array

type Columns = Mapping[str, Array]
"""Named arrays, each with one entry per seat of a batch."""

type ActionScale = float | Literal["multiplier"]
"""A base b, for a multiplier of CPA * b ** action, or "multiplier" for raw multipliers."""
