"""Shorten Numba's compile time, mainly by compiling internal functions only to LLVM IR.

Numba optimizes each function together with all its callees, and generates machine code for it.
For an internal function both are wasted, since each kernel does them again after linking.
"""

import gc
from typing import Any

from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.types.misc import unliteral


class _SinglePassLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Skips the passes that prepare the pruning of reference counts, since kernels have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _LinkOnlyLibrary(_SinglePassLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """A `pipeline_class` for kernels that do not use Numba's runtime."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = _SinglePassLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


class LinkOnlyCompiler(compiler.Compiler):  # type: ignore[misc]
    """A `pipeline_class` for functions that have no wrapper, so that Python cannot call them."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        context = self.state.targetctx  # a copy that belongs to this compilation
        self.state.library = _LinkOnlyLibrary(context.codegen(), "link-only")
        context.get_executable = _make_entry_point


def _make_entry_point(library: Any, *_: Any) -> Any:
    """Return a new built-in method, which Numba needs as the key of the compiled function."""
    library.finalize()
    return [library].copy


def ignore_literal_arguments(dispatcher: Any) -> Any:
    """Make `dispatcher` compile once for all constant arguments, and not once for each value."""
    if get_template := getattr(dispatcher, "get_call_template", None):  # absent with the JIT off
        dispatcher.get_call_template = lambda args, kwargs: get_template(
            tuple(map(unliteral, args)), kwargs
        )
    return dispatcher


def pause_gc_while_compiling(dispatcher: Any) -> None:
    """The compiler allocates millions of long-lived objects, which collections would only scan."""
    compile_signature = dispatcher.compile

    def compile_without_gc(signature: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return compile_signature(signature)
        finally:
            if was_enabled:
                gc.enable()

    dispatcher.compile = compile_without_gc
