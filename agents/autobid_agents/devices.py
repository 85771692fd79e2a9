"""Resolve the name of a torch device, and select the device of a simulation."""

import logging
from collections.abc import Callable

import torch


def resolve_device(name: str) -> torch.device:
    """Return the device `name`, or raise ValueError. "auto" is CUDA if available, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        # Allocating a tensor checks that the device exists, and fills in its index.
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise ValueError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None


def make_on_device_or_cpu[T](make: Callable[[str], T], device: torch.device) -> T:
    """Return `make(device)` if the CUDA simulator supports it, and else `make("cpu")`."""
    if device.type == "cuda":
        try:
            return make(str(device))
        except (ValueError, ImportError) as error:
            logging.getLogger(__name__).warning("Simulating episodes on the CPU: %s", error)
    return make("cpu")
