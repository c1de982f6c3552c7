"""What a search reads about its first hits, copied into one file beside a large index's inverted file.

Reading 27 scattered records would be a fifth of a query's time. The file has a row of bytes for each
vector: the key of the entry's thumbnail, how far a copy's key can be from it, and the entry's details.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.copies.screen import KEY_BYTES, joined, near_by_keys, screening_keys
from cloudindex.store.view import View
from cloudindex.vectors.inverted_file import EXTRAS, InvertedFile, map_profiles

_WRITTEN_AT_ONCE = 4096


def write_extras(folder: Path, view: View, generation: int) -> None:
    """Add the file to a folder of an image space's vectors, if their generation has details."""
    if not view.has_details(generation):
        return
    rows = map_profiles(folder)[0]
    with open(folder / EXTRAS, "wb") as file:
        for start in range(0, len(rows), _WRITTEN_AT_ONCE):
            some = rows[start : start + _WRITTEN_AT_ONCE].tolist()
            keys = screening_keys(joined(view.signatures(some)))
            file.write(np.hstack([keys, view.details(some, generation)]).tobytes())


@dataclass(frozen=True)
class Extras:
    """Reads from that file, and from the store for the entries that are newer, or if there is no file."""

    view: View
    inverted: InvertedFile | None

    def details(self, rows: Rows) -> Array:
        """These entries' details, along one more axis."""
        held = self._held(rows)
        if held is None:
            return self.view.details(rows.ravel().tolist()).reshape(*rows.shape, -1)
        table, newer = held
        details = table[..., KEY_BYTES:]
        if newer is not None:
            details[newer] = self.view.details(rows[newer].tolist())
        return details

    def may_hold_copies(self, rows: Rows) -> list[bool]:
        """For each list of rows, False if none of the others can be a copy of its first."""
        held = self._held(rows)
        if held is None:
            return [True] * len(rows)
        table, newer = held
        near = near_by_keys(table[..., :KEY_BYTES])
        if newer is not None:
            near |= newer[:, 1:] | newer[:, :1]
        return [any(each) for each in near.tolist()]

    def _held(self, rows: Rows) -> tuple[Array, Array | None] | None:
        """The file's bytes for these rows, and where those are wrong because a row is newer, if anywhere."""
        inverted = self.inverted
        if inverted is None or inverted.extras is None:
            return None
        table = inverted.extras.take(inverted.places_of(rows), axis=0, mode="clip")
        if inverted.next_row == self.view.state.next_row or rows.max() < inverted.next_row:
            return table, None
        return table, rows >= inverted.next_row
