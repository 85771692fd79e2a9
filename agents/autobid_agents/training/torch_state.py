"""Set torch's global state for training, and restore the caller's state afterwards."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.utils.deterministic

if torch.__version__ < "2.10":  # its deterministic mode reads this before the first cuBLAS call
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


@contextmanager
def seed_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the RNGs of the CPU and of `device`. `torch.manual_seed` would reseed every GPU."""
    is_accelerator = device.type not in ("cpu", "meta")
    device_type = device.type if is_accelerator else "cuda"
    with torch.random.fork_rng([device] if is_accelerator else [], device_type=device_type):
        torch.default_generator.manual_seed(seed)
        if is_accelerator:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


@contextmanager
def allow_tf32() -> Iterator[None]:
    """Run float32 matrix products on CUDA's tensor cores."""
    # Torch has two flags, and reading the older one raises an error if they disagree.
    matmul = torch.backends.cuda.matmul
    previous_precision = matmul.fp32_precision
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        matmul.allow_tf32 = previous_precision == "tf32"
        matmul.fp32_precision = previous_precision


@contextmanager
def use_deterministic_kernels() -> Iterator[None]:
    """Select deterministic kernels, without the cost of filling uninitialized memory."""
    options = torch.utils.deterministic
    previous_mode = torch.get_deterministic_debug_mode()
    previous_fill = options.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.set_deterministic_debug_mode("error")
    options.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)
        options.fill_uninitialized_memory = previous_fill  # type: ignore[attr-defined]
