"""The two lock files: ours, which admits one writer, and LMDB's, which lists the readers."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from cloudindex.errors import BusyError
from cloudindex.store import platforms
from cloudindex.store.access import copy_access
from cloudindex.store.folder import DATA, LOCK, MARKER, READER_LOCK, READERS, disk_errors
from cloudindex.threads.interrupts import scope

POLL_SECONDS = 0.005  # about one small commit
_READER_LOCK_BYTES = 64 * (READERS + 2)  # LMDB's header, and a cache line for each reader

log = logging.getLogger(__name__)

_open_locks: set[IO[bytes]] = set()


@scope
def write_lock(path: Path, timeout: float) -> Iterator[IO[bytes]]:
    """Hold an index against all other writers, in any thread or process. Yields the open lock file."""
    with disk_errors(path):
        _create(path / LOCK, model=path / MARKER)
    deadline = time.monotonic() + timeout
    with _open(path) as file:
        try:
            _open_locks.add(file)
            with disk_errors(path):
                while not platforms.try_lock(file):
                    if time.monotonic() >= deadline:
                        raise BusyError(
                            f"another writer is using {path}: try again when it is done, or raise timeout="
                        )
                    time.sleep(POLL_SECONDS)
            try:
                yield file
            finally:
                if not file.closed:
                    platforms.unlock(file)
        finally:
            _open_locks.discard(file)


def _open(path: Path) -> IO[bytes]:
    try:
        return open(path / LOCK, "r+b", buffering=0)
    except OSError:
        with disk_errors(path):
            raise


def can_list_readers(data: Path) -> bool:
    """Whether this process may use LMDB's lock file in a data folder. It is made if it is missing.

    LMDB would make it sparse, and touching its mapping on a full disk is a signal. So it is filled here.
    """
    lock = data / READER_LOCK
    if os.access(data / DATA, os.W_OK):  # One that a mere reader made would keep the writers out.
        try:
            _create(lock, data / DATA, _READER_LOCK_BYTES)
        except OSError as error:
            log.info("can't make %s: %s", lock, error.strerror)
    if not os.access(lock, os.W_OK):
        return False
    return lock.stat().st_size >= _READER_LOCK_BYTES or shutil.disk_usage(data).free > 16 * _READER_LOCK_BYTES


def _create(target: Path, model: Path, size: int = 0) -> None:
    """Make a file of zeros if there is none. It appends, since another process may be using it already."""
    try:
        with open(target, "xb", opener=lambda name, flags: os.open(name, flags | os.O_APPEND, 0o666)) as file:
            if model.exists():
                copy_access(model, target)
            file.write(bytes(size))
    except FileExistsError:
        return


def _close_inherited() -> None:
    """Close the lock files in a forked child, which would otherwise keep the lock of a killed parent."""
    while _open_locks:
        _open_locks.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
