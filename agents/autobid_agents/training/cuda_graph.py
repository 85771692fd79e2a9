"""Replay a training update as one CUDA graph, instead of launching its kernels from Python."""

import gc
import logging
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from autobid_agents.dataset import Batch

WARMUP_UPDATES = 3
"""The number of eager updates before capture. They create optimizer state and workspaces."""

type Losses = dict[str, Tensor]
type UpdateFunction = Callable[[Batch], Losses]


class UpdateGraph:
    """Runs every update exactly once: eagerly at first, and then by replaying a captured graph.

    Updates stay eager if one synchronizes with the host during the warm-up, if the capture fails,
    or if the layout of the batches changes. `device` must be the current device in each update.
    """

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._graph: torch.cuda.CUDAGraph | None = None
        self._static_batch: Batch = {}
        self._warmup_count, self._is_disabled = 0, False

    @property
    def is_captured(self) -> bool:
        return self._graph is not None

    def run_update(self, update: UpdateFunction, batch: Batch) -> Losses:
        """Return `update(batch)`. `update` must launch the same kernels on every call.

        It is not stored, so that no reference cycle delays the release of the graph's memory.
        """
        if self._warmup_count < WARMUP_UPDATES:
            return self._run_warmup_update(update, batch)
        if self._graph is None and not self._is_disabled:
            self._capture_update(update, batch)
        if self._graph is not None and _get_layout(batch) != _get_layout(self._static_batch):
            self._disable_graph("the columns or shapes of its batches vary")
        if self._graph is None:
            return update(batch)
        for name, column in batch.items():
            self._static_batch[name].copy_(column)
        self._graph.replay()
        return dict(zip(self._loss_names, self._static_losses.clone().unbind(), strict=True))

    def _run_warmup_update(self, update: UpdateFunction, batch: Batch) -> Losses:
        """Run `update` on the capture stream. The last warm-up also detects synchronization."""
        self._warmup_count += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            if self._warmup_count < WARMUP_UPDATES:
                losses = update(batch)
            else:
                losses = self._detect_synchronization(update, batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return losses

    def _detect_synchronization(self, update: UpdateFunction, batch: Batch) -> Losses:
        previous_mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as records:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                losses = update(batch)
            finally:
                torch.cuda.set_sync_debug_mode(previous_mode)
        for record in records or ():
            if "called a synchronizing CUDA operation" in str(record.message):
                self._disable_graph(f"it waits for the GPU at {record.filename}:{record.lineno}")
                break
        return losses

    def _capture_update(self, update: UpdateFunction, batch: Batch) -> None:
        """Record the kernels of `update` without running them."""
        self._static_batch = {name: column.clone() for name, column in batch.items()}
        graph = torch.cuda.CUDAGraph()
        gc.collect()  # destroying an unreachable graph during the capture would invalidate it
        try:
            with (
                torch.cuda.stream(self._stream),  # a failed capture does not restore the stream
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                losses = update(dict(self._static_batch))
                self._static_losses = torch.stack([loss.float().mean() for loss in losses.values()])
        except RuntimeError as error:
            self._disable_graph(f"its capture failed: {error}")
        else:
            self._graph, self._loss_names = graph, list(losses)

    def _disable_graph(self, reason: str) -> None:
        logging.getLogger(__name__).warning("The update runs without a CUDA graph, as %s", reason)
        self._graph, self._is_disabled = None, True


def _get_layout(batch: Batch) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (column.shape, column.dtype) for name, column in batch.items()}
