"""Forked workers, for programs that own their process. On small pictures, threads queue for the GIL."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

from cloudindex.checks import check_integer
from cloudindex.errors import UnavailableError
from cloudindex.images.budget import SharedBudget
from cloudindex.threads import cores
from cloudindex.threads.interrupts import scope

T = TypeVar("T")


def forked_workers(count: int | None = None) -> ProcessPoolExecutor:
    """Make an executor for `sync` and `add_many`, whose workers end with this process however it ends.

    Args:
        count: How many processes to fork, at the first task. By default, one for each core.

    Raises:
        UnavailableError: This system can't fork.
    """
    if "fork" not in multiprocessing.get_all_start_methods():
        raise UnavailableError("this system can't fork: leave executor= out, and threads are used")
    count = cores() if count is None else check_integer("workers", count, 1)
    return _Executor(count, multiprocessing.get_context("fork"), _start, (SharedBudget(),))


class _Executor(ProcessPoolExecutor):
    """Holds Ctrl-C back while workers start or stop. Python would lose it in a fork, or hang at its exit."""

    def submit(self, call: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        with _ctrl_c_postponed():
            return super().submit(call, *arguments, **options)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with _ctrl_c_postponed():
            super().shutdown(wait, cancel_futures=cancel_futures)


@scope
def _ctrl_c_postponed() -> Iterator[None]:
    """Handle Ctrl-C at the end of the block. A child that is forked in it ignores Ctrl-C from the start."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pressed: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


def _start(budget: SharedBudget) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    budget.join()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
