"""Locks, and the sharding of a batch across threads for kernels that release the GIL.

Numba's `prange` is not used, because its thread pools break after a fork or under Python threads.
"""

import _thread
import os
import time
from collections.abc import Callable, Sequence
from functools import cache, wraps
from queue import SimpleQueue
from threading import Thread
from typing import Any, cast

import numpy as np

WAKE_LATENCY_SECONDS = 30e-6
"""The approximate time to wake a worker thread and to receive its reply."""


class CopyableLock(_thread.RLock):  # type: ignore[misc]
    """A reentrant lock whose copies and pickles are new, unlocked locks."""

    def __reduce__(self) -> tuple[Any, ...]:
        return CopyableLock, ()


def synchronized[F: Callable[..., Any]](method: F) -> F:
    """Make `method` hold its object's `_lock`."""

    @wraps(method)
    def locked_method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(F, locked_method)


class ShardedExecutor:
    """Runs a kernel on shards of a batch. The calling thread takes the largest shard."""

    def __init__(self, num_envs: int, kernel_args: Sequence[tuple[Any, ...]]) -> None:
        """Use one thread for each tuple of `kernel_args`."""
        self._env_indices, self.kernel_args = np.arange(num_envs), kernel_args
        self._seconds_per_env = np.inf

    def run(self, kernel: Callable[..., None], *shared_args: Any) -> None:
        """Call `kernel(env_indices, *thread's args, *shared_args)` on each thread.

        Results must not depend on how the environments are sharded, which follows the timings.
        """
        env_indices, (main_args, *worker_args) = self._env_indices, self.kernel_args
        if not worker_args:
            return kernel(env_indices, *main_args, *shared_args)
        # The calling thread simulates this many extra environments while the workers wake up.
        extra_count = min(WAKE_LATENCY_SECONDS / self._seconds_per_env, len(env_indices))
        shard_size = round((len(env_indices) - extra_count) / len(self.kernel_args))
        shard_size = min(shard_size, (len(env_indices) - 1) // len(worker_args))
        tasks = _get_task_queue(os.getpid(), len(worker_args))
        replies: SimpleQueue[Exception | None] = SimpleQueue()
        task_count = len(worker_args) if shard_size else 0
        for i in range(task_count):
            shard = env_indices[i * shard_size : (i + 1) * shard_size]
            tasks.put((replies, kernel, shard, *worker_args[i], *shared_args))
        main_shard, start_time = env_indices[task_count * shard_size :], time.perf_counter()
        try:
            kernel(main_shard, *main_args, *shared_args)
            self._seconds_per_env = (time.perf_counter() - start_time + 1e-9) / len(main_shard)
        finally:
            errors = [replies.get() for _ in range(task_count)]
        if error := next(filter(None, errors), None):
            raise error


@cache
def _get_task_queue(process_id: int, thread_count: int) -> SimpleQueue[Any]:
    """Start worker threads once per process: a forked child inherits queues but not threads.

    `ThreadPoolExecutor`'s futures would add a few percent to a step of sampled episodes.
    """
    tasks = SimpleQueue[Any]()
    for _ in range(thread_count):
        Thread(target=_serve_tasks, args=(tasks,), name="autobid", daemon=True).start()
    return tasks


def _serve_tasks(tasks: SimpleQueue[Any]) -> None:
    while True:
        _run_task(*tasks.get())


def _run_task(
    replies: SimpleQueue[Exception | None], kernel: Callable[..., None], *args: Any
) -> None:
    try:
        kernel(*args)
    except Exception as error:
        replies.put(error)
    else:
        replies.put(None)
