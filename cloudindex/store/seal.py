"""Telling a data file that only our writers have touched from one that must be read through first.

After each commit, a small file beside the data, its *seal*, notes the data file's size and dates.
"""

import logging
import os
import struct
import time
from pathlib import Path
from typing import NamedTuple

from cloudindex.errors import StorageError
from cloudindex.store.access import copy_access
from cloudindex.store.folder import DATA, SEAL, damaged
from cloudindex.store.probe import CHECKSUM_BYTES, checksum, find_damage

LONGEST_COMMIT = 30  # seconds, after which a writer that said it was committing is taken for dead
_LAYOUT = struct.Struct("<qqqdq")

log = logging.getLogger(__name__)


class Seal(NamedTuple):
    """How the data file stood after a commit."""

    size: int = 1  # Without a seal, the file must still not be empty: LMDB would start a new database in it.
    written: int = 0  # the date that a copy can keep, and any program can set
    commit: int = 0
    committing_since: float = 0  # 0 when no commit is under way
    changed: int = 0  # the date that only the system sets


def write_seal(
    folder: Path, commit: int, committing: bool = False, status: os.stat_result | None = None
) -> None:
    """Note that the data file is sound as it is now, or as it was with `status`.

    The seal need not be durable, since a lost or stale one costs only one reading through.
    """
    try:
        status = status or os.stat(folder / DATA)
        since = time.time() if committing else 0
        content = _LAYOUT.pack(status.st_size, status.st_mtime_ns, commit, since, status.st_ctime_ns)
        if not (folder / SEAL).exists() and os.access(folder / DATA, os.W_OK):
            (folder / SEAL).touch()
            copy_access(folder / DATA, folder / SEAL)
        with open(folder / SEAL, "r+b") as file:  # in place, which needs no room
            file.write(content + checksum(b"seal", content))
    except OSError as error:
        log.info(
            "%s can't be sealed, so it will be read through when next opened: %s", folder, error.strerror
        )


def read_seal(folder: Path) -> Seal:
    """A data folder's seal. One that is lost or damaged matches no file."""
    try:
        stored = (folder / SEAL).read_bytes()
    except OSError as error:
        log.debug("%s has no seal: %s", folder, error.strerror)
        return Seal()
    content = stored[:-CHECKSUM_BYTES]
    if checksum(b"seal", content) != stored[-CHECKSUM_BYTES:]:
        return Seal()
    return Seal(*_LAYOUT.unpack_from(content.ljust(_LAYOUT.size, b"\0")))  # Older ones lack the last field.


def check_data(folder: Path) -> tuple[os.stat_result, bool]:
    """Raise if the data file is damaged. It is read through unless it matches its seal.

    Returns:
        The file's status at that moment, and whether it is known to be sound. It is not if it had to be
        read through, and no process could be started for that.
    """
    while True:
        seal, status = read_seal(folder), os.stat(folder / DATA)
        if status.st_size < seal.size:  # It never shrinks.
            raise damaged(folder.parent, "its data file is cut short")
        if _matches(folder, seal, status) or abs(time.time() - seal.committing_since) < LONGEST_COMMIT:
            return status, True
        if read_seal(folder) != seal:
            continue  # A commit came between the two looks.
        log.info("reading %s through, since it was copied or changed after its last commit", folder / DATA)
        try:
            problem = find_damage(folder, seal.commit)
        except StorageError as error:
            log.warning("%s. Until then, only the records that are read are checked", error)
            return status, False
        if read_seal(folder) != seal:
            continue
        if problem:
            raise damaged(folder.parent, problem)
        write_seal(folder, seal.commit, status=status)
        return status, True


def _matches(folder: Path, seal: Seal, status: os.stat_result) -> bool:
    """Whether the data file is as its seal says.

    A read-only copy is trusted by the date that copying keeps, or each opening would read it through.
    """
    if (status.st_size, status.st_mtime_ns) != (seal.size, seal.written):
        return False
    return status.st_ctime_ns == seal.changed or not os.access(folder / SEAL, os.W_OK)
