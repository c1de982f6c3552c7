"""Describing many images on an executor, in order and in bounded memory."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, wait
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from PIL import Image

from cloudindex.checks import check_integer
from cloudindex.clouds.cloud import Cloud
from cloudindex.describe import detach
from cloudindex.errors import ArgumentError, ImageError, UnavailableError
from cloudindex.ingest.describing import describe_jobs
from cloudindex.ingest.jobs import Described, Job, Refused, Result
from cloudindex.recipe import Pipeline
from cloudindex.threads import cores, serial_blas
from cloudindex.threads.pool import import_executor, thread_pool

MAX_BATCH = 16  # images whose arrays stay in the processor's cache together
MAX_BATCH_BYTES = 16 << 20  # of images that came in memory, which bounds what waits in the queue
BATCH_SECONDS = 0.1  # long beside the cost of handing a task over, and short beside a person's patience
BATCHES_A_WORKER = 3  # submitted at once, so that no worker runs dry during a commit
DASK_POLL_SECONDS = 1.0  # between looks at whether a Dask client is still connected

Progress = Callable[[int, int | None], object]  # images done, and of how many if that is known


@dataclass(frozen=True)
class Workers:
    """Where a write describes its images, and whom it tells how far it is."""

    executor: Executor | None = None
    count: int | None = None  # threads of our own, or how many tasks the executor can run at once
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.count is not None:
            check_integer("workers", self.count, 1)
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise ArgumentError(
                f"executor must be a concurrent.futures.Executor; got {type(self.executor).__name__}"
            )


def describe_all(
    pipeline: Pipeline, jobs: Iterable[Job], given: Workers
) -> Generator[list[tuple[Job, Result]], None, None]:
    """Describe the jobs, and yield them in batches, in order, each with its result.

    Threads are the default, since decoding releases the GIL and they need no `__main__` guard.
    """
    import_executor("process")  # for scikit-learn
    workers, pace = given.count or cores(), _Pace()
    batches = _batches(jobs, pace)
    first = list(islice(batches, 2))
    if len(first) < 2 and given.executor is None:
        yield from (list(zip(batch, _work(pipeline, batch)[0], strict=True)) for batch in first)
        return
    submitted: deque[tuple[list[Job], Any]] = deque()

    def oldest() -> list[tuple[Job, Result]]:
        batch, future = submitted[0]
        results, seconds = _result_of(future, given.executor)
        submitted.popleft()
        pace.follow(len(batch), seconds)
        return list(zip(batch, results, strict=True))

    # Once glibc has freed a block this large, it keeps smaller ones in place of faulting them in anew.
    np.empty(16 << 20, np.uint8)
    with thread_pool(workers) as threads:  # It starts none unless it is used.
        try:
            for batch in chain(first, batches):
                submitted.append((batch, _submit(given.executor or threads, pipeline, batch)))
                while submitted and (len(submitted) >= BATCHES_A_WORKER * workers or submitted[0][1].done()):
                    yield oldest()
            while submitted:
                yield oldest()
        finally:
            for _, future in submitted:
                future.cancel()


def _submit(executor: Any, pipeline: Pipeline, batch: list[Job]) -> Any:
    try:
        return executor.submit(_work, pipeline, batch)
    except Exception as error:
        if isinstance(error, RuntimeError | OSError) or _is_of_executor(error):
            raise _executor_failed(error) from error
        raise


def _result_of(future: Any, executor: Executor | None) -> tuple[list[Result], float]:
    """A batch's results. An error of the caller's own extractor passes as it is."""
    client = (
        getattr(executor, "_client", None) if type(executor).__module__.startswith("distributed") else None
    )
    try:
        while client and not future.done() and not wait([future], DASK_POLL_SECONDS).done:
            if client.status != "running":  # Dask never answers a task that came as it lost its scheduler.
                raise CancelledError
        return future.result()
    except BaseException as error:  # asyncio's CancelledError is no Exception.
        if _is_of_executor(error):
            raise _executor_failed(error) from error
        raise


def _is_of_executor(error: BaseException) -> bool:
    """Whether an error is an executor's own. Those are known by module, so that Dask is not imported."""
    modules = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    return bool(modules & {"concurrent", "asyncio", "distributed"})


def _executor_failed(error: BaseException) -> UnavailableError:
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
        return UnavailableError(
            "a worker died, perhaps for lack of memory: all commits are kept, so try fewer workers"
        )
    return UnavailableError(
        f"the executor stopped, or lost its scheduler ({error!r:.200}): "
        "all commits are kept, so start it and try again"
    )


@dataclass
class _Pace:
    """The batch size, which follows how long images take, so that commits and Ctrl-C stay prompt."""

    size: int = 1

    def follow(self, images: int, seconds: float) -> None:
        fitting = int(BATCH_SECONDS * images / max(seconds, 1e-6))
        self.size = max(1, min(fitting, 2 * self.size, MAX_BATCH))


def _work(pipeline: Pipeline, batch: list[Job]) -> tuple[list[Result], float]:
    """A worker's task: one batch's results, and the seconds that they took."""
    start = time.perf_counter()
    with serial_blas():
        return describe_jobs(pipeline, batch), time.perf_counter() - start


def _batches(jobs: Iterable[Job], pace: _Pace) -> Iterator[list[Job]]:
    """Group the jobs, with their images detached from whatever the caller may change or close."""
    batch: list[Job] = []
    held = 0
    for job in jobs:
        try:
            ready = job.source is not None or isinstance(job.image, Described | Refused)
            image = job.image if ready else detach(job.image)
        except (ImageError, ArgumentError) as error:
            image = Refused(error)
        batch.append(job if image is job.image else replace(job, image=image))
        held += _size(image)
        if len(batch) >= pace.size or held >= MAX_BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _size(image: Any) -> int:
    """About how many bytes a detached image holds."""
    if isinstance(image, Image.Image):
        return 4 * image.width * image.height
    content = image.points if isinstance(image, Cloud) else image
    return len(content) if isinstance(content, bytes) else getattr(content, "nbytes", 0)
