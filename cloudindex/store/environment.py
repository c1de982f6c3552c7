"""One LMDB environment for each data folder in a process, safe across threads, growth and forks."""

import logging
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb

from cloudindex.errors import BusyError, CloudIndexError, ReadOnlyError, StorageError
from cloudindex.store import platforms
from cloudindex.store.folder import DATA, READERS, damaged, disk_errors
from cloudindex.store.locks import can_list_readers
from cloudindex.store.seal import read_seal, write_seal
from cloudindex.threads import GATE, process_lock
from cloudindex.threads.interrupts import scope

MIN_MAP = 64 << 20  # bytes of address space, in which a first build of some 10,000 images never has to grow
OPENING_PAUSES = (0.001, 0.01, 0.1)  # seconds between tries, since opening can race with another's closing

log = logging.getLogger(__name__)

_environments: "dict[tuple[int, int], weakref.ref[Environment]]" = {}  # by the data file's device and inode


def shared_environment(folder: Path, sound: bool) -> "Environment":
    """A data folder's open environment. LMDB refuses a second in one process, so all handles share it.

    It closes when the last of them lets go. `sound` says whether its file has passed `check_data`.
    """
    with GATE, process_lock("environments"):
        for identity in [identity for identity, held in _environments.items() if held() is None]:
            del _environments[identity]
        status = os.stat(folder / DATA)
        held = _environments.get((status.st_dev, status.st_ino))
        environment = (held and held()) or Environment()
        _environments[status.st_dev, status.st_ino] = weakref.ref(environment)  # before anything is open
        environment.sound = sound
        if environment.lmdb is None:
            environment.open(folder)
        return environment


def open_lmdb(folder: Path, **options: Any) -> Any:
    """Open a data folder with the options that every opening of it must share."""
    return lmdb.open(os.fsencode(folder), max_readers=READERS, max_spare_txns=0, mode=0o666, **options)


@contextmanager
def lmdb_errors(index: Path) -> Iterator[None]:
    """Raise LMDB's errors as ours."""
    try:
        yield
    except lmdb.Error as error:
        raise translate(error, index) from None


def translate(error: lmdb.Error, index: Path) -> CloudIndexError:
    """Our error for one of LMDB's."""
    if isinstance(error, lmdb.ReadersFullError):
        return BusyError(f"more than {READERS} queries are reading {index} at once: try again")
    if isinstance(error, lmdb.LockError):
        return _same_number(index)
    if isinstance(error, lmdb.MemoryError):
        return StorageError(f"can't map the index at {index} ({error}): raise this process's memory limit")
    if type(error) is lmdb.Error or isinstance(error, lmdb.DiskError | lmdb.ReadonlyError):
        return StorageError(
            f"can't use the index at {index} ({error}); is the disk full? All commits are kept"
        )
    return damaged(index, str(error))


def _same_number(index: Path) -> BusyError:
    return BusyError(
        f"a process in another container uses {index} under the same PID as this one, {os.getpid()}, so this "
        "one can read it but not write: let the containers share a PID namespace (docker run --pid=...), or "
        "start this program under another PID"
    )


class Environment:
    """An LMDB environment, and what this process may do with it. Only `lmdb` refers to LMDB's object."""

    lmdb: Any = None  # None until it is open, and again in a forked child
    listed = False  # whether writers can see our readers in the lock file, and so spare their pages
    writable = False
    sound = False  # whether the data file has passed `check_data`, and so may be sealed
    number_taken = False  # whether the lock file has another process under our PID

    def open(self, folder: Path) -> None:
        """Open it, with room in the map for as much again as it holds."""
        self.listed, self.number_taken = can_list_readers(folder), False
        with lmdb_errors(folder.parent):
            try:
                self._open_patiently(folder)
            except lmdb.LockError:
                log.info("%s", _same_number(folder.parent))
                self.listed, self.number_taken = False, True
                self._open_patiently(folder)
        self._resize(folder, 0)

    def _open_patiently(self, folder: Path) -> None:
        self.writable = self.listed and os.access(folder / DATA, os.W_OK)
        options = {"readonly": not self.writable, "lock": self.listed, "create": False}
        for pause in (*OPENING_PAUSES, None):
            try:
                self.lmdb = open_lmdb(folder, map_size=os.path.getsize(folder / DATA), **options)
                return
            except lmdb.Error as error:
                if pause is None:
                    raise
                log.debug("trying again to open %s: %s", folder, error)
                time.sleep(pause)

    def refusal(self, index: Path) -> CloudIndexError:
        """The error that says why it is not writable."""
        if self.number_taken:
            return _same_number(index)
        return ReadOnlyError(f"can't write to {index}: check its permissions, and that its disk has room")

    def grow(self, folder: Path, full: bool = False) -> None:
        """Enlarge the map to hold what others have written, and double it if a write found it `full`."""
        with scope(GATE.shutting)():
            if self.lmdb:
                self._resize(folder, 2 * self.lmdb.info()["map_size"] if full else 0)

    def _resize(self, folder: Path, least: int) -> None:
        """Size the map by the pages in use. On Windows the file is as long as the map, so its length is no
        guide; it must not be shortened under other processes, and only a writer's map may be longer."""
        with lmdb_errors(folder.parent), disk_errors(folder.parent):
            size, mapped = os.path.getsize(folder / DATA), self.lmdb.info()["map_size"]
            if self.writable or not platforms.WINDOWS:
                used = (self.lmdb.info()["last_pgno"] + 1) * self.lmdb.stat()["psize"]
                size = max(size, least, MIN_MAP, 1 << (2 * used - 1).bit_length())
            try:
                if size > mapped:
                    self.lmdb.set_mapsize(size)
            except lmdb.Error:
                self.lmdb = None  # It is unusable now, and the next call opens it again.
                raise
            if self.writable and self.sound and os.path.getsize(folder / DATA) == size:
                write_seal(folder, read_seal(folder).commit)  # Mapping it has changed its length or date.


def _drop_inherited() -> None:
    """Let go of the environments in a forked child. Closing them would free the parent's reader slots."""
    while _environments:
        if environment := _environments.popitem()[1]():
            environment.lmdb = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited)
