"""A pool of threads that Ctrl-C can't wedge, and that works after the main thread has ended.

`ThreadPoolExecutor` has neither property: it refuses work once the main thread is gone, and its futures, like
`Thread.start`, wait on conditions whose locks an interrupt can leave held.
"""

import _thread
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from cloudindex.threads.interrupts import scope

T = TypeVar("T")


class Task(Generic[T]):
    """One call that was given to a pool. Its methods are named as those of a `Future`."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._call: Callable[[], T] | None = call
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        call, self._call = self._call, None
        try:
            if call:
                self._value = call()
        except BaseException as error:
            self._error = error
        self._unfinished.release()

    def cancel(self) -> None:
        """Do not make the call, unless it has begun."""
        self._call = None

    def done(self) -> bool:
        return not self._unfinished.locked()

    def result(self) -> T:
        """Wait for the call, and return or raise what it did."""
        with self._unfinished:
            if self._error is None:
                return self._value
            try:
                raise self._error
            finally:
                self._error = None  # Its traceback refers to this task, and would be freed late.


class Pool:
    """Threads that start as they are needed. Get one from `thread_pool`."""

    def __init__(self, size: int) -> None:
        self.size, self.stopped = size, False
        self.queue: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self.working: list[threading.Lock] = []  # one for each thread, held while it runs a task

    def submit(self, call: Callable[..., T], *arguments: Any) -> Task[T]:
        """Queue a call for the next free thread."""
        task = Task(partial(call, *arguments))
        self.queue.put(task)
        if len(self.working) < self.size:
            self.working.append(threading.Lock())
            _thread.start_new_thread(self._serve, (self.working[-1],))
        return task

    def _serve(self, working: threading.Lock) -> None:
        while task := self.queue.get():
            with working:
                if not self.stopped:
                    task.run()
        self.queue.put(None)  # for the next thread


@scope
def thread_pool(size: int) -> Iterator[Pool]:
    """A pool of up to `size` threads. At the end, running tasks are waited for, and the others dropped."""
    pool = Pool(size)
    try:
        yield pool
    finally:
        pool.stopped = True
        pool.queue.put(None)
        for working in pool.working:
            with working:
                pass


def on_new_thread(call: Callable[..., T], *arguments: Any) -> T:
    """Make a call on a thread that ends with it, and wait."""
    with thread_pool(1) as pool:
        return pool.submit(call, *arguments).result()


@cache
def import_executor(kind: str) -> None:
    """Import Python's "thread" or "process" executor, for libraries that import it and do not use it for us.

    Once the main thread has ended, that import fails, since it is too late to register a hook for that event.
    """
    try:
        import_module(f"concurrent.futures.{kind}")
    except RuntimeError:
        names = vars(threading)
        register = names["_register_atexit"]
        try:
            names["_register_atexit"] = lambda *_: None
            import_module(f"concurrent.futures.{kind}")
        finally:
            names["_register_atexit"] = register


import_executor("thread")  # for tifffile
