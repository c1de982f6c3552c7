"""The changes of one commit, which keep the tables in step with each other."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cloudindex.arrays import Array
from cloudindex.store import records
from cloudindex.store.folder import damaged
from cloudindex.store.probe import checksum
from cloudindex.store.records import (
    COLUMN_BLOCK,
    PROFILE_BLOCK,
    Description,
    Encoding,
    Entry,
    Failure,
    State,
    Windows,
    generation_key,
    number,
    pack,
    unpack,
)
from cloudindex.store.view import View


class Edit(View):
    """Changes to blocks are gathered, and `finish` rewrites each block once."""

    def __init__(self, path: Path, transaction: Any, state: State | None = None) -> None:
        super().__init__(path, transaction, state)
        self._profiles: dict[tuple[bytes, int], dict[int, Array | None]] = defaultdict(dict)
        self._columns: dict[tuple[str, int], dict[int, list[Any]]] = defaultdict(dict)

    def put(self, key: bytes, payload: bytes, last: bool = False) -> None:
        if not self.transaction.put(key, payload + checksum(key, payload), append=last):
            raise damaged(self.path, f"record {key.hex()} is out of place")

    def add(self, entry: Entry, description: Description, windows: Windows | None) -> int:
        """Store an image under a new row, in place of any with its id."""
        replaced = self.find(entry.id)
        if replaced is not None:
            self.remove(replaced)
        row = self.state.next_row
        self.state.next_row += 1
        self.state.count += 1
        self.state.changes += 1
        self.name(row, entry)
        self.put(records.DESCRIPTIONS + number(row), pack(description), last=True)
        if windows:
            self.put(records.WINDOWS + number(row), pack(windows))
        return row

    def remove(self, row: int) -> None:
        self.unname(row)
        self.stamp(row, None)
        self.state.count -= 1
        self.state.changes += 1
        references = generation_key(self.state.generation, records.REFERENCES)
        for table in (records.DESCRIPTIONS, records.WINDOWS, references):
            self.transaction.delete(table + number(row))
        self._set_profiles(self.state.generation, records.WHOLE, row, [None])
        if self.state.recipe["regions"]:
            self._set_profiles(self.state.generation, records.PARTS, row, [None] * records.WINDOWS_PER_IMAGE)
        if self.state.derived:
            self.put(generation_key(self.state.generation, records.REMOVED) + number(row), b"")

    def name(self, row: int, entry: Entry) -> None:
        """Give a row its id and metadata."""
        self.put(records.IDS + self.id_hash(entry.id), number(row))
        self.put(records.ENTRIES + number(row), pack(entry))
        for column, values in _columns_of(entry):
            self._columns[column, row // COLUMN_BLOCK][row] = values

    def unname(self, row: int) -> Entry:
        entry = self.entry(row)
        self.transaction.delete(records.IDS + self.id_hash(entry.id))
        self.transaction.delete(records.ENTRIES + number(row))
        for column, _ in _columns_of(entry):
            self._columns[column, row // COLUMN_BLOCK][row] = []
        return entry

    def stamp(self, row: int, stamped: tuple[str, tuple[int, int, int]] | None) -> None:
        """Record which file a row was read from, and how that file stood."""
        self._columns[records.STAMP_COLUMN, row // COLUMN_BLOCK][row] = [stamped] if stamped else []

    def encode(self, generation: int, row: int, encoding: Encoding) -> None:
        self._set_profiles(generation, records.WHOLE, row, [encoding.profile])
        if encoding.window_profiles is not None:
            self._set_profiles(generation, records.PARTS, row, list(encoding.window_profiles))
        if encoding.references is not None:
            self.put(generation_key(generation, records.REFERENCES) + number(row), pack(encoding.references))

    def switch(self, generation: int, fit: dict[str, Any], provisional: bool) -> None:
        """Make a generation current. Its profiles are all written, in this commit or earlier ones."""
        state, payload = self.state, pack(fit)
        self.put(generation_key(generation, records.FIT), payload)
        state.fit_digest = checksum(number(generation), payload)
        state.generation, state.fitted_count, state.changes = generation, state.count, 0
        state.provisional, state.derived = provisional, {}

    def fail(self, failure: Failure) -> None:
        self.put(records.FAILURES + self.id_hash(failure.id), pack(failure))

    def forgive(self, id: str) -> None:
        self.transaction.delete(records.FAILURES + self.id_hash(id))

    def clear(self, prefix: bytes, limit: int | None = None) -> None:
        keys = [prefix + key for key, _ in islice(self.scan(prefix), limit)]
        for key in keys:
            self.transaction.delete(key)

    def finish(self) -> None:
        for (prefix, block), vectors in self._profiles.items():
            self._rewrite_profiles(prefix + number(block), vectors)
        for (column, block), values in self._columns.items():
            self._rewrite_column(records.column_key(column) + number(block), values)
        self.put(records.STATE, pack(vars(self.state)))

    def _set_profiles(self, generation: int, table: bytes, row: int, vectors: list[Any]) -> None:
        prefix = generation_key(generation, table)
        for each, vector in enumerate(vectors, row * len(vectors)):
            self._profiles[prefix, each // PROFILE_BLOCK][each] = vector

    def _rewrite_profiles(self, key: bytes, changes: dict[int, Array | None]) -> None:
        if payload := self.get(key):
            numbers, vectors = records.unpack_block(payload)
            changes = dict(zip(numbers.tolist(), vectors, strict=True)) | changes
        if kept := sorted(each for each, vector in changes.items() if vector is not None):
            self.put(key, records.pack_block(np.array(kept), np.array([changes[each] for each in kept])))
        else:
            self.transaction.delete(key)

    def _rewrite_column(self, key: bytes, changes: dict[int, list[Any]]) -> None:
        held = zip(*unpack(payload), strict=True) if (payload := self.get(key)) else ()
        pairs = [(row, value) for row, value in held if row not in changes]
        pairs += [(row, value) for row, values in changes.items() for value in values]
        if pairs:
            self.put(key, pack(list(zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True))))
        else:
            self.transaction.delete(key)


def _columns_of(entry: Entry) -> Iterator[tuple[str, list[Any]]]:
    yield records.ID_COLUMN, [entry.id]
    for field, value in entry.metadata.items():
        yield records.metadata_column(field), records.column_values(value)
