"""Type aliases that all packages use."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Record = Any
"""One element of a structured array whose dtype comes from `make_record_dtype`."""
type ArrayTuple = tuple[Any, ...]
"""A named tuple of arrays as a plain tuple, which Numba unboxes several times faster."""
