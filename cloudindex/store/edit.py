"""The changes of one commit, which keep the tables in step with each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product, starmap
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from cloudindex.arrays import Array
from cloudindex.store import columns, keys
from cloudindex.store.folder import damaged
from cloudindex.store.packing import pack, pack_block, unpack, unpack_block
from cloudindex.store.probe import checksum
from cloudindex.store.records import (
    Description,
    Encoding,
    Entry,
    Failure,
    File,
    Kept,
    Part,
    Space,
    State,
    UserFields,
)
from cloudindex.store.view import View


class Edit(View):
    """Details, and changes to blocks of vectors and columns, are gathered, and `finish` writes each once.
    Until then, reading them gives them as the last commit left them."""

    def __init__(self, path: Path, transaction: Any, state: State) -> None:
        super().__init__(path, transaction, state)
        self._vectors: dict[tuple[bytes, int], dict[int, Array | None]] = defaultdict(dict)
        self._columns: dict[tuple[str, int], dict[int, list[Any]]] = defaultdict(dict)
        self._details: dict[bytes, bytes] = {}

    def put(self, key: bytes, payload: bytes, last: bool = False) -> None:
        """Store a value with its checksum. `last` promises that no key is greater."""
        if not self.transaction.put(key, payload + checksum(key, payload), append=last):
            raise damaged(self.path, f"record {key.hex()} is out of place")

    def delete(self, key: bytes) -> None:
        self._details.pop(key, None)
        self.transaction.delete(key)

    def clear(self, prefix: bytes, limit: int | None = None) -> None:
        """Delete the keys that have this prefix, or the first `limit` of them."""
        for key in [prefix + key for key, _ in islice(self.scan(prefix), limit)]:
            self.delete(key)

    # Files

    def add(self, file: File, descriptions: Sequence[Description], parts: Sequence[Part] = ()) -> File:
        """Store a file, whose id must be free, under new rows. It has one description, or one a part."""
        state = self.state
        file = file._replace(row=state.next_row, parts=len(parts))
        state.next_row += len(descriptions)
        state.count += len(descriptions)
        state.changes += len(descriptions)
        self.put(keys.FILES + keys.number(file.row), pack(file))
        for row, description in zip(file.rows, descriptions, strict=True):
            part = parts[row - file.row]._replace(file_row=file.row) if parts else None
            self._write_entry(None, Entry(row, file, part))
            self._write_description(row, description)
        return file

    def keep_evidence(self, file: File, evidence: bytes) -> None:
        self.put(keys.EVIDENCE + keys.number(file.row), evidence)

    def change(self, file: File, changed: File, fields: UserFields | None = None) -> None:
        """Give a stored file another id, source, stamp or metadata. `fields` replaces all that users set."""
        if fields is not None:
            changed = changed._replace(fields=fields.get("", {}))
        self.put(keys.FILES + keys.number(file.row), pack(changed))
        for entry in self.entries_of(file):
            part = entry.part
            if part and fields is not None:
                part = part._replace(fields=fields.get(part.suffix, {}))
            self._write_entry(entry, Entry(entry.row, changed, part))

    def change_part(self, entry: Entry, changed: Part) -> None:
        self._write_entry(entry, entry._replace(part=changed))

    def remove(self, file: File) -> None:
        """Delete a file and all its entries."""
        state = self.state
        generations = [state.generation] + ([] if state.staged_until is None else [state.generation + 1])
        fitted = starmap(keys.generation, product(generations, (keys.REFERENCES, keys.DETAILS)))
        tables = keys.FILES, keys.PARTS, keys.EVIDENCE, keys.WINDOWS, *fitted
        for entry in self.entries_of(file):
            self._unlist(entry)
            self._set_columns(entry.row, dict.fromkeys(columns.columns_of(entry), []))  # noqa: RUF024
            for table in tables:
                self.delete(table + keys.number(entry.row))
            self.clear(keys.description(entry.row, ""))
            for generation, space in product(generations, self.spaces):
                self._set_vectors(generation, space, entry.row, [None] * space.per_entry)
            if state.inverted_files:
                self.put(keys.REMOVED + keys.number(entry.row), b"")
        state.count -= len(file.rows)
        state.changes += len(file.rows)

    def _write_entry(self, old: Entry | None, new: Entry) -> None:
        """Write what differs between an entry as it was and as it is to be."""
        if old is None or old.id != new.id:
            if old:
                self._unlist(old)
            for table, name in _names_of(new):
                self.put(table + self.name_hash(name), keys.number(new.row))
        if new.part and (old is None or old.part is not new.part):
            self.put(keys.PARTS + keys.number(new.row), pack(new.part))
        after = columns.columns_of(new)
        if old:
            before = columns.columns_of(old)
            after = {
                name: after.get(name, []) for name in before | after if before.get(name) != after.get(name)
            }
        self._set_columns(new.row, after)

    def _unlist(self, entry: Entry) -> None:
        for table, name in _names_of(entry):
            if self.listed(table, name) == entry.row:  # When files swap names, the other may have it already.
                self.delete(table + self.name_hash(name))

    def _write_description(self, row: int, description: Description) -> None:
        payloads = {name: pack(model) for name, model in description.models.items()}
        if description.signature:
            payloads[keys.SIGNATURE] = description.signature
        for name in sorted(payloads):
            self.put(keys.description(row, name), payloads[name], last=True)
        if description.windows:
            self.put(keys.WINDOWS + keys.number(row), pack(description.windows))

    # What is remembered of files that are not in the index

    def note_failure(self, failure: Failure) -> None:
        self.put(keys.FAILURES + self.name_hash(failure.id), pack(failure))

    def drop_failure(self, id: str) -> None:
        self.delete(keys.FAILURES + self.name_hash(id))

    def keep(self, kept: Kept) -> None:
        """Store fields that outlive their file, to be found by its digest, its id and its path."""
        key = _kept_key(kept)
        self.put(key, pack(kept))
        for name in filter(None, (kept.id, kept.path)):
            self.put(keys.KEPT_AT + self.name_hash(name), key)

    def kept_at(self, name: str) -> Kept | None:
        """The fields that were last kept from a file with this id or path."""
        key = self.get(keys.KEPT_AT + self.name_hash(name))
        return None if key is None else Kept(*unpack(self.require(bytes(key))))

    def unlink_kept(self, kept: Kept) -> None:
        """Leave these fields to be found by their digest alone."""
        for name in filter(None, (kept.id, kept.path)):
            if self.get(link := keys.KEPT_AT + self.name_hash(name)) == _kept_key(kept):
                self.delete(link)

    def drop_kept(self, kept: Kept) -> None:
        self.unlink_kept(kept)
        self.delete(_kept_key(kept))

    # Generations

    def encode(self, generation: int, row: int, encoding: Encoding) -> None:
        """Store what a generation, the current one or the next, derives from an entry."""
        for space, vectors in encoding.vectors.items():
            self._set_vectors(generation, space, row, list(vectors))
        if encoding.references is not None:
            self.put(
                keys.generation(generation, keys.REFERENCES) + keys.number(row), pack(encoding.references)
            )
        if encoding.details is not None:
            key = keys.generation(generation, keys.DETAILS) + keys.number(row)
            self._details[key] = encoding.details.tobytes()

    def stage(self, fit: dict[str, Any]) -> None:
        """Start the next generation, for later commits to fill. From now on, removals reach it too."""
        self.put(keys.generation(self.state.generation + 1, keys.FIT), pack(fit))
        self.state.staged_until, self.state.staged_changes = 0, self.state.changes

    def abandon_staged(self) -> None:
        """Leave the next generation to be deleted."""
        self.state.staged_until = None

    def switch(self, generation: int, fit: dict[str, Any], provisional: bool) -> None:
        """Make a generation current. Its vectors are all written, in this commit or earlier ones."""
        state, payload = self.state, pack(fit)
        self.put(keys.generation(generation, keys.FIT), payload)
        state.fit_digest = checksum(keys.number(generation), payload)
        state.generation, state.fitted_count, state.changes = generation, state.count, 0
        state.provisional, state.staged_until = provisional, None
        self.use_inverted_files({})

    def use_inverted_files(self, saved: dict[str, dict[str, Any]]) -> None:
        """Take these, which hold exactly the present entries, in place of any others."""
        self.state.inverted_files = saved
        self.clear(keys.REMOVED)

    # Blocks

    def finish(self) -> None:
        """Write the gathered blocks and the state. It is the last call before the commit."""
        # LMDB splits a page in the middle, so keys that come in order leave a third of each page empty.
        # Every other key, from the last, leaves exactly half, which the rest then fill.
        details = sorted(self._details.items())
        for key, payload in details[::2][::-1] + details[1::2]:
            self.put(key, payload)
        for (prefix, block), vectors in self._vectors.items():
            self._rewrite_vectors(prefix + keys.number(block), vectors)
        for (name, block), values in self._columns.items():
            self._rewrite_column(keys.column(name) + keys.number(block), values)
        self.put(keys.STATE, pack(vars(self.state)))

    def _set_columns(self, row: int, values: dict[str, list[Any]]) -> None:
        for name, each in values.items():
            self._columns[name, row // columns.ROWS_PER_BLOCK][row] = each

    def _set_vectors(self, generation: int, space: Space, row: int, vectors: list[Any]) -> None:
        prefix = self.space_key(space, generation)
        for number, vector in enumerate(vectors, row * space.per_entry):
            self._vectors[prefix, number // space.per_block][number] = vector

    def _rewrite_vectors(self, key: bytes, changes: dict[int, Array | None]) -> None:
        if payload := self.get(key):
            numbers, vectors = unpack_block(payload)
            changes = dict(zip(numbers.tolist(), vectors, strict=True)) | changes
        if staying := sorted(number for number, vector in changes.items() if vector is not None):
            self.put(key, pack_block(np.array(staying), np.array([changes[number] for number in staying])))
        else:
            self.delete(key)

    def _rewrite_column(self, key: bytes, changes: dict[int, list[Any]]) -> None:
        held = zip(*unpack(payload), strict=True) if (payload := self.get(key)) else ()
        pairs = [(row, value) for row, value in held if row not in changes]
        pairs += [(row, value) for row, values in changes.items() for value in values]
        if pairs:
            self.put(key, pack(list(zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True))))
        else:
            self.delete(key)


def _names_of(entry: Entry) -> Iterator[tuple[bytes, str]]:
    """The names that lead to an entry's row, each with its table."""
    names = [(keys.IDS, entry.id)]
    if entry.part and entry.row == entry.file.row:
        names.append((keys.ALIASES, entry.file.id))
    for table, name in names:
        yield table, name
        if (composed := normalize("NFC", name)) != name:  # macOS decomposes names, and keyboards don't.
            yield keys.ALIASES, composed


def _kept_key(kept: Kept) -> bytes:
    return keys.KEPT + kept.digest + keys.number(kept.row)
