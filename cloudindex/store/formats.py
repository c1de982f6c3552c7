"""Every released format, and the way from each to the current one. No other module knows of them.

An older index is read where it lies, through a view that translates its records. Its first write
copies it through that view into a new data folder, which one rename makes current.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.store import columns, keys
from cloudindex.store.edit import Edit
from cloudindex.store.folder import FORMAT
from cloudindex.store.packing import pack, unpack
from cloudindex.store.records import (
    NO_DIGEST,
    SPACES,
    Encoding,
    Failure,
    File,
    Kept,
    Source,
    Stamp,
    State,
)
from cloudindex.store.tables import Tables
from cloudindex.store.view import View

COPIED_AT_ONCE = 4096  # files in one transaction of an upgrade, which bounds its memory

# Format 1 kept channels by position. These are the names of those positions in each preset.
_CHANNELS_1 = {
    "texture": ["texture"],
    "neural": ["dinov2", "texture"],
    "svdd": ["gabor-points"],
    "mahalanobis": ["gabor-moments"],
    "svdd-colour": ["colour-points"],
    "mahalanobis-colour": ["colour-moments"],
    "centroid": ["texture-mean"],
}
_SYNCED_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


def read_state(path: Path, transaction: Any) -> State:
    """A commit's state, in any released format."""
    saved = unpack(Tables(path, transaction).require(keys.STATE))
    if "format" not in saved:
        return _state_1(saved)
    return State(**saved | {"sources": {name: Source(*each) for name, each in saved["sources"].items()}})


def open_view(path: Path, transaction: Any, state: State | None = None) -> View:
    """A view that reads a commit as the current format, whichever it has."""
    state = state or read_state(path, transaction)
    return (View if state.format == FORMAT else _View1)(path, transaction, state)


