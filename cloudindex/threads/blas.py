"""Keeping BLAS to one thread while our work runs, and giving the host its own setting back.

Our matrices are small, and BLAS's threads spin as they wait for each other. Under our own threads, or beside
other busy processes, that costs many times the work itself.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from cloudindex.threads.gate import GATE
from cloudindex.threads.interrupts import scope

# Each brings a BLAS of its own, and may be imported long after numpy.
_PACKAGES = ("scipy.linalg", "faiss", "cv2")
_SETTERS = [
    f"{prefix}openblas_set_num_threads{end}" for prefix in ("", "scipy_") for end in ("", "64_", "_64")
]


class _Library(NamedTuple):
    path: str
    get: Callable[[], int]
    set: Callable[[int], object]
    shared: bool  # whether its setting is the whole process's, as in numpy's and SciPy's wheels


@cache
def _libraries(loaded: tuple[bool, ...]) -> list[_Library]:
    """The BLAS libraries in this process. Finding them takes milliseconds, so `loaded` says when to."""
    from threadpoolctl import ThreadpoolController

    return [_library(each) for each in ThreadpoolController().select(user_api="blas").lib_controllers]


def _library(controller: Any) -> _Library:
    if controller.internal_api == "openblas" and controller.threading_layer == "pthreads":
        # threadpoolctl would bind this setting to the first thread that changes it, and ignore the host's.
        setter = next(name for name in _SETTERS if hasattr(controller.dynlib, name))
        return _Library(controller.filepath, controller.get_num_threads, controller.dynlib[setter], True)
    return _Library(controller.filepath, controller.get_num_threads, controller.set_num_threads, False)


_Lowered = dict[str, tuple[_Library, int]]  # by path: each library, with the number of threads that it had

_lock = threading.RLock()  # taken inside the gate, since a fork stops the threads that a setting may start
_users: set[object] = set()
_shared: _Lowered = {}


@scope
def serial_blas() -> Iterator[None]:
    """Within this block, BLAS uses one thread. A setting of the whole process returns after its last user."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        yield
        return
    user = object()
    own: _Lowered = {}
    try:
        try:
            _lower(user, own)
            yield
        finally:
            _restore(user, own)
    finally:
        _restore(user, own)  # in case the first was interrupted


def _lower(user: object, own: _Lowered) -> None:
    libraries = _libraries(tuple(map(sys.modules.__contains__, _PACKAGES)))
    with GATE, _lock:
        _users.add(user)
        for library in libraries:
            if (threads := library.get() or 1) > 1:
                (_shared if library.shared else own)[library.path] = library, threads
                library.set(1)


def _restore(user: object, own: _Lowered) -> None:
    with GATE, _lock:
        _users.discard(user)
        for lowered in (own,) if _users else (own, _shared):
            for library, threads in lowered.values():
                if library.get() == 1:  # Otherwise the host has chosen another number meanwhile.
                    library.set(threads)
            lowered.clear()


def _start_afresh() -> None:
    """Give a forked child the host's setting back, since it has none of the threads that were users."""
    global _lock
    _lock = threading.RLock()
    _users.clear()
    _restore(None, {})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
