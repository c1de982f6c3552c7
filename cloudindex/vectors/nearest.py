"""The nearest vectors of a space, among those of one commit that a filter allows."""

import itertools
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array, Rows, flat_places
from cloudindex.cache import Cache
from cloudindex.profiles.combining import unit
from cloudindex.store.folder import DERIVED, damaged
from cloudindex.store.records import Space
from cloudindex.store.view import View
from cloudindex.threads import cores, map_chunks, serial_faiss
from cloudindex.vectors import inverted_file
from cloudindex.vectors.inverted_file import SAME_LISTS_UP_TO, InvertedFile

_FOR_ONE_THREAD = 16  # So few queries take less time than starting threads would save.
_SCANNED_AT_ONCE = 1 << 16  # vectors
_MEASURED_AT_ONCE = 1 << 17  # values, over some queries' vectors, so that they stay in the processor's cache
# Importing faiss is a fifth of a whole `cloudindex query`, so a process's first few small scans do without.
_SCANS_BY_NUMPY, _SCANNED_BY_NUMPY = 4, 1 << 22  # scans, and the values of each
_scans = itertools.count()


class Shortlist(NamedTuple):
    """Numbered vectors with their distances from a query, the nearest first."""

    numbers: Rows
    distances: Array
    vectors: Array

    def take(self, places: Array | slice) -> "Shortlist":
        return Shortlist(self.numbers[places], self.distances[places], self.vectors[places])


class _Found(NamedTuple):
    """Numbered vectors, with the places among them that each of some queries has found."""

    numbers: Rows
    vectors: Array
    places: Array


def distances_between(query: Array, vectors: Array, cosine: bool) -> Array:
    """Lai et al., eq. 12 or, for unit vectors, eq. 13."""
    differences = vectors - query
    squares = np.vecdot(differences, differences)
    return squares / 4 if cosine else np.sqrt(squares)


