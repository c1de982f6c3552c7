"""One LMDB environment for each data folder in a process, safe across threads, growth and forks."""

import os
import shutil
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import lmdb

from cloudindex.errors import BusyError, CloudIndexError, StorageError
from cloudindex.store.folder import damaged

MIN_MAP = 64 << 20
READERS = 1022  # queries at one instant, over all processes
_LOCK_BYTES = 64 * (READERS + 2)

_READ_EVERYTHING = """
import os, sys, lmdb
with lmdb.open(os.fsencode(sys.argv[1]), readonly=True, lock=sys.argv[2] == "True").begin() as transaction:
    for _ in transaction.cursor(): pass
"""


class _Gate:
    """Transactions pass together. Resizing a map, or forking, waits until none is left."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.mutex, self.opening = threading.Lock(), threading.Lock()
        self.changed = threading.Condition(self.mutex)
        self.inside, self.shut = 0, False

    def __enter__(self) -> None:
        with self.mutex:
            while self.shut:
                self.changed.wait()
            self.inside += 1

    def __exit__(self, *_: object) -> None:
        with self.mutex:
            self.inside -= 1
            if self.shut:
                self.changed.notify_all()

    def drain(self) -> None:
        with self.mutex:
            self.changed.wait_for(lambda: not self.shut)
            self.shut = True
            self.changed.wait_for(lambda: not self.inside)

    def reopen(self) -> None:
        with self.mutex:
            self.shut = False
            self.changed.notify_all()


GATE = _Gate()
_environments: "weakref.WeakValueDictionary[tuple[int, int], Environment]" = weakref.WeakValueDictionary()


@cache
def _watch_forks() -> None:
    def forget() -> None:
        # Closing an inherited environment would free the parent's reader slots. Dropping it is safe.
        for environment in list(_environments.values()):
            environment.lmdb = None
        _environments.clear()
        GATE.reset()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=GATE.drain, after_in_parent=GATE.reopen, after_in_child=forget)


def shared_environment(folder: Path) -> "Environment":
    """LMDB refuses a second open in one process, so handles share one until the last lets go."""
    with GATE, GATE.opening:
        _watch_forks()
        status = os.stat(folder / "data.mdb")
        identity = status.st_dev, status.st_ino
        environment = _environments.get(identity)
        if environment is None:
            environment = _environments[identity] = Environment(folder, status)
        environment.file = os.path.realpath(folder / "data.mdb")  # The index may have been moved.
        return environment


def open_lmdb(folder: Path, **options: Any) -> Any:
    return lmdb.open(os.fsencode(folder), max_readers=READERS, max_spare_txns=0, mode=0o666, **options)


@contextmanager
def lmdb_errors(index: Path) -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        raise translate(error, index) from None


def translate(error: lmdb.Error, index: Path) -> CloudIndexError:
    if isinstance(error, lmdb.ReadersFullError):
        return BusyError(f"more than {READERS} queries are reading {index} at once: try again")
    refusals = lmdb.DiskError, lmdb.MemoryError, lmdb.ReadonlyError, lmdb.LockError
    if type(error) is lmdb.Error or isinstance(error, refusals):
        return StorageError(
            f"can't use the index at {index} ({error}); is the disk full? All commits are kept"
        )
    return damaged(index, str(error))


class Environment:
    def __init__(self, folder: Path, status: os.stat_result) -> None:
        self.index, self.file, self.inode = folder.parent, os.fspath(folder / "data.mdb"), status.st_ino
        if status.st_size == 0:  # LMDB would take it for a new database.
            raise damaged(self.index, "its data file is empty")
        self.locked = _usable_lock(folder / "lock.mdb")
        self.writable = self.locked and os.access(self.file, os.W_OK)
        with lmdb_errors(self.index):
            self.lmdb = self._open(folder, max(MIN_MAP, 2 * status.st_size))
            needed = self._needed_size()
        self.size = os.stat(self.file).st_size
        # Reading past a cut file's end is a signal. But a writer killed before `extend` leaves a
        # short file that is whole, so another process finds out which this is.
        if self.size < needed:
            import subprocess

            probe = [sys.executable, "-c", _READ_EVERYTHING, str(folder), str(self.locked)]
            if self.size % 4096 or subprocess.run(probe, capture_output=True, check=False).returncode:
                self.lmdb.close()
                raise damaged(self.index, "its data file is cut short")
        self.size = min(self.size, needed)

    def _open(self, folder: Path, map_size: int) -> Any:
        options = {"map_size": map_size, "readonly": not self.writable, "lock": self.locked, "create": False}
        for pause in (0.001, 0.01, 0.1):  # Opening can race with another's closing.
            with suppress(lmdb.Error):
                return open_lmdb(folder, **options)
            time.sleep(pause)
        return open_lmdb(folder, **options)

    def _needed_size(self) -> int:
        return int((self.lmdb.info()["last_pgno"] + 1) * self.lmdb.stat()["psize"])

    def extend(self) -> None:
        """Make the file as long as its last page, so that its size shows a cut. Writers only."""
        needed = self._needed_size()
        if os.stat(self.file).st_size < needed:
            os.truncate(self.file, needed)
        self.size = needed

    def grow(self) -> None:
        """Double the map, beyond whatever another process has written."""
        try:
            GATE.drain()
            with lmdb_errors(self.index):
                self.lmdb.set_mapsize(2 * max(self.lmdb.info()["map_size"], os.stat(self.file).st_size))
        finally:
            GATE.reopen()


def _usable_lock(lock: Path) -> bool:
    """LMDB maps a sparse lock file, and touching that on a full disk is a signal. So fill it first."""
    with suppress(OSError), open(lock, "xb") as file:
        file.write(bytes(_LOCK_BYTES))
    if not os.access(lock, os.W_OK):
        return False
    return lock.stat().st_size >= _LOCK_BYTES or shutil.disk_usage(lock.parent).free > 16 * _LOCK_BYTES
