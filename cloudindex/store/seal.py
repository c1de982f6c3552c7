"""Telling a data file that only our writers have touched from one that must be read through first.

After each commit, a small file beside the data notes its size and time of writing.
"""

import os
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cloudindex.store.folder import damaged
from cloudindex.store.probe import CHECKSUM_BYTES, checksum, damage_in

LONGEST_COMMIT = 30  # seconds, after which a writer that said it was committing is taken for dead
_LAYOUT = struct.Struct("<qqqd")


class Seal(NamedTuple):
    size: int
    written: int
    commit: int
    committing_since: float  # 0 when no commit is under way


def seal(folder: Path, commit: int, committing: bool = False, status: os.stat_result | None = None) -> None:
    """It need not be durable: a lost or stale seal costs one reading through."""
    with suppress(OSError):
        status = status or os.stat(folder / "data.mdb")
        content = _LAYOUT.pack(status.st_size, status.st_mtime_ns, commit, time.time() * committing)
        with open(os.open(folder / "seal", os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:  # in place
            file.write(content + checksum(b"seal", content))


def _read(folder: Path) -> Seal:
    with suppress(OSError):
        content = (folder / "seal").read_bytes()
        if checksum(b"seal", content[:-CHECKSUM_BYTES]) == content[-CHECKSUM_BYTES:]:
            return Seal(*_LAYOUT.unpack_from(content))
    return Seal(1, 0, 0, 0)  # LMDB would take an empty file for a new database.


def vouch(folder: Path) -> os.stat_result:
    """Raise unless the data file is sound. Gives its status at that moment."""
    while True:
        held, status = _read(folder), os.stat(folder / "data.mdb")
        if status.st_size < held.size:  # It never shrinks.
            raise damaged(folder.parent, "its data file is cut short")
        untouched = (status.st_size, status.st_mtime_ns) == (held.size, held.written)
        if untouched or time.time() - held.committing_since < LONGEST_COMMIT:
            return status
        if _read(folder) != held:
            continue  # A commit came between the two looks.
        problem = damage_in(str(folder), held.commit)
        if _read(folder) != held:
            continue
        if problem:
            raise damaged(folder.parent, problem)
        seal(folder, held.commit, status=status)
        return status
