"""One budget of memory for all the pictures that are being decoded at once.

Claims queue in order of time, and each goes ahead when it fits beside all earlier ones. There is no lock
and no counter to leave wrong: a waiting thread adds up the open claims again every few milliseconds.
"""

import io
import itertools
import logging
import mmap
import os
import threading
import time
import weakref
from typing import IO, Any

import numpy as np

from cloudindex.errors import ImageError

logger = logging.getLogger(__name__)

VARIABLE = "CLOUDINDEX_DECODE_MB"
DEFAULT_MB = 2560  # enough for one JPEG, PNG or WebP of any kind at the pixel limit
UNCOUNTED = 1 << 20  # bytes. Less than a worker's own stack and buffers, and not worth a place in the queue.
POLL_SECONDS = 0.005
ABANDONED_SECONDS = 10.0  # A reader of tiles that has asked for none for so long may never come back.
MAX_PROCESSES = 1024

_claims: "dict[int, weakref.ref[Claim]]" = {}
_numbers = itertools.count()
_shared: "SharedBudget | None" = None


def budget_bytes() -> int:
    """The size of the budget, which the environment may set."""
    text = os.environ.get(VARIABLE) or str(DEFAULT_MB)
    if not text.isdecimal():
        raise ImageError(f"{VARIABLE} must be a whole number of megabytes", transient=True)
    return int(text) << 20


class Claim(io.IOBase):
    """A share of the budget: `with Claim() as claim: claim.take(size)`.

    It is a file object because those are closed by C code, which no KeyboardInterrupt can cut short,
    and also when they are dropped.
    """

    size = 0
    since = 0  # the place in the queue. Zero, while it is being chosen, is ahead of everyone.
    thread: int | None = None
    paused_at: float | None = None  # when its reader last handed over a tile, if it has not come back
    kept: Any = None  # what the memory holds, if anyone who needs the room may discard it

    def take(self, size: int) -> None:
        """Wait until `size` bytes are free, and hold them until this claim is closed."""
        if size <= UNCOUNTED:
            return
        limit = budget_bytes()
        if size > limit:
            raise ImageError(
                f"decoding it needs {(size >> 20) + 1:,} MB, and the budget is {limit >> 20:,} MB: raise "
                f"{VARIABLE}, or save it as a tiled TIFF, which is read piece by piece",
                transient=True,
            )
        thread = threading.get_ident()
        # Two threads that each held one claim and waited for a second would wait for each other.
        may_wait = not any(claim.thread == thread for claim in _open_claims())
        self.size, self.thread = size, thread
        _claims[next(_numbers)] = weakref.ref(self)
        _publish()
        self.since = time.monotonic_ns()
        _publish()
        while self._bytes_ahead() + size > limit:
            if spare := [claim for claim in _open_claims() if claim.kept is not None]:
                spare[0].close()
            elif may_wait:
                time.sleep(POLL_SECONDS)
            else:
                logger.debug("a thread that is reading two pictures at once passes the memory budget")
                return

    def hand_over(self, kept: Any, size: int) -> "Claim":
        """A claim that outlives this one and holds `kept`, until it is dropped or another needs the room."""
        successor = Claim()
        successor.kept, successor.since, successor.size = kept, self.since, size
        _claims[next(_numbers)] = weakref.ref(successor)
        return successor

    def flush(self) -> None:
        """Give the memory back. `close` calls this, and counts as done even if this is interrupted."""
        if self.size:
            self.size, self.kept = 0, None
            _publish()

    def _bytes_ahead(self) -> int:
        place = (self.since, id(self))
        here = sum(claim.size for claim in _open_claims() if (claim.since, id(claim)) < place)
        return here + (_shared.bytes_ahead(self.since) if _shared else 0)


def _open_claims() -> list[Claim]:
    found = []
    for number, reference in _claims.copy().items():
        claim = reference()
        if claim is None or claim.closed or not claim.size:
            _claims.pop(number, None)
        elif (paused_at := claim.paused_at) is None or time.monotonic() - paused_at < ABANDONED_SECONDS:
            found.append(claim)
    return found


def _publish() -> None:
    if _shared:
        # Other processes could not discard what this one keeps, and would wait for ever.
        claims = [claim for claim in _open_claims() if claim.kept is None]
        _shared.publish(
            min((claim.since for claim in claims), default=0), sum(claim.size for claim in claims)
        )


class SharedBudget:
    """One budget for forked workers. Make it before forking, and call `join` in each worker.

    Each worker has a row in a shared table, and locks one byte of a file to show that it is alive.
    The system drops that lock when the worker dies, however it dies.
    """

    def __init__(self) -> None:
        import tempfile

        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._table = np.frombuffer(mmap.mmap(-1, 16 * MAX_PROCESSES), np.int64).reshape(-1, 2)
        self._row = -1

    def join(self) -> None:
        """Count this process's pictures against the shared budget from now on."""
        global _shared
        self._row = next(row for row in range(MAX_PROCESSES) if self._lock(row))
        _shared = self
        _publish()

    def publish(self, since: int, size: int) -> None:
        """Show the other workers this one's place in the queue, and its claim."""
        self._table[self._row] = since, size

    def bytes_ahead(self, since: int) -> int:
        """What living workers claimed before this time."""
        import fcntl

        total = 0
        for row in np.flatnonzero(self._table[:, 1]).tolist():
            their_since, size = self._table[row].tolist()
            if (their_since, row) < (since, self._row) and row != self._row:
                if self._lock(row):
                    self._table[row] = 0
                    fcntl.lockf(self._file, fcntl.LOCK_UN, 1, row)
                else:
                    total += size
        return total

    def _lock(self, row: int) -> bool:
        import fcntl

        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, row)
        except (BlockingIOError, PermissionError):
            return False
        return True


def _start_afresh() -> None:
    """Forget all claims in a forked child, which has none of their threads, and no row of its own."""
    global _shared
    _shared = None
    _claims.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