def upgrade(old: View, commit: Callable[[State, Callable[[Edit], None]], None]) -> None:
    """Copy an older index into an empty store, whose `commit` runs one edit of the given state.

    Entries keep their rows, and the generation its vectors, so the inverted files stay valid.
    """
    state = replace(old.state, format=FORMAT)
    files = old.files()
    blocks = (
        (old.space_key(space) + block, bytes(payload))
        for space in old.spaces
        for block, payload in old.scan(old.space_key(space))
    )
    with_references = any(old.scan(keys.generation(state.generation, keys.REFERENCES)))

    def copy_files(edit: Edit) -> None:
        for file in chunk:
            state.next_row = file.row
            edit.add(file, [old.description(file.row)])
            if with_references:
                edit.encode(state.generation, file.row, Encoding({}, old.references(file.row)))

    def copy_blocks(edit: Edit) -> None:
        for key, payload in records:
            edit.put(key, payload)

    def copy_the_rest(edit: Edit) -> None:
        if state.generation:
            edit.put(keys.generation(state.generation, keys.FIT), pack(old.fit()))
        for row in old.removed().tolist():
            edit.put(keys.REMOVED + keys.number(row), b"")
        for failure in old.failures().values():
            edit.note_failure(failure)
        for kept in old.kept():
            edit.keep(kept)

    while chunk := list(islice(files, COPIED_AT_ONCE)):
        commit(state, copy_files)
    while records := list(islice(blocks, COPIED_AT_ONCE // 16)):
        commit(state, copy_blocks)
    commit(replace(old.state, format=FORMAT), copy_the_rest)


def _state_1(saved: dict[str, Any]) -> State:
    recipe, root = saved["recipe"], saved.pop("root")
    source = Source("", root, saved.pop("exclude"), saved.pop("drives"))
    names = {space.table: name for name, space in SPACES.items()}
    return State(
        format=1,
        spaces=["image", "windows"] if recipe["regions"] else ["image"],
        features=dict(zip(_CHANNELS_1[recipe["preset"]], saved.pop("features"), strict=False)),
        sources={"": source} if root else {},
        inverted_files={names[table]: each for table, each in saved.pop("derived").items()},
        **saved,
    )


class _View1(View):
    """Format 1: one folder, one entry a file, and an entry's models and signature in one record."""

    def _find_alias(self, id: str) -> int | None:
        rows = (self.listed(keys.IDS, normalize(form, id)) for form in ("NFC", "NFD"))
        return next((row for row in rows if row is not None), None)

    def _file_from(self, first_row: int, record: list[Any]) -> File:
        id, metadata, size, digest, synced, path = record
        found = _found_by_sync(metadata, size) if synced else {}
        fields = {name: value for name, value in metadata.items() if name not in found}
        return File(id, digest, size, found, fields, "" if synced else None, path, row=first_row)

    def files(self, start: int = 0) -> Iterator[File]:
        stamps = self.stamps("")
        for key, _ in self.scan(keys.FILES, keys.number(start)):
            file = self.file(int.from_bytes(key))
            yield file._replace(stamp=stamps.get(file.id))

    def stamps(self, source: str) -> dict[str, Stamp]:
        return {} if source else {id: _stamp_1(stamp) for id, stamp in self.column("stamp")[1]}

    def failures(self) -> dict[str, Failure]:
        saved = (unpack(payload) for _, payload in self.scan(keys.FAILURES))
        return {id: Failure(id, "", reason, stamp and _stamp_1(stamp)) for id, reason, stamp, _ in saved}

    def kept(self, digest: bytes = b"") -> Iterator[Kept]:
        """A failure held the metadata of the image that its file had been. Each gets a row not in use."""
        free_rows = iter(np.setdiff1d(np.arange(self.state.next_row), self.column(columns.IDS)[0]).tolist())
        for _, payload in () if digest else self.scan(keys.FAILURES):
            id, _, _, metadata = unpack(payload)
            found = _found_by_sync(metadata, [metadata.get("width"), metadata.get("height")])
            fields = {name: value for name, value in metadata.items() if name not in found}
            if fields and self.listed(keys.IDS, id) is None:
                yield Kept(id, self.state.sources[""].path_of(id), NO_DIGEST, next(free_rows), {"": fields})

    def models(self, row: int) -> Mapping[str, Array]:
        return self._by_channel(unpack(self.require(keys.description(row, "")))[0])

    def signatures(self, rows: Sequence[int]) -> list[bytes | None]:
        return [unpack(self.require(keys.description(row, "")))[1] for row in rows]

    def field(self, path: str) -> tuple[Rows, list[Any]]:
        if "." in path:  # Nested values had no columns.
            return self._read_field(path, self.column(columns.IDS)[0])
        return super().field(path)

    def holders(self, path: str) -> Rows:
        return self._read_field(path, self.column(columns.IDS)[0])[0]

    def fit(self) -> dict[str, Any]:
        saved = super().fit()
        names = "scaling", "prototypes", "typical", "combining", "width", "weight"
        channels = [
            dict(zip(names, [*channel, weight], strict=True))
            for channel, weight in zip(saved["channels"], saved["weights"], strict=True)
        ]
        return {"prototype_ids": saved["prototype_ids"], "channels": self._by_channel(channels)}

    def references(self, row: int) -> Mapping[str, Array]:
        return self._by_channel(super().references(row))

    def removed(self) -> Rows:
        found = self.scan(keys.generation(self.state.generation, b"x"))
        return np.array([int.from_bytes(key) for key, _ in found], np.int64)

    def _by_channel(self, values: Any) -> dict[str, Any]:
        return dict(zip(_CHANNELS_1[self.state.recipe["preset"]], values, strict=True))


def _stamp_1(stamp: Any) -> Stamp:
    """Its files were all seen by edition 0 of the readers."""
    return stamp[0], stamp[1], stamp[2], 0


def _found_by_sync(metadata: dict[str, Any], size: list[Any]) -> dict[str, Any]:
    """Format 1 kept users' fields among those that sync read. Only values that sync could have written
    are taken for its own."""
    found = {name: side for name, side in zip(("width", "height"), size, strict=True) if name in metadata}
    found = {name: side for name, side in found.items() if metadata[name] == side}
    date = metadata.get("date", "")
    return found | {"date": date} if date is None or _SYNCED_DATE.fullmatch(str(date)) else found
