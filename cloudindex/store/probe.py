"""Reading a data file through, in a process of its own: LMDB answers damaged pages with a signal.

It imports little, so that it starts quickly.
"""

import os
import sys
from pathlib import Path

import lmdb
import xxhash

from cloudindex.store.folder import READERS, usable_lock

CHECKSUM_BYTES = 8
_DAMAGED = 73


def checksum(key: bytes, payload: bytes | memoryview) -> bytes:
    return xxhash.xxh3_64_digest(payload, xxhash.xxh3_64_intdigest(key))


def damage_in(folder: str, least_commit: int = 0) -> str | None:
    """What is wrong, if anything. A host that can't start Python is left with each read's checksum."""
    import subprocess

    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("py"):
        return None
    command = [sys.executable, "-P", "-m", __name__, folder, str(least_commit)]
    paths = [os.path.abspath(f"{__file__}/../../.."), *filter(None, sys.path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(command, capture_output=True, env=environment, check=False)
    if done.returncode == _DAMAGED:
        return done.stdout.decode(errors="replace").strip()
    # SIGILL, SIGABRT, SIGBUS (7 or 10), SIGFPE, SIGSEGV, and an access violation on Windows
    crashed = done.returncode in (-4, -6, -7, -10, -8, -11, 0xC0000005)
    return "its data file is cut or altered" if crashed else None


def _read_through(folder: str, least_commit: int) -> str | None:
    environment = lmdb.open(
        os.fsencode(folder), readonly=True, lock=usable_lock(Path(folder)), max_readers=READERS
    )
    with environment.begin() as transaction:
        if transaction.id() < least_commit:
            return "its last commit is missing"
        last, count = b"", 0
        for key, value in transaction.cursor():
            if checksum(key, value[:-CHECKSUM_BYTES]) != value[-CHECKSUM_BYTES:]:
                return f"record {key[:24].hex()} fails its checksum"
            if key <= last or transaction.get(key) != value:
                return f"record {key[:24].hex()} is out of place"
            last, count = key, count + 1
        if count != transaction.stat()["entries"]:
            return f"{count} of its {transaction.stat()['entries']} records can be reached"
    with open(os.devnull, "wb") as nowhere:  # This also accounts for the free pages.
        environment.copyfd(nowhere.fileno(), compact=True)
    return None


if __name__ == "__main__":
    try:
        problem = _read_through(sys.argv[1], int(sys.argv[2]))
    except (lmdb.MapResizedError, lmdb.ReadersFullError, lmdb.DiskError, lmdb.ReadonlyError):
        sys.exit(1)  # These say nothing about the file.
    except lmdb.Error as error:
        problem = str(error)
    print(problem)
    sys.exit(_DAMAGED if problem else 0)
