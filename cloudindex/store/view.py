"""Reading one commit, as records. Each is a copy that outlives the transaction."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.errors import ArgumentError, UnknownIdError
from cloudindex.store import columns, keys
from cloudindex.store.absence import confirm_absent
from cloudindex.store.folder import damaged
from cloudindex.store.packing import unpack, unpack_all, unpack_block
from cloudindex.store.records import (
    IMAGE_SPACE,
    SPACES,
    Description,
    Entry,
    Failure,
    File,
    Kept,
    Part,
    Space,
    Stamp,
    State,
    UserFields,
    Windows,
)
from cloudindex.store.tables import Tables


class View(Tables):
    def __init__(self, path: Path, transaction: Any, state: State) -> None:
        super().__init__(path, transaction)
        self.state = state
        self.has_parts = bool(state.recipe.get("tile") or state.recipe.get("pages"))

    # Ids

    def name_hash(self, name: str) -> bytes:
        return keys.name_hash(self.state.recipe["seed"], name)

    def listed(self, table: bytes, name: str) -> int | None:
        """The row that a table of names gives for this one."""
        payload = self.get(table + self.name_hash(name))
        return None if payload is None else int.from_bytes(payload)

    def find(self, id: str) -> int | None:
        """The row for an id as users type it, in any Unicode form. A file with parts gives its first."""
        row = self.listed(keys.IDS, id)
        if row is None:
            confirm_absent(self, keys.IDS + self.name_hash(id))
            return self._find_alias(id)
        return row

    def _find_alias(self, id: str) -> int | None:
        composed = normalize("NFC", id)
        for table, name in ((keys.ALIASES, id), (keys.IDS, composed), (keys.ALIASES, composed)):
            if (row := self.listed(table, name)) is not None:
                return row
        return None

    def row(self, id: str) -> int:
        """As `find`, but an unknown id raises."""
        if not isinstance(id, str):
            raise ArgumentError(f"an id is a string; got {type(id).__name__}")
        row = self.find(id)
        if row is None:
            raise UnknownIdError(
                f"no image has the id {id!r:.200}; a file's id is its path within the indexed folder"
            )
        return row

    def rows_named(self, id: str) -> range:
        """The row of an entry, or all the rows of a file with parts. An unknown id has none."""
        row = self.find(id)
        if row is None:
            return range(0)
        entry = self.named_entry(id) if self.has_parts else None
        return entry.file.rows if entry and not entry.part else range(row, row + 1)

    def named_entry(self, id: str) -> Entry:
        """The entry that an id names. For a file with parts, it stands for the first page as a whole."""
        entry = self.entry(self.row(id))
        return entry._replace(part=None) if entry.part and not id.endswith(entry.part.suffix) else entry

    def find_file(self, id: str) -> File | None:
        """The file that has exactly this id. Each new image asks, so no other spelling is tried."""
        row = self.listed(keys.IDS, id)
        if row is None and self.has_parts:
            row = self.listed(keys.ALIASES, id)
        file = None if row is None else self.entry(row).file
        return file if file and file.id == id else None

    def drawn(self, count: int) -> list[int]:
        """The rows whose ids hash lowest: a random draw that the order of adding does not affect."""
        return [int.from_bytes(payload) for _, payload in islice(self.scan(keys.IDS), count)]

    # Files and entries

    def file(self, first_row: int) -> File:
        return self._file_from(first_row, unpack(self.require(keys.FILES + keys.number(first_row))))

    def _file_from(self, first_row: int, record: list[Any]) -> File:
        return File._make(record)

    def files(self, start: int = 0) -> Iterator[File]:
        """Every file from this row on, in the order of adding."""
        return (File(*unpack(payload)) for _, payload in self.scan(keys.FILES, keys.number(start)))

    def part(self, row: int) -> Part | None:
        payload = self.get(keys.PARTS + keys.number(row)) if self.has_parts else None
        return None if payload is None else Part(*unpack(payload))

    def entry(self, row: int) -> Entry:
        part = self.part(row)
        return Entry(row, self.file(part.file_row if part else row), part)

    def entries(self, rows: Sequence[int]) -> list[Entry]:
        """The entry of each row. It is quicker than asking for one at a time."""
        if self.has_parts:
            return [self.entry(row) for row in rows]
        records = unpack_all(self.require_many([keys.FILES + keys.number(row) for row in rows]))
        return list(map(Entry, rows, map(self._file_from, rows, records)))

    def entries_of(self, file: File) -> list[Entry]:
        return [Entry(row, file, self.part(row)) for row in file.rows]

    def path_of(self, file: File) -> str | None:
        return file.path if file.source is None else self.state.sources[file.source].path_of(file.id)

    def user_fields(self, file: File) -> UserFields:
        """All that users have set on a file and its parts. It is empty if they have set nothing."""
        parts = {entry.part.suffix: entry.part.fields for entry in self.entries_of(file) if entry.part}
        return {suffix: fields for suffix, fields in ({"": file.fields} | parts).items() if fields}

    def failures(self) -> dict[str, Failure]:
        failures = (Failure(*unpack(payload)) for _, payload in self.scan(keys.FAILURES))
        return {failure.id: failure for failure in failures}

    def kept(self, digest: bytes = b"") -> Iterator[Kept]:
        """The fields that have outlived files with this content, the oldest first, or else all of them."""
        return (Kept(*unpack(payload)) for _, payload in self.scan(keys.KEPT + digest))

    # Descriptions

    def models(self, row: int) -> Mapping[str, Array]:
        """An entry's model in each channel."""
        return {name: unpack(self.require(keys.description(row, name))) for name in self.state.features}

    def signature(self, row: int) -> bytes | None:
        return self.signatures([row])[0]

    def signatures(self, rows: Sequence[int]) -> list[bytes | None]:
        """Each entry's thumbnail, or None for one that has no pixels."""
        return self.get_many([keys.description(row, keys.SIGNATURE) for row in rows])

    def windows(self, row: int) -> Windows | None:
        payload = self.get(keys.WINDOWS + keys.number(row))
        return None if payload is None else Windows(*unpack(payload))

    def description(self, row: int) -> Description:
        return Description(self.models(row), self.signature(row), self.windows(row))

    def evidence(self, file: File) -> bytes | None:
        """The encoded pixels that were kept of an image that came without a path."""
        payload = self.get(keys.EVIDENCE + keys.number(file.row))
        return None if payload is None else bytes(payload)

    # Columns

    def column(self, name: str) -> tuple[Rows, list[Any]]:
        """A column's values, with the row of each."""
        rows: list[int] = []
        values: list[Any] = []
        for _, payload in self.scan(keys.column(name)):
            block = unpack(payload, lists=False)
            rows += block[0]
            values += block[1]
        if name == columns.IDS and len(rows) != self.state.count:
            raise damaged(self.path, f"it lists {len(rows)} of {self.state.count} images")
        return np.array(rows, np.int64), values

    def stamps(self, source: str) -> dict[str, Stamp]:
        """How each file of a source stood when it was last read, by id."""
        return dict(self.column(columns.stamps(source))[1])

    def field(self, path: str) -> tuple[Rows, list[Any]]:
        """Every value of a metadata field, with the row of each. The path may be dotted."""
        rows, values = self.column(columns.small_values(path))
        elsewhere = np.union1d(self.column(columns.large_values(path))[0], self.column(columns.CROWDED)[0])
        if not len(elsewhere):
            return rows, values
        more_rows, more_values = self._read_field(path, np.setdiff1d(elsewhere, rows))
        return np.concatenate([rows, more_rows]), values + more_values

    def holders(self, path: str) -> Rows:
        """The rows that have a metadata field, whatever its value."""
        return self.field(path)[0]

    def _read_field(self, path: str, rows: Rows) -> tuple[Rows, list[Any]]:
        found = [columns.flatten(self.entry(row).metadata).get(path, []) for row in rows.tolist()]
        return np.repeat(rows, [len(each) for each in found]), [value for each in found for value in each]

    # The current generation

    def fit(self) -> dict[str, Any]:
        return unpack(self.require(keys.generation(self.state.generation, keys.FIT)))

    def references(self, row: int) -> Mapping[str, Array]:
        return unpack(
            self.require(keys.generation(self.state.generation, keys.REFERENCES) + keys.number(row))
        )

    def has_details(self, generation: int) -> bool:
        return any(self.scan(keys.generation(generation, keys.DETAILS)))

    def details(self, rows: list[int], generation: int | None = None) -> Array:
        """What tells each of these entries from its look-alikes, shaped (rows, width)."""
        table = keys.generation(generation or self.state.generation, keys.DETAILS)
        joined = b"".join(self.require_many([table + keys.number(row) for row in rows]))
        return np.frombuffer(joined, np.int8).reshape(len(rows), -1)

    def removed(self) -> Rows:
        """The rows that have gone since the inverted files were made."""
        return np.array([int.from_bytes(key) for key, _ in self.scan(keys.REMOVED)], np.int64)

    @property
    def spaces(self) -> list[Space]:
        return [SPACES[name] for name in self.state.spaces]

    def space_key(self, space: Space, generation: int | None = None) -> bytes:
        """What the keys of a space's blocks start with."""
        if not space.fitted:
            return keys.UNFITTED + space.table
        return keys.generation(generation or self.state.generation, space.table)

    def blocks(
        self, space: Space, start: int = 0, generation: int | None = None
    ) -> Iterator[tuple[Rows, Array]]:
        """A space's vectors with their numbers, in order, from the block that holds number `start`."""
        found = self.scan(self.space_key(space, generation), keys.number(start // space.per_block))
        return (unpack_block(payload) for _, payload in found)

    def vector(self, number: int, space: Space = IMAGE_SPACE) -> Array:
        held, vectors = self._block(space, number // space.per_block)
        return vectors[held.searchsorted(number)].copy()

    def vectors(self, numbers: Rows, space: Space = IMAGE_SPACE) -> Array:
        """Many vectors, in the order given, reading each block once."""
        order = np.argsort(numbers)
        blocks, starts = np.unique(numbers[order] // space.per_block, return_index=True)
        found = []
        for block, wanted in zip(blocks.tolist(), np.split(numbers[order], starts[1:]), strict=True):
            held, vectors = self._block(space, block)
            found.append(vectors.take(held.searchsorted(wanted), 0))
        return np.concatenate(found)[np.argsort(order)]

    def _block(self, space: Space, block: int) -> tuple[Rows, Array]:
        return unpack_block(self.require(self.space_key(space) + keys.number(block)))
