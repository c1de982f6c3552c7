"""Transactions on whichever data folder of an index is current."""

import logging
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import lmdb

from cloudindex.errors import ArgumentError, BusyError, CloudIndexError, ReadOnlyError
from cloudindex.store import folder, platforms
from cloudindex.store.access import copy_access
from cloudindex.store.edit import Edit
from cloudindex.store.environment import Environment, lmdb_errors, open_lmdb, shared_environment, translate
from cloudindex.store.formats import open_view, read_state, upgrade
from cloudindex.store.locks import write_lock
from cloudindex.store.probe import find_damage
from cloudindex.store.records import State
from cloudindex.store.seal import check_data, write_seal
from cloudindex.store.staging import Fill, discard_old_data, new_data, new_index
from cloudindex.store.view import View
from cloudindex.threads import GATE
from cloudindex.threads.interrupts import scope

T = TypeVar("T")

READ_TRIES = 20  # of a query that commits keep overtaking. A build commits about once a second.

log = logging.getLogger(__name__)


class _Current(NamedTuple):
    environment: Environment
    data: Path
    file: str
    successor: str  # the folder that a compaction would make
    stamp: tuple[int, ...]  # of the file, when it was last checked


class _Overtaken(Exception):
    """A commit came during a read that the lock file did not list, and may have reused its pages."""


