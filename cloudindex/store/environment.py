"""One LMDB environment for each data folder in a process, safe across threads, growth and forks."""

import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import lmdb

from cloudindex.errors import BusyError, CloudIndexError, StorageError
from cloudindex.store.folder import READERS, damaged, disk_errors, usable_lock
from cloudindex.threads import GATE, process_lock

MIN_MAP = 64 << 20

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
    with GATE, process_lock("environments"):
        _watch_forks()
        status = os.stat(folder / "data.mdb")
        identity = status.st_dev, status.st_ino
        environment = _environments.get(identity)
        if environment is None:
            environment = _environments[identity] = Environment(folder, status.st_size)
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
    def __init__(self, folder: Path, size: int) -> None:
        self.locked = usable_lock(folder)
        self.writable = self.locked and os.access(folder / "data.mdb", os.W_OK)
        with lmdb_errors(folder.parent):
            self.lmdb = self._open(folder, max(MIN_MAP, 2 * size))

    def _open(self, folder: Path, map_size: int) -> Any:
        options = {"map_size": map_size, "readonly": not self.writable, "lock": self.locked, "create": False}
        for pause in (0.001, 0.01, 0.1):  # Opening can race with another's closing.
            with suppress(lmdb.Error):
                return open_lmdb(folder, **options)
            time.sleep(pause)
        return open_lmdb(folder, **options)

    def grow(self, folder: Path) -> None:
        """Double the map, beyond whatever another process has written."""
        GATE.drain()
        try:
            with lmdb_errors(folder.parent), disk_errors(folder.parent):
                size = os.stat(folder / "data.mdb").st_size
                self.lmdb.set_mapsize(2 * max(self.lmdb.info()["map_size"], size))
        finally:
            GATE.reopen()