@dataclass(frozen=True, eq=False)
class Vectors:
    """Vectors held in memory and scanned exactly, beside those of an inverted file if there is one."""

    cosine: bool
    per_entry: int
    numbers: Rows
    vectors: Array
    inverted: InvertedFile | None = None
    allowed: Array | None = None  # a bit for each of the inverted file's vectors; None for all of them
    share: float = 1.0  # of those bits that are set

    @classmethod
    def load(cls, view: View, space: Space, cosine: bool, inverted: InvertedFile | None) -> "Vectors":
        per_entry = space.per_entry
        start = inverted.next_row * per_entry if inverted else 0
        blocks = [
            (numbers[numbers >= start], vectors[numbers >= start])
            for numbers, vectors in view.blocks(space, start)
        ]
        numbers, vectors = (
            map(np.concatenate, zip(*blocks, strict=True)) if blocks else (np.empty(0, int),) * 2
        )
        loaded = cls(cosine, per_entry, numbers, unit(vectors) if cosine and blocks else vectors, inverted)
        if not inverted and len(numbers) != view.state.count * per_entry:
            raise damaged(view.path, "profiles are missing")
        if inverted and len(removed := view.removed()):
            present = np.ones(view.state.next_row, bool)
            present[removed] = False
            return loaded.restricted(present)
        return loaded

    def restricted(self, rows: Array) -> "Vectors":
        """The part whose images' rows are true in `rows`."""
        kept = rows[self.numbers // self.per_entry]
        numbers, vectors = self.numbers[kept], self.vectors[kept]
        if not self.inverted:
            return Vectors(self.cosine, self.per_entry, numbers, vectors)
        allowed = np.repeat(rows, self.per_entry)[self.inverted.numbers]
        count = np.count_nonzero(allowed)
        if count > inverted_file.EXACT_LIMIT:
            bitmap = np.packbits(allowed, bitorder="little")
            return Vectors(
                self.cosine, self.per_entry, numbers, vectors, self.inverted, bitmap, count / len(allowed)
            )
        held = self.inverted.vectors[allowed]
        vectors = np.concatenate([held, vectors.reshape(-1, held.shape[1])], dtype=np.float32)
        return Vectors(
            self.cosine, self.per_entry, np.concatenate([self.inverted.numbers[allowed], numbers]), vectors
        )

    def vector(self, number: int) -> Array:
        """The one with this number, which must be among them."""
        inverted = self.inverted
        if inverted and number < inverted.next_row * self.per_entry:
            return inverted.vectors[inverted.places_of(number)].copy()
        return self.vectors[self.numbers.searchsorted(number)].copy()

    def nearest(self, queries: Array, count: int, exact: bool = False) -> list[Shortlist]:
        """The `count` nearest to each query. Their distances are computed again from the full vectors,
        so that they depend neither on the batch nor on the way of searching."""
        if len(queries) <= _FOR_ONE_THREAD:
            return self._nearest(queries, count, exact)
        share = max(math.ceil(len(queries) / cores()), _FOR_ONE_THREAD)
        return map_chunks(partial(self._nearest, count=count, exact=exact), queries, share)

    def _nearest(self, queries: Array, count: int, exact: bool) -> list[Shortlist]:
        found = []
        if len(self.numbers):
            found.append(_Found(self.numbers, self.vectors, _scan(queries, self.vectors, count)))
        if inverted := self.inverted:
            if exact or max(count, SAME_LISTS_UP_TO) > len(inverted.numbers) * self.share / 8:
                places = self._scan_inverted(inverted, queries, count)
            else:
                places = inverted.candidates(queries, count, self.allowed, self.share)
            found.append(_Found(inverted.numbers, inverted.vectors, places))
        if not found:
            nothing = np.empty((0, queries.shape[1]), np.float32)
            return [Shortlist(self.numbers, nothing[:, 0], nothing) for _ in queries]
        step = _MEASURED_AT_ONCE // ((count + inverted_file.SPARE) * queries.shape[1]) + 1
        return [
            shortlist
            for start in range(0, len(queries), step)
            for shortlist in self._measured(queries, found, slice(start, start + step), count)
        ]

    def _measured(self, queries: Array, found: list[_Found], some: slice, count: int) -> Iterator[Shortlist]:
        """The `count` nearest to some of the queries, of all that were found for them."""
        numbers = _side_by_side([each.numbers.take(each.places[some]) for each in found])
        vectors = _side_by_side([each.vectors.take(each.places[some], 0) for each in found])
        distances = distances_between(queries[some, None], vectors, self.cosine)
        order = flat_places(np.lexsort((numbers, distances))[:, :count], numbers.shape[1])
        vectors = vectors.reshape(numbers.size, -1)
        return map(Shortlist, numbers.take(order), distances.take(order), vectors.take(order, 0))

    def _scan_inverted(self, inverted: InvertedFile, queries: Array, count: int) -> Array:
        if self.allowed is None:
            return _scan(queries, inverted.vectors, count)
        places = np.flatnonzero(np.unpackbits(self.allowed, bitorder="little"))
        parts = np.split(places, range(_SCANNED_AT_ONCE, len(places), _SCANNED_AT_ONCE))
        return np.hstack([part[_scan(queries, inverted.vectors[part], count)] for part in parts])


def open_space(view: View, cache: Cache, space: Space, cosine: bool) -> Vectors:
    """A space of this commit, ready to search. Its inverted file serves only its default metric."""
    is_default = cosine == (cache.pipeline.preset.cosine or space.cosine)
    inverted = _inverted_file(view, cache, space) if is_default else None
    return cache.get(view, (space, cosine, inverted), lambda: Vectors.load(view, space, cosine, inverted))


def _inverted_file(view: View, cache: Cache, space: Space) -> InvertedFile | None:
    saved = view.state.inverted_files.get(space.name)
    if saved is None:
        return None
    name, inverted = cache.lasting.get(space, (None, None))
    if name != saved["name"] or (inverted and not inverted.untouched()):
        inverted = InvertedFile.load(view.path / DERIVED / saved["name"], saved)
        cache.lasting[space] = saved["name"], inverted
    return inverted


def _side_by_side(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _scan(queries: Array, vectors: Array, count: int) -> Array:
    """The places of each query's `count` nearest vectors, and a few more in case of rounding."""
    count = min(count + inverted_file.SPARE, len(vectors))
    is_small = len(queries) * vectors.size <= _SCANNED_BY_NUMPY
    if "faiss" not in sys.modules and is_small and next(_scans) < _SCANS_BY_NUMPY:
        return distances_between(queries[:, None], vectors, cosine=True).argsort(kind="stable")[:, :count]
    import faiss

    return serial_faiss(faiss.knn, queries, vectors, count)[1]
