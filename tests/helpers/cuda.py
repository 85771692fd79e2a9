"""The marks of tests that need a GPU, and an emulation of CUDA graphs for those that do not."""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CPU_AND_CUDA = ["cpu", pytest.param("cuda", marks=requires_cuda)]

_HOST_OPERATIONS = {
    "aten::_local_scalar_dense",
    "aten::lift_fresh",  # a tensor made from a list or an array
    "aten::masked_select",
    "aten::nonzero",
}


class RejectHostAccess(TorchDispatchMode):
    """Raise RuntimeError at an operation that would make the host wait for a GPU."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        name = function._schema.name
        indices = arguments[1] if name in ("aten::index", "aten::index_put_") else ()
        if name in _HOST_OPERATIONS or any(getattr(i, "dtype", 0) == torch.bool for i in indices):
            raise RuntimeError(f"{name} needs the host")
        return self.run_operation(function, arguments, keywords or {})

    def run_operation(self, function, arguments, keywords):
        return function(*arguments, **keywords)


class EmulatedGraph(RejectHostAccess):
    """As in a CUDA graph, a replay repeats the operations on the captured tensors and scalars."""

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def run_operation(self, function, arguments, keywords):
        for parameter, value in zip(function._schema.arguments, arguments, strict=False):
            if parameter.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(value)]
        result = function(*arguments, **keywords)
        if function.namespace == "aten":
            # Holding aliases keeps the memory alive, and hides in-place changes of shape.
            self.operations.append((function, *_detach_tensors((arguments, keywords, result))))
        return result

    @contextmanager
    def capture(self, **options):
        """Undo the writes and the draws afterwards, since a real capture executes nothing."""
        try:
            with torch.random.fork_rng([]), self:
                yield
        finally:
            for tensor, original in reversed(self.overwritten):
                tensor.data.copy_(original)

    @torch.no_grad()
    def replay(self):
        for function, arguments, keywords, captured in self.operations:
            if function.is_view or torch.Tag.inplace_view in function.tags:
                continue
            result = function(*arguments, **keywords)
            for target, source in zip(tree_leaves(captured), tree_leaves(result), strict=True):
                if isinstance(target, torch.Tensor):
                    target.copy_(source)


def _detach_tensors(tree):
    return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


def emulate_cuda_graphs(monkeypatch):
    """Replace the functions of `torch.cuda` that `UpdateGraph` calls."""
    for name in ("Stream", "current_stream", "get_sync_debug_mode", "set_sync_debug_mode"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", EmulatedGraph)
    monkeypatch.setattr(torch.cuda, "graph", EmulatedGraph.capture)
