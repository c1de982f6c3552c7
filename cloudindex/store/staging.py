"""Making the folders of an index: each is filled in private, made durable, and only then put to use."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cloudindex.errors import IndexExistsError
from cloudindex.store import folder
from cloudindex.store.access import PRIVATE, copy_access
from cloudindex.store.folder import DATA, DERIVED, LOCK, MARKER, SEAL, STAGING, disk_errors
from cloudindex.store.locks import can_list_readers, write_lock
from cloudindex.store.platforms import sync_file, sync_folder
from cloudindex.store.seal import write_seal

Fill = Callable[[Path], object]  # writes a data file into an empty folder

log = logging.getLogger(__name__)


def new_index(path: Path, fill: Fill, timeout: float, like: Path | None = None) -> None:
    """Make an index at a vacant path. It has the owner and permissions of the index `like`, if given."""
    taken = IndexExistsError(f"{path} already exists: choose another path, or open it if it is an index")
    if not folder.is_vacant(path):
        raise taken
    with disk_errors(path):
        # A folder that the user made never gets a wider mode than it had.
        allowed = path.stat().st_mode | 0o7000 if path.exists() else 0o7777
        path.mkdir(PRIVATE if like else 0o777, parents=True, exist_ok=True)
        if like:
            copy_access(like, path.resolve(), allowed)
    with write_lock(path, timeout), disk_errors(path):
        if not folder.is_vacant(path):
            raise taken
        folder.write_marker(path / MARKER)
        if like:
            copy_access(like / MARKER, path / MARKER)
            copy_access(_present(like / LOCK, like / MARKER), path / LOCK)
        new_data(path, fill, like)
        sync_folder(path.parent)


def new_data(path: Path, fill: Fill, like: Path | None) -> None:
    """Fill the next data folder, and make it current by one rename. The caller holds the write lock."""
    staging, number = path / STAGING, max(folder.data_numbers(path), default=0) + 1
    _discard(staging)
    with disk_errors(path):
        try:
            staging.mkdir(PRIVATE if like else 0o777)
            fill(staging)
            _sync(staging / DATA)
            _finish_data(staging, like)
            sync_folder(staging)
            staging.rename(folder.data_folder(path, number))
            sync_folder(path)
        finally:
            _discard(staging)


def _finish_data(staging: Path, like: Path | None) -> None:
    """Add the lock file and the seal, so that no reader has to make them under its own name."""
    can_list_readers(staging)
    (staging / SEAL).touch()
    while like:
        model = _current_data(like)
        try:
            for file in staging.iterdir():
                copy_access(_present(model / file.name, model / DATA), file)
            copy_access(model, staging)
            break
        except FileNotFoundError:
            if _current_data(like) == model:  # Otherwise it was compacted meanwhile.
                raise
    write_seal(staging, commit=1)  # last, since a change of permissions changes a date that it notes


def discard_old_data(path: Path) -> None:
    """Delete the data folders that are no longer current. Readers move on from them at their next query.

    Windows refuses while one is open, so every write tries again. The oldest goes first, because a reader
    learns that its folder is old from the presence of the next.
    """
    for number in folder.data_numbers(path)[:-1]:
        if not _discard(folder.data_folder(path, number)):
            break


@contextmanager
def new_derived(path: Path, name: str) -> Iterator[Path]:
    """Yield an empty folder under derived/. Its files then become durable, and as private as the data."""
    model, target = _current_data(path), path / DERIVED / name
    with disk_errors(path):
        if not target.parent.exists():
            target.parent.mkdir(PRIVATE)
            copy_access(model, target.parent)
        target.mkdir(PRIVATE)
        yield target
        for file in target.iterdir():
            _sync(file)
            copy_access(model / DATA, file)
        copy_access(model, target)
        sync_folder(target)
        sync_folder(target.parent)


def _current_data(path: Path) -> Path:
    return folder.data_folder(path, folder.current_number(path))


def _present(file: Path, otherwise: Path) -> Path:
    return file if file.exists() else otherwise


def _sync(file: Path) -> None:
    with open(file, "rb+") as opened:
        sync_file(opened.fileno())


def _discard(target: Path) -> bool:
    """Delete a folder, and say whether it is gone."""
    try:
        if os.path.lexists(target):
            shutil.rmtree(target)
    except OSError as error:
        log.info("%s can't be deleted yet, and a later write will try again: %s", target, error)
        return False
    return True
