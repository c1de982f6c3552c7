"""Reading one commit. Every value is checked, and is a copy that outlives the transaction."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.errors import ArgumentError, UnknownIdError
from cloudindex.store import records
from cloudindex.store.folder import damaged
from cloudindex.store.probe import CHECKSUM_BYTES, checksum
from cloudindex.store.records import (
    PROFILE_BLOCK,
    Description,
    Entry,
    Failure,
    State,
    Windows,
    generation_key,
    number,
    unpack,
    unpack_block,
)


class View:
    def __init__(self, path: Path, transaction: Any, state: State | None = None) -> None:
        self.path, self.transaction = path, transaction
        self.state = state or State(**unpack(self.require(records.STATE)))

    def get(self, key: bytes) -> memoryview | None:
        value = self.transaction.get(key)
        return None if value is None else self._checked(key, value)

    def require(self, key: bytes) -> memoryview:
        value = self.transaction.get(key)
        if value is None:
            raise damaged(self.path, f"record {key.hex()} is missing")
        return self._checked(key, value)

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        cursor = self.transaction.cursor()
        if cursor.set_range(prefix + start):
            for key, value in cursor:
                payload = self._checked(key, value)  # first, lest an altered key pass for the table's end
                if not key.startswith(prefix):
                    return
                yield key[len(prefix) :], payload

    def _checked(self, key: bytes, value: bytes) -> memoryview:
        payload = memoryview(value)[:-CHECKSUM_BYTES]
        if checksum(key, payload) != value[-CHECKSUM_BYTES:]:
            raise damaged(self.path, f"record {key[:24].hex()} fails its checksum")
        return payload

    def id_hash(self, id: str) -> bytes:
        return records.id_hash(self.state.recipe["seed"], id)

    def find(self, id: str) -> int | None:
        payload = self.get(records.IDS + self.id_hash(id))
        return None if payload is None else int.from_bytes(payload)

    def row(self, id: str) -> int:
        if not isinstance(id, str):
            raise ArgumentError(f"an id is a string; got {type(id).__name__}")
        row = self.find(id)
        if row is None:
            raise UnknownIdError(
                f"no image has the id {id!r}; a file's id is its path within the indexed folder"
            )
        return row

    def drawn(self, count: int) -> list[int]:
        """The rows whose ids hash lowest: a random draw that the order of adding does not affect."""
        return [int.from_bytes(payload) for _, payload in islice(self.scan(records.IDS), count)]

    def entry(self, row: int) -> Entry:
        return Entry(*unpack(self.require(records.ENTRIES + number(row))))

    def description(self, row: int) -> Description:
        return Description(*unpack(self.require(records.DESCRIPTIONS + number(row))))

    def signature(self, row: int) -> bytes | None:
        return msgpack.unpackb(self.require(records.DESCRIPTIONS + number(row)))[1]

    def windows(self, row: int) -> Windows | None:
        payload = self.get(records.WINDOWS + number(row))
        return None if payload is None else Windows(*unpack(payload))

    def references(self, row: int) -> list[Array]:
        return unpack(self.require(generation_key(self.state.generation, records.REFERENCES) + number(row)))

    def fit(self) -> dict[str, Any]:
        return unpack(self.require(generation_key(self.state.generation, records.FIT)))

    def failure(self, id: str) -> Failure | None:
        payload = self.get(records.FAILURES + self.id_hash(id))
        return None if payload is None else Failure(*unpack(payload))

    def failures(self) -> dict[str, Failure]:
        failures = (Failure(*unpack(payload)) for _, payload in self.scan(records.FAILURES))
        return {failure.id: failure for failure in failures}

    def column(self, name: str) -> tuple[Rows, list[Any]]:
        rows: list[int] = []
        values: list[Any] = []
        for _, payload in self.scan(records.column_key(name)):
            block = unpack(payload, lists=False)
            rows += block[0]
            values += block[1]
        if name == records.ID_COLUMN and len(rows) != self.state.count:
            raise damaged(self.path, f"it lists {len(rows)} of {self.state.count} images")
        return np.array(rows, np.int64), values

    def removed(self) -> Rows:
        keys = self.scan(generation_key(self.state.generation, records.REMOVED))
        return np.array([int.from_bytes(key) for key, _ in keys], np.int64)

    def blocks(
        self, table: bytes, start: int = 0, generation: int | None = None
    ) -> Iterator[tuple[Rows, Array]]:
        """Profiles with their numbers, in order, from the block that holds number `start`."""
        prefix = generation_key(generation or self.state.generation, table)
        return (unpack_block(payload) for _, payload in self.scan(prefix, number(start // PROFILE_BLOCK)))

    def profile(self, row: int) -> Array:
        held, vectors = self._block(records.WHOLE, row // PROFILE_BLOCK)
        return vectors[held.searchsorted(row)].copy()

    def profiles(self, numbers: Rows, table: bytes = records.WHOLE) -> Array:
        """A whole image's number is its row. A window's is row * WINDOWS_PER_IMAGE + its place."""
        order = np.argsort(numbers)
        blocks, starts = np.unique(numbers[order] // PROFILE_BLOCK, return_index=True)
        found = []
        for block, wanted in zip(blocks.tolist(), np.split(numbers[order], starts[1:]), strict=True):
            held, vectors = self._block(table, block)
            found.append(vectors.take(held.searchsorted(wanted), 0))
        return np.concatenate(found)[np.argsort(order)]

    def _block(self, table: bytes, block: int) -> tuple[Rows, Array]:
        return unpack_block(self.require(generation_key(self.state.generation, table) + number(block)))
