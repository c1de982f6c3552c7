"""The index's folder: the names in it, and which data is current.

cloudindex.json   the marker, which holds the format version
write.lock        held during each write
data-N/           an LMDB environment; the highest N is current
derived/          inverted files and other results, which can be made again
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cloudindex.errors import DamagedIndexError, IndexNotFoundError, StorageError, VersionError
from cloudindex.store.platforms import sync_file

FORMAT = 2
MARKER, LOCK, STAGING, DERIVED = "cloudindex.json", "write.lock", "staging", "derived"
DATA, READER_LOCK, SEAL = "data.mdb", "lock.mdb", "seal"  # in a data folder
READERS = 1022  # queries at one instant, over all processes. LMDB's list of them then takes 64 KB.


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Raise the system's errors as StorageError. Ours have no `errno`, and pass."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise StorageError(f"can't use the index at {path}: {error.strerror}") from error


def damaged(path: Path, cause: str) -> DamagedIndexError:
    """The error for a damaged index."""
    return DamagedIndexError(f"the index at {path} is damaged ({cause}): restore a backup or build a new one")


def data_folder(path: Path, number: int) -> Path:
    """Where an index keeps its data folder of this number."""
    return path / f"data-{number}"


def data_numbers(path: Path) -> list[int]:
    """The numbers of an index's data folders, in order."""
    return _numbers(_names(path))


def holds_index(path: str) -> bool:
    """Whether a folder is an index's."""
    return os.path.exists(os.path.join(os.path.expanduser(path), MARKER))


def is_vacant(path: Path) -> bool:
    """Whether nothing is there but what an interrupted creation leaves."""
    with disk_errors(path):
        return _unfinished(_names(path)) if path.is_dir() else not path.exists()


def current_number(path: Path) -> int:
    """The number of the current data folder. Raises unless there is an index, in a format that we read."""
    names = _names(path)  # One look serves for all, since another process may be finishing the index.
    numbers, version = _numbers(names), _format(path) if MARKER in names else None
    if version is not None and version > FORMAT:
        raise VersionError(
            f"{path} has format {version}, and this cloudindex reads format {FORMAT}: upgrade it"
        )
    if not numbers and (version is None or _unfinished(names)):
        raise IndexNotFoundError(f"no index at {path}: make one with `cloudindex build` or Index.create")
    if not numbers or version is None or version < 1:
        raise damaged(path, f"{MARKER} is missing or unreadable" if numbers else "its data folder is missing")
    return numbers[-1]


def write_marker(target: Path) -> None:
    """Write the file that tells older releases to keep out."""
    with open(target, "w") as marker:
        json.dump({"format": FORMAT}, marker)
        marker.flush()
        sync_file(marker.fileno())


def _names(path: Path) -> set[str]:
    with disk_errors(path):
        return set(os.listdir(path)) if path.is_dir() else set()


def _numbers(names: set[str]) -> list[int]:
    return sorted(int(found[1]) for name in names if (found := re.fullmatch(r"data-([0-9]+)", name)))


def _unfinished(names: set[str]) -> bool:
    return not names or (LOCK in names and names <= {LOCK, MARKER, STAGING})


def _format(path: Path) -> int | None:
    """The version in the marker, or None if it holds none."""
    with disk_errors(path):
        try:
            return int(json.loads((path / MARKER).read_bytes())["format"])
        except (FileNotFoundError, ValueError, KeyError, TypeError, OverflowError):
            return None
