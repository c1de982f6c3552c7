"""Transactions on whichever data folder of an index is current."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import lmdb

from cloudindex.errors import ArgumentError, BusyError, CloudIndexError, ReadOnlyError
from cloudindex.store import folder
from cloudindex.store.edit import Edit
from cloudindex.store.environment import (
    GATE,
    Environment,
    lmdb_errors,
    open_lmdb,
    shared_environment,
    translate,
)
from cloudindex.store.records import State
from cloudindex.store.view import View

T = TypeVar("T")


class Store:
    """`read` and `write` take a function, since they may have to run it again. It must not call either."""

    def __init__(self, path: Path, writable: bool, timeout: float) -> None:
        self.path, self.writable, self.timeout = path, writable, timeout
        self._closed = False
        self._current: tuple[Environment, str, str] | None = None  # with its file, and the next folder
        self._last: tuple[Environment, int, State] | None = None
        if writable and not self._environment().writable:
            raise ReadOnlyError(f"can't write to {path}: check its permissions, and that its disk has room")

    @staticmethod
    def create(path: Path, recipe: dict[str, Any], timeout: float) -> None:
        with (
            folder.founding(path, timeout) as staging,
            lmdb_errors(path),
            open_lmdb(staging, lock=False, lib_version=0) as environment,
            environment.begin(write=True) as transaction,
        ):
            Edit(path, transaction, State(recipe)).finish()

    def close(self) -> None:
        self._closed, self._current, self._last = True, None, None

    def read(self, work: Callable[[View], T]) -> T:
        """Run `work` on the latest commit. Views of one commit share one `State` object."""
        for _ in range(20):
            environment = self._environment()
            try:
                with GATE:
                    return self._read(environment, work)
            except lmdb.MapResizedError:
                environment.grow()
            except _Overtaken:
                continue
            except lmdb.Error as error:
                raise translate(error, self.path) from None
        raise BusyError(f"{self.path} is being written: give this user write access to its lock.mdb, or wait")

    def _read(self, environment: Environment, work: Callable[[View], T]) -> T:
        transaction, view = environment.lmdb.begin(), None
        commit, last = transaction.id(), self._last
        try:
            view = View(
                self.path, transaction, last[2] if last and last[:2] == (environment, commit) else None
            )
            self._last = environment, commit, view.state
            return work(view)
        finally:
            # A traceback must not keep the reader's slot, or the environment in a forked child.
            transaction.abort()
            del transaction
            if view:
                view.transaction = None
            if not environment.locked and environment.lmdb.info()["last_txnid"] != commit:
                raise _Overtaken

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the index against other writers. `write` and `compact` are called inside this."""
        self._environment()
        if not self.writable:
            raise ReadOnlyError("this index is open for reading: use Index.open(path, writable=True)")
        with folder.write_lock(self.path, self.timeout):
            yield

    def write(self, work: Callable[[Edit], T]) -> T:
        """Run `work` as one durable commit."""
        while True:
            environment = self._environment()
            try:
                with GATE, folder.disk_errors(self.path):
                    environment.lmdb.reader_check()  # A killed reader would keep old pages from reuse.
                    environment.extend()
                    with environment.lmdb.begin(write=True) as transaction:
                        edit = Edit(self.path, transaction)
                        result = work(edit)
                        edit.finish()
                    environment.extend()
                    return result
            except (lmdb.MapFullError, lmdb.MapResizedError):
                environment.grow()
            except lmdb.Error as error:
                raise translate(error, self.path) from None

    def compact(self) -> None:
        with folder.next_data(self.path) as staging:
            self._copy(staging)
        self._last = None

    def copy(self, target: Path) -> None:
        with folder.founding(target, self.timeout) as staging:
            self._copy(staging)

    def _copy(self, staging: Path) -> None:
        def copy(_: View) -> None:
            with open(staging / "data.mdb", "wb") as data:
                environment.lmdb.copyfd(data.fileno(), compact=True)

        environment = self._environment()
        self.read(copy)

    def _environment(self) -> Environment:
        """The current one, after a compaction or a fork too."""
        if self._closed:
            raise ArgumentError("this index is closed: open it again")
        if current := self._current:
            environment, file, successor = current
            try:
                status = os.stat(file)
            except OSError:
                pass
            else:
                if (
                    environment.lmdb
                    and status.st_ino == environment.inode
                    and not os.access(successor, os.F_OK)
                ):
                    if status.st_size < environment.size:
                        raise folder.damaged(self.path, "its data file is cut short")
                    return environment
        return self._open_current()

    def _open_current(self) -> Environment:
        number = folder.current_number(self.path)
        try:
            environment = shared_environment(folder.data_folder(self.path, number))
        except (OSError, CloudIndexError) as error:
            if folder.current_number(self.path) != number:  # compacted meanwhile
                return self._open_current()
            if isinstance(error, FileNotFoundError):
                raise folder.damaged(self.path, "its data file is missing") from None
            with folder.disk_errors(self.path):
                raise
        current, successor = (folder.data_folder(self.path, each) for each in (number, number + 1))
        self._current = environment, str(current / "data.mdb"), str(successor)
        return environment


class _Overtaken(Exception):
    """A reader that can't write the lock file is invisible to writers, who may have reused its pages."""
