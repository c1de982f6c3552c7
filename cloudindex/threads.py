"""Spreading array work over the cores, and keeping libraries from doing so underneath it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import cv2

T = TypeVar("T")

_lock, _limits = threading.Lock(), ExitStack()
_users = 0


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_chunks(work: Callable[[Any], Iterable[T]], items: Sequence[Any] | Any, size: int = 32) -> list[T]:
    """The results of `work` on slices of `items`, joined in order."""
    chunks = [items[start : start + size] for start in range(0, len(items), size)]
    if len(chunks) <= 1:
        return [result for chunk in chunks for result in work(chunk)]
    with serial_libraries(), ThreadPoolExecutor(cores()) as pool:
        return [result for results in pool.map(work, chunks) for result in results]


@contextmanager
def serial_libraries() -> Iterator[None]:
    """The threads of BLAS and OpenCV, under ours, spin against each other. Their limits are the whole
    process's, so they are put back when the last user leaves."""
    global _users
    with _lock:
        if not _users and os.environ.get("OPENBLAS_NUM_THREADS") != "1":
            from threadpoolctl import threadpool_limits

            _limits.enter_context(threadpool_limits(1, "blas"))
        if not _users and cv2.getNumThreads() > 1:
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


def serial_faiss(call: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """OpenMP hangs in the child of a process that has used it, unless it keeps to one thread."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return call(*arguments, **options)
    finally:
        faiss.omp_set_num_threads(before)


def parallel_faiss(call: Callable[..., T], *arguments: Any) -> T:
    """A new thread has an OpenMP team of its own, which no fork has broken."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, *arguments).result()