class Store:
    """An index's records. `read` and `write` take a function, which they may have to run again.

    That function must not call either of them. It reaches its transaction through a weak reference, so
    that no traceback can keep a reader's slot, or keep the environment open in a forked child.
    """

    def __init__(self, path: Path, writable: bool, timeout: float) -> None:
        self.path, self.writable, self.timeout = path, writable, timeout
        self._closed = False
        self._held: _Current | None = None
        self._last: tuple[Environment, int, State] | None = None  # the commit that was last read
        if writable and not (environment := self._current().environment).writable:
            raise environment.refusal(path)

    @staticmethod
    def create(path: Path, state: State, timeout: float) -> None:
        """Make an empty index. One that is rebuilt from another gets its owner and permissions."""

        def fill(staging: Path) -> None:
            with lmdb_errors(path), open_lmdb(staging, lock=False, lib_version=0) as environment:  # noqa: SIM117
                with environment.begin(write=True) as transaction:
                    Edit(path, transaction, state).finish()

        new_index(path, fill, timeout, like=Path(state.rebuilt_from) if state.rebuilt_from else None)

    def close(self) -> None:
        self._closed, self._held, self._last = True, None, None

    def read(self, work: Callable[[View], T]) -> T:
        """Run `work` on the latest commit. Views of one commit share one `State` object."""
        for _ in range(READ_TRIES):
            current = self._current()
            try:
                with GATE:
                    if current.environment.lmdb:
                        return self._read(current.environment, work)
            except lmdb.MapResizedError:
                current.environment.grow(current.data)
            except _Overtaken:
                log.debug("reading %s again, since a commit overtook the query", self.path)
            except lmdb.Error as error:
                raise translate(error, self.path) from None
        raise BusyError(f"{self.path} is being written: give this user write access to its lock.mdb, or wait")

    def _read(self, environment: Environment, work: Callable[[View], T]) -> T:
        commit, last = None, self._last
        try:
            with environment.lmdb.begin() as transaction:
                commit = transaction.id()
                state = last[2] if last and last[:2] == (environment, commit) else None
                view = open_view(self.path, weakref.proxy(transaction), state)
                self._last = environment, commit, view.state
                return work(view)
        except (KeyboardInterrupt, SystemExit):
            commit = None  # These must not be lost to another try.
            raise
        finally:
            transaction = None
            if not environment.listed and commit and environment.lmdb.info()["last_txnid"] != commit:
                raise _Overtaken

    def read_through(self) -> None:
        """Raise if any record or page is damaged, or if they could not be checked."""
        data = self._current().data
        try:
            if problem := find_damage(data):
                raise folder.damaged(self.path, problem)
        except CloudIndexError:
            if self._current().data == data:
                raise
            self.read_through()  # It was compacted meanwhile.

    @scope
    def writing(self) -> Iterator[None]:
        """Hold the index against other writers. `write` and `compact` are called inside this."""
        self._current()
        if not self.writable:
            raise ReadOnlyError("this index is open for reading: use Index.open(path, writable=True)")
        with write_lock(self.path, self.timeout) as lock:
            # The lock file is one byte long while a writer is at work, and so after one that was killed.
            if lock.seek(0, os.SEEK_END) and platforms.lmdb_lock_outlives_its_holder():
                log.info("copying %s, since a killed writer may have left LMDB's lock taken", self.path)
                self.compact()
            try:
                with folder.disk_errors(self.path):
                    lock.truncate(1)
                if (held := self.read(lambda view: view.state.format)) != folder.FORMAT:
                    log.info("upgrading %s from format %d to format %d", self.path, held, folder.FORMAT)
                    self._replace_data(self._upgrade)
                discard_old_data(self.path)
                yield
            finally:
                if not lock.closed:  # as it is in a forked child
                    lock.truncate(0)

    def write(self, work: Callable[[Edit], T]) -> T:
        """Run `work` as one durable commit."""
        while True:
            environment, data, *_ = self._current()
            if not environment.writable:
                raise environment.refusal(self.path)
            try:
                with GATE:
                    if environment.lmdb:
                        return self._write(environment, data, work)
            except (lmdb.MapFullError, lmdb.MapResizedError) as error:
                log.debug("enlarging the map of %s, and making the commit again", self.path)
                environment.grow(data, full=isinstance(error, lmdb.MapFullError))
            except lmdb.Error as error:
                raise translate(error, self.path) from None

    def _write(self, environment: Environment, data: Path, work: Callable[[Edit], T]) -> T:
        environment.lmdb.reader_check()  # A killed reader would keep old pages from reuse.
        try:
            with environment.lmdb.begin(write=True) as transaction:
                commit, weak = transaction.id(), weakref.proxy(transaction)
                edit = Edit(self.path, weak, read_state(self.path, weak))
                result = work(edit)
                edit.finish()
                if environment.sound:
                    write_seal(data, commit - 1, committing=True)
        finally:
            transaction = None
        if environment.sound:
            write_seal(data, commit)
        return result

    def compact(self) -> None:
        """Move to a copy of the data that has no free pages."""
        self._replace_data(self._copy_data)

    def copy(self, target: Path) -> None:
        """Make a new index at `target` from the latest commit, with this one's owner and permissions."""
        new_index(target, self._copy_data, self.timeout, like=self.path)

    def _replace_data(self, fill: Fill) -> None:
        new_data(self.path, fill, like=self.path)
        self._held = self._last = None  # The old file can go once nothing maps it.
        discard_old_data(self.path)

    def _copy_data(self, staging: Path) -> None:
        def copy(view: View) -> None:
            with open(staging / folder.DATA, "wb") as data:
                environment.lmdb.copyfd(data.fileno(), compact=True)

        environment = self._current().environment
        if not environment.sound:  # The copy would be sealed, and damage in it trusted.
            self.read_through()
        self.read(copy)

    def _upgrade(self, staging: Path) -> None:
        """Copy the index into the current format."""

        def commit(state: State, work: Callable[[Edit], None]) -> None:
            with environment.begin(write=True) as transaction:
                work(edit := Edit(self.path, transaction, state))
                edit.finish()

        def copy(old: View) -> None:
            with environment.begin(write=True) as transaction:  # `read` may run this twice.
                transaction.drop(environment.open_db(), delete=False)
            upgrade(old, commit)

        room = 4 * os.path.getsize(self._current().file) + (64 << 20)  # A map costs only what is written.
        options: dict[str, Any] = {"lock": False, "lib_version": 0, "sync": False, "map_size": room}
        with lmdb_errors(self.path), open_lmdb(staging, **options) as environment:
            self.read(copy)
        # Until the data is renamed too, the marker is ahead of it. The data says itself what it is.
        folder.write_marker(staging / folder.MARKER)
        copy_access(self.path / folder.MARKER, staging / folder.MARKER)
        os.replace(staging / folder.MARKER, self.path / folder.MARKER)

    def _current(self) -> _Current:
        """The current data folder, open and checked. It follows others' commits, compactions and forks."""
        if self._closed:
            raise ArgumentError("this index is closed: open it again")
        held = self._held
        if held and held.environment.lmdb and not os.access(held.successor, os.F_OK):
            with suppress(OSError):  # What follows finds the cause.
                if _stamp(os.stat(held.file)) == held.stamp:
                    return held
        number = folder.current_number(self.path)
        data, successor = (folder.data_folder(self.path, each) for each in (number, number + 1))
        try:
            status, sound = check_data(data)
            environment = shared_environment(data, sound)
        except (OSError, CloudIndexError) as error:
            if folder.current_number(self.path) != number:  # compacted meanwhile
                return self._current()
            if isinstance(error, FileNotFoundError):
                raise folder.damaged(self.path, "its data file is missing") from None
            with folder.disk_errors(self.path):
                raise
        held = self._held = _Current(
            environment, data, str(data / folder.DATA), str(successor), _stamp(status)
        )
        return held


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
