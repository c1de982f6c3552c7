"""Spreading work over threads, beside the threads of libraries and beside forks."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from cloudindex.threads.blas import serial_blas
from cloudindex.threads.gate import GATE
from cloudindex.threads.pool import on_new_thread, thread_pool

__all__ = ["GATE", "cores", "map_chunks", "parallel_faiss", "process_lock", "serial_blas", "serial_faiss"]

T = TypeVar("T")

_locks: dict[tuple[int, str], threading.Lock] = {}


def process_lock(name: str) -> threading.Lock:
    """The lock with this name, for a `with` statement. A forked child has its own, which nobody holds."""
    return _locks.setdefault((os.getpid(), name), threading.Lock())


def cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_chunks(work: Callable[[Any], Iterable[T]], items: Sequence[Any] | Any, size: int = 32) -> list[T]:
    """Call `work` on slices of `size` items, on a thread for each core, and join its results in order."""

    def run(chunk: Any) -> list[T]:
        with serial_blas():
            return list(work(chunk))

    chunks = [items[start : start + size] for start in range(0, len(items), size)]
    if len(chunks) <= 1:
        return run(chunks[0]) if chunks else []
    with thread_pool(cores()) as pool:
        tasks = [pool.submit(run, chunk) for chunk in chunks]
        return [result for task in tasks for result in task.result()]


def serial_faiss(call: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call faiss on this thread alone. Its threads spin on a busy machine, and hang in a forked child.

    OpenMP's setting belongs to the calling thread, and faiss's BLAS follows it.
    """
    import faiss

    before = faiss.omp_get_max_threads()
    if before == 1:
        return call(*arguments, **options)
    try:
        faiss.omp_set_num_threads(1)
        result = call(*arguments, **options)
        faiss.omp_set_num_threads(before)
    except BaseException:  # Unlike `finally`, this also covers an interrupt in the line above.
        faiss.omp_set_num_threads(before)
        raise
    return result


def parallel_faiss(call: Callable[..., T], *arguments: Any) -> T:
    """Call faiss on all cores. It runs on a new thread, whose OpenMP team no fork has broken."""
    return on_new_thread(call, *arguments)
