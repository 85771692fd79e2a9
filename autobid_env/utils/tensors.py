"""Convert between NumPy arrays and torch tensors."""

from typing import Any

import numpy as np
import torch

from autobid_env.utils.types import Array


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """Copy `array` without waiting for the device. Records become bytes, along a new last axis."""
    if array.dtype.names:
        shape = *array.shape, array.itemsize
        array = np.ascontiguousarray(array).view(np.uint8).reshape(shape)
    tensor = torch.tensor(array, device="cpu")  # whatever torch's default device is
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def convert_to_numpy(value: Any) -> Any:
    """Convert a tensor on any device to an array, and return any other value unchanged."""
    if not isinstance(value, torch.Tensor):
        return value
    return (value.double() if value.is_floating_point() else value).numpy(force=True)
