"""Arrays of any dtype on a GPU, whose memory and stream are torch's."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from autobid_env.utils.cuda import IS_SIMULATED, compile_for_gpu, cuda
from autobid_env.utils.tensors import upload
from autobid_env.utils.types import Array

THREADS_PER_BLOCK = 128


def resolve_device(name: str) -> torch.device:
    """Return the device that holds the tensors of the CUDA device `name`."""
    if IS_SIMULATED:
        return torch.device("cpu")
    index, device_count = torch.device(name).index, torch.cuda.device_count()
    if (index or 0) >= device_count:
        raise ValueError(f"device={name!r} needs a GPU, but torch finds {device_count}")
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


class DeviceArray:
    """A zeroed array. Torch reads and writes its rows as bytes, and kernels as `dtype`."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: torch.device) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        row_size = int(np.prod(shape[1:])) * self.dtype.itemsize
        # An empty tensor has no address, so the buffer has a spare byte.
        self._buffer = torch.zeros(shape[0] * row_size + 1, dtype=torch.uint8, device=device)
        self.bytes = self._buffer[:-1].view(shape[0], row_size)
        if IS_SIMULATED:
            self.kernel_view: Any = np.ndarray(shape, self.dtype, self._buffer.numpy())
            return
        with torch.cuda.device(device):
            memory = cuda.as_cuda_array(self._buffer, sync=False).gpu_data
        strides = tuple(
            self.dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))
        )
        view = cuda.DeviceNDArray(shape, strides, self.dtype, gpu_data=memory)
        # This omits `dtype`, whose repr each launch would compute: milliseconds for a large record.
        self.kernel_view = SimpleNamespace(
            __cuda_array_interface__=view.__cuda_array_interface__, _numba_type_=view._numba_type_
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy through the host, so that the copy's `kernel_view` aliases its own buffer."""
        return DeviceArray.from_host, (self.read(), self.bytes.device)

    @classmethod
    def from_host(cls, array: Array, device: torch.device) -> DeviceArray:
        copy = cls(array.shape, array.dtype, device)
        copy.write(slice(None), array)
        return copy

    def write(self, rows: torch.Tensor | slice, values: Array, field: str | None = None) -> None:
        """Set whole `rows`, or one `field` of their records, without waiting for the device."""
        if values.size:
            data = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)
            start = (self.dtype.fields or {})[field][1] if field else 0
            self.bytes[rows, start : start + data.shape[1]] = upload(data, self.bytes.device)

    def read(self, rows: torch.Tensor | slice = slice(None)) -> Array:
        """Wait for the device, and return a copy of `rows`."""
        data = self.bytes[rows].to("cpu", copy=True).numpy()
        return np.ndarray((len(data), *self.shape[1:]), self.dtype, data)


def launch_kernel(
    function: Callable[..., None],
    device: torch.device,
    thread_count: int,
    arguments: Mapping[str, Any],
    block_size: int = THREADS_PER_BLOCK,
) -> None:
    """Enqueue `function` on torch's current stream, with each parameter taken from `arguments`."""
    values = [_to_kernel_argument(arguments[name]) for name in _get_parameter_names(function)]
    if IS_SIMULATED:  # which starts a Python thread for each CUDA thread
        block_size = min(block_size, thread_count)
    block_count = -(-thread_count // max(block_size, 1))
    if block_count and IS_SIMULATED:
        compile_for_gpu(function)[block_count, block_size](*values)
    elif block_count:
        with torch.cuda.device(device):
            stream_handle = torch.cuda.current_stream().cuda_stream
            configure_launch(function, block_count, block_size, stream_handle)(*values)


@lru_cache(256)
def configure_launch(
    function: Callable[..., None], block_count: int, block_size: int, stream_handle: int
) -> Any:
    """Return a launcher, which caches the types of its arguments.

    The compiler would warn of each grid under 128 blocks, which any small `num_envs` needs.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")
        return compile_for_gpu(function)[block_count, block_size, stream_handle]


@cache
def _get_parameter_names(function: Callable[..., None]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _to_kernel_argument(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.numpy() if IS_SIMULATED else cuda.as_cuda_array(value, sync=False)
    return value.kernel_view if isinstance(value, DeviceArray) else value
