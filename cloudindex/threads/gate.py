"""Keeping forks, and the resizing of memory maps, apart from the work that they would break."""

import os
import threading
from collections.abc import Generator
from functools import partial
from itertools import takewhile
from operator import methodcaller
from typing import Any

from cloudindex.threads.interrupts import Delegated

FIRST_PATIENCE = 0.05  # seconds that shutting waits for one thread: longer than nearly any query


class _Gate:
    """Any number of threads may be inside `with GATE`, as they are in a transaction or a call into BLAS.

    Being inside is holding a lock that belongs to the thread, and shutting the gate is holding all of those.
    So there is no count for an exception to leave wrong. A thread may enter twice.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all threads, as a forked child must."""
        self._locks: dict[int, Any] = {}  # by thread. The system reuses its numbers, so they stay few.
        self._joining = threading.RLock()

    def _own_lock(self) -> Any:
        thread = threading.get_ident()
        if thread not in self._locks:
            with self._joining:
                self._locks[thread] = threading.RLock()
        return self._locks[thread]

    __enter__: Any = Delegated(lambda self: self._own_lock().__enter__)
    __exit__: Any = Delegated(lambda self: self._own_lock().__exit__)

    def shutting(self) -> Generator[None, None, None]:
        """Yield once no other thread is inside, and keep them out until the generator is closed.

        A thread that is inside may be waiting for one that is kept out. So when one is slow to leave,
        all are let in again, and the next try is twice as patient.
        """
        patience = FIRST_PATIENCE
        while True:
            held: list[Any] = []
            releasing = map(methodcaller("release"), held)
            with self._joining:
                locks = list(self._locks.values())
                try:  # One call into C takes and notes all the locks, and one gives them back.
                    held.extend(takewhile(methodcaller("acquire", timeout=patience), locks))
                    if len(held) == len(locks):
                        yield
                        return
                finally:
                    list(releasing)
            patience *= 2


GATE = _Gate()

_shut_for_fork = threading.local()


def _before_fork() -> None:
    _shut_for_fork.generator = GATE.shutting()
    next(_shut_for_fork.generator)


if hasattr(os, "register_at_fork"):
    _reopen = partial(setattr, _shut_for_fork, "generator", None)  # Dropping a generator closes it.
    os.register_at_fork(before=_before_fork, after_in_parent=_reopen, after_in_child=_reopen)
    os.register_at_fork(after_in_child=GATE.reset)
