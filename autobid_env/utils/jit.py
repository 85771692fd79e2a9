"""The decorators that compile this package's functions with Numba.

None enables fastmath, so a seed gives the same auctions on every processor and with the JIT off.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, Protocol, cast

import numba
from numba.extending import overload

from autobid_env.utils.compile_cache import enable_disk_cache
from autobid_env.utils.compile_speed import (
    KernelCompiler,
    LinkOnlyCompiler,
    ignore_literal_arguments,
    pause_gc_while_compiling,
)

# Without Numba's runtime (`_nrt`), a function cannot allocate and does no reference counting.
# Reference counts are atomic, and would cost more than the work of a small step.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_INTERNAL_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def jit_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and cache it on disk."""
    compiled = numba.njit(**_OPTIONS, no_cfunc_wrapper=True, pipeline_class=KernelCompiler)(
        function
    )
    if compiled is not function:  # they are the same under NUMBA_DISABLE_JIT
        enable_disk_cache(compiled)
        pause_gc_while_compiling(compiled)
    return cast(F, compiled)


def jit_function[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, _compile_internal(function, forceinline=False))


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a small function that LLVM inlines into each compiled caller."""
    return cast(F, _compile_internal(function, forceinline=True))


def jit_inline_ir[F: Callable[..., Any]](function: F) -> F:
    """Inline a function into its callers' Numba IR. Callers cannot pass it `*args`.

    LLVM optimizes all callees again for each compiled function, so a deep call chain compiles
    slowly. Use this for a function in such a chain that has one call site per kernel.
    """
    return cast(F, _compile_internal(function, inline="always"))


def _compile_internal(function: Callable[..., Any], **options: Any) -> Any:
    decorate = numba.njit(**_INTERNAL_OPTIONS, **options, pipeline_class=LinkOnlyCompiler)
    return ignore_literal_arguments(decorate(function))


class DispatchedFunction(Protocol):
    def __call__(self, first: Any, /, *args: Any) -> None: ...
    def register[F: Callable[..., Any]](self, function: F, /) -> F: ...


def compile_time_dispatch(default: Callable[..., None]) -> DispatchedFunction:
    """Like `functools.singledispatch` on a named tuple, but resolved when the caller compiles.

    A caller that passes None gets `default`, at no run-time cost.
    """
    function = singledispatch(default)

    def select_implementation(first: Any, *_: Any) -> Callable[..., None]:
        return function.dispatch(getattr(first, "instance_class", object))

    options = {**_INTERNAL_OPTIONS, "forceinline": True, "pipeline_class": LinkOnlyCompiler}
    overload(function, options, strict=False)(select_implementation)
    return cast(DispatchedFunction, function)
