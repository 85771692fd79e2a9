"""Validate the actions of a batch, and convert stored actions to the action space."""

from typing import Any, NamedTuple

import numpy as np

from autobid_env.base.types import Columns
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array


class NotFiniteError(ValueError):
    """An action is NaN or infinite. `index` is the first such action in the batch."""

    def __init__(self, actions: Array) -> None:
        self.index = int(np.argmin(np.isfinite(actions).all(axis=1)))
        self.cause = "NaN" if np.isnan(actions[self.index]).any() else "infinite"
        subject = f"action {self.index} of the batch" if len(actions) > 1 else "the action"
        super().__init__(f"{subject} is {self.cause}; actions must be finite")


class ActionCodec(NamedTuple):
    """Describes a trajectory file that stores `scale * base ** action` instead of the action."""

    base: float
    scale_column: str
    """The name of the column that holds each row's scale."""
    log_size: int | None = None
    """The number of leading components that are stored this way, or None for all of them.

    The remaining components are stored as they were applied, and are valid in [0, 1].
    """

    def encode(self, columns: Columns, base: float | None = None) -> Array:
        """Return the column "action" as float32 actions in [-1, 1], under `base` if it is given."""
        base = self.base if base is None else base
        if not 1 < base < np.inf:
            raise ValueError(f"the base of an action must be above 1, not {base!r}")
        stored = columns["action"]
        ratios = np.clip(stored / columns[self.scale_column][:, None], 1 / base, base)
        actions = (np.log(ratios) / np.log(base)).astype(np.float32)
        if self.log_size is not None:
            actions[:, self.log_size :] = stored[:, self.log_size :].clip(0, 1)
        return actions


def validate_actions(actions: Any, shape: tuple[int, int], choice_count: int) -> Array:
    """Return a float64 copy of `actions` with `shape`, or raise ValueError.

    Args:
        actions: An array-like. Its last axis may be omitted if that axis has length 1.
        shape: The number of seats, and the number of components of an action.
        choice_count: The number of discrete actions, or 0 for continuous actions.
    """
    try:
        array = np.asarray(actions)
    except ValueError as error:
        raise ValueError(f"actions must be one array of shape {shape}") from error
    if array.dtype.kind not in "fiu":
        raise ValueError(f"actions must be numbers, not {actions!r:.60}")
    if array.shape != shape and (*array.shape, 1) != shape:
        raise ValueError(f"actions must have shape {shape}, not {array.shape}")
    array = np.array(array, np.float64, order="C").reshape(shape)
    if (index := _find_invalid_action(array.ravel(), choice_count)) < 0:
        return array
    if not np.isfinite(array).all():
        raise NotFiniteError(array)
    raise ValueError(
        f"an action must be an integer from 0 to {choice_count - 1}, not {array.flat[index]:g}"
    )


@jit_kernel
def _find_invalid_action(actions: Array, choice_count: int) -> int:
    """Return the index of the first non-finite or out-of-range action, or -1 if there is none."""
    for i in range(actions.size):
        action = actions[i]
        is_finite = abs(action) < np.inf
        if not is_finite or (choice_count and not 0 <= action == np.floor(action) < choice_count):
            return i
    return -1
