"""Compile functions that were written for the CPU as CUDA kernels, and launch them.

With NUMBA_ENABLE_CUDASIM=1, kernels run in Numba's CUDA simulator, on CPU tensors.
"""

import os
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType
from typing import Any

import numpy as np

from autobid_env.utils.imports import import_optional
from autobid_env.utils.numeric import cast_like

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"

cuda: Any = import_optional("numba.cuda" if IS_SIMULATED else "numba_cuda_mlir.cuda", extra="cuda")


def _view_as_int32(value: np.float32) -> np.int32:
    return value.view(np.int32)


get_float_bits = _view_as_int32 if IS_SIMULATED else cuda.libdevice.float_as_int


@cache
def compile_for_gpu(function: Callable[..., Any], is_kernel: bool = True) -> Any:
    """Recompile the source of `function`, and of each function of this package that it calls."""
    source: Any = getattr(function, "py_func", function)
    names = source.__code__.co_names
    if "len" in names:  # the compiler would return the size of a multidimensional array
        raise TypeError(f"{source.__name__} calls len, but GPU code must use shape[0]")
    namespace = source.__globals__ | {
        name: _convert_reference(source.__globals__[name])
        for name in names
        if name in source.__globals__
    }
    closure = [
        CellType(_convert_reference(cell.cell_contents)) for cell in source.__closure__ or ()
    ]
    copy = FunctionType(source.__code__, namespace, closure=tuple(closure))
    return cuda.jit(copy, device=not is_kernel)


def _cast_to_float32(value: Any, reference: Any) -> np.float32:
    return np.float32(value)


def _convert_reference(value: Any) -> Any:
    value = _cast_to_float32 if value is cast_like else value  # the compiler cannot call type()
    function = getattr(value, "py_func", value)
    is_ours = isinstance(function, FunctionType) and function.__module__.startswith("autobid_env.")
    return compile_for_gpu(function, is_kernel=False) if is_ours else value
