"""Run jobs in this process, on worker processes or on Ray, with identical results."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import psutil

from autobid_env.base.seeds import format_seeds
from autobid_env.base.settings import check_count
from autobid_env.utils.imports import import_optional
from autobid_env.utils.types import Array

LOOKAHEAD_JOBS_PER_WORKER = 4
"""Limits how far jobs run ahead of the next result to yield, since results wait in memory."""
PARENT_POLL_SECONDS = 0.2


class Job(NamedTuple):
    """A unit of work that can run in another process."""

    label: str
    """The names of its policies, for the progress bar and error messages."""
    seeds: Array
    """The seeds of its episodes."""
    run: Callable[[], Any]


class WorkerError(RuntimeError):
    """A worker process died, or a job could not be sent to one."""


type SubmitFunction = Callable[[bytes], Future[Any]]
"""Starts a pickled job."""


class _WorkerPool(NamedTuple):
    submit_functions: list[SubmitFunction]
    """Each has at most one running job, so that a crash identifies its job."""
    crash_exceptions: tuple[type[BaseException], ...]
    """The exception types that report a dead worker."""


def run_groups(
    groups: Sequence[Sequence[Job]], workers: int, ray: str | None, progress: bool
) -> list[list[Any]]:
    """Return the result of each job, in the same nested structure as `groups`."""
    jobs = [job for group in groups for job in group]
    results = deque(stream_results(jobs, workers, ray, progress))
    return [[results.popleft() for _ in group] for group in groups]


def stream_results(
    jobs: Sequence[Job], workers: int, ray: str | None, progress: bool
) -> Generator[Any]:
    """Yield the result of each job, in order. The first failure cancels the remaining jobs."""
    if check_count("workers", workers) > 1 and ray is not None:
        raise ValueError(f"give either workers or ray, not both: workers={workers}, ray={ray!r}")
    worker_count = min(workers, len(jobs))
    if ray is None and worker_count <= 1:
        results = (job.run() for job in jobs)
    else:
        results = _run_remote_jobs(jobs, worker_count, ray)
    with closing(results):
        if progress and sys.stderr and sys.stderr.isatty():
            yield from _show_progress(jobs, results)
        else:
            yield from results


def _show_progress(jobs: Sequence[Job], results: Iterator[Any]) -> Iterator[Any]:
    """Yield `results` under a progress bar. Even a disabled bar starts a process for its lock."""
    from tqdm import tqdm

    episode_count = sum(len(job.seeds) for job in jobs)
    with tqdm(total=episode_count, unit=" episodes", leave=False) as progress_bar:
        for job, result in zip(jobs, results, strict=True):
            progress_bar.set_description(job.label[:30], refresh=False)
            progress_bar.update(len(job.seeds))
            yield result


def _run_remote_jobs(jobs: Sequence[Job], worker_count: int, ray: str | None) -> Generator[Any]:
    with _start_processes(worker_count) if ray is None else _connect_to_ray(ray) as pool:
        pending_indices, idle_functions = deque(range(len(jobs))), list(pool.submit_functions)
        lookahead = LOOKAHEAD_JOBS_PER_WORKER * len(idle_functions)
        running_jobs: dict[Future[Any], tuple[int, SubmitFunction]] = {}
        results: dict[int, Any] = {}
        next_index = 0
        while next_index < len(jobs):
            while (
                pending_indices and idle_functions and pending_indices[0] < next_index + lookahead
            ):
                index, submit = pending_indices.popleft(), idle_functions.pop()
                running_jobs[submit(_pickle_job(jobs[index]))] = index, submit
            timeout = 0 if next_index in results else None
            completed_futures = wait(running_jobs, timeout, return_when=FIRST_COMPLETED).done
            for future in completed_futures:
                index, submit = running_jobs.pop(future)
                results[index] = _get_result(future, jobs[index], pool)
                idle_functions.append(submit)
            if not completed_futures:
                yield results.pop(next_index)
                next_index += 1


def _pickle_job(job: Job) -> bytes:
    try:
        return cloudpickle.dumps(job.run)
    except Exception as error:
        hint = (
            "Put `from __future__ import annotations` at the top of its file"
            if isinstance(error, NameError)
            else "Create that object in the policy's `start`"
        )
        raise WorkerError(
            f"cannot send {job.label} to a worker: {error}. {hint}, or use workers=1"
        ) from error


def _run_pickled_job(pickled_job: bytes) -> Any:
    return cloudpickle.loads(pickled_job)()


def _get_result(future: Future[Any], job: Job, pool: _WorkerPool) -> Any:
    error = future.exception()
    if isinstance(error, pool.crash_exceptions):
        raise WorkerError(
            f"a worker died while running {job.label} on {format_seeds(job.seeds)}. "
            "It crashed, was killed, or ran out of memory"
        ) from error
    if error:
        raise getattr(error, "cause", error)  # Ray stores the original exception in `cause`.
    return future.result()


@contextmanager
def _start_processes(worker_count: int) -> Iterator[_WorkerPool]:
    import loky

    executors = [
        loky.ProcessPoolExecutor(
            1,
            timeout=60,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env={"OMP_NUM_THREADS": "1"},
        )
        for _ in range(worker_count)
    ]
    try:
        yield _WorkerPool(
            [partial(executor.submit, _run_pickled_job) for executor in executors],
            (loky.process_executor.TerminatedWorkerError,),
        )
    finally:
        for executor in executors:
            executor.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int) -> None:
    """Leave SIGINT to the parent, and keep a policy's prints out of the parent's stdout."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Poll the parent process, which cannot stop its workers after SIGTERM or SIGKILL."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)


@contextmanager
def _connect_to_ray(address: str) -> Iterator[_WorkerPool]:
    ray = import_optional("ray", extra="ray")
    owns_connection = not ray.is_initialized()
    if owns_connection:
        ray.init(address=address, logging_level="ERROR")
    task, exceptions = ray.remote(max_retries=0)(_run_pickled_job), ray.exceptions
    object_refs: dict[Future[Any], Any] = {}

    def submit_job(pickled_job: bytes) -> Future[Any]:
        for future in [future for future in object_refs if future.done()]:
            del object_refs[future]  # A reference keeps its result in Ray's object store.
        object_ref = task.remote(pickled_job)
        object_refs[future := object_ref.future()] = object_ref
        return future

    try:
        # More tasks than cores hide the network latency, and show an autoscaler the demand.
        task_count = 2 * int(ray.cluster_resources().get("CPU", 0)) + 2
        yield _WorkerPool(
            [submit_job] * task_count,
            (exceptions.WorkerCrashedError, exceptions.NodeDiedError, exceptions.OutOfMemoryError),
        )
    finally:
        for object_ref in object_refs.values():
            ray.cancel(object_ref, force=True)
        if owns_connection:
            ray.shutdown()
