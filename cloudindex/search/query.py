"""A search's options, and its queries resolved against one commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.cache import Cache
from cloudindex.describe import check_features, features_of
from cloudindex.images.parts import tile_boxes
from cloudindex.presets import Method, by_cosine
from cloudindex.profiles.channel import Models
from cloudindex.profiles.combining import unit
from cloudindex.profiles.fit import Fit
from cloudindex.search.filters import Filter, passing_rows
from cloudindex.search.outside import Outside
from cloudindex.store.records import IMAGE_SPACE, Part, Space
from cloudindex.store.view import View
from cloudindex.vectors.nearest import Shortlist, Vectors, distances_between, open_space

AVERAGED_TILES = 256  # of a stored file that is a query as a whole

Example: TypeAlias = str | Outside  # a picture as the caller gave it; a string is an id


class Options(NamedTuple):
    """The checked arguments that all the queries of one call share."""

    k: int
    method: Method
    rerank: bool
    exact: bool = False
    filter: Filter | None = None
    max_distance: float | None = None
    offset: int = 0
    exclude: frozenset[str] = frozenset()
    group_by: str | None = None
    distinct: bool = False
    min_match: float | None = None

    @property
    def finds_copies(self) -> bool:
        """Whether the query's copies are looked for. The quickest searches, without re-ranking, don't."""
        return self.rerank or self.distinct or self.max_distance is not None


@dataclass(frozen=True, eq=False)
class Query:
    """A picture, whether stored or not, as one commit compares it."""

    vector: Array  # its profile, as the searched space holds profiles
    row: int | None  # of the stored entry that it is, or is a box of
    outside: Outside | None = None  # unless it is a stored entry as a whole
    details: Array | None = None  # of an outside picture, if the fit has any
    rows: range = range(0)  # the stored entries that it stands for: several, for a file with parts
    # In an index with tiles:
    patch_vector: Array | None = None  # the profile of `outside.patch`
    as_part: "Query | None" = None  # a small picture, taken for a part of a tile

    @property
    def is_stored(self) -> bool:
        """Whether it is a stored entry as a whole."""
        return self.outside is None


class Scope:
    """What the steps of a search work on: one commit, under one call's options."""

    def __init__(self, view: View, cache: Cache, options: Options, still_open: Array | None = None) -> None:
        """`still_open` is true at the rows that a page can still take, if that is not all."""
        self.view, self.cache, self.options, self.still_open = view, cache, options, still_open
        self.cosine = by_cosine(options.method)
        self._opened: dict[Space, Vectors] = {}

    @property
    def fit(self) -> Fit:
        return self.cache.fit(self.view)

    def allowed(self) -> Array:
        """True at each row that may be a hit."""
        passing = passing_rows(self.view, self.cache, self.options.filter or Filter())
        return passing if self.still_open is None else passing & self.still_open

    def allows(self, row: int) -> bool:
        return self.options.filter is None or bool(
            passing_rows(self.view, self.cache, self.options.filter)[row]
        )

    def space(self, space: Space = IMAGE_SPACE) -> Vectors:
        """The vectors of the entries that may be hits."""
        whole = self._whole(space)
        if self.still_open is not None:
            return whole.restricted(self.allowed())
        if self.options.filter is None:
            return whole
        return self.cache.get(
            self.view, (whole, self.options.filter), lambda: whole.restricted(self.allowed())
        )

    def _whole(self, space: Space) -> Vectors:
        if space not in self._opened:  # Opening it asks the file system whether its files have changed.
            self._opened[space] = open_space(self.view, self.cache, space, self.cosine or space.cosine)
        return self._opened[space]

    def resolve(self, examples: Sequence[Example]) -> list[Query]:
        """Look up the ids, and give each example its profile."""
        return [
            _outside(self, each) if isinstance(each, Outside) else _stored(self, each) for each in examples
        ]

    def models(self, query: Query) -> Models:
        return (
            self.view.models(stored_row(query)) if query.outside is None else query.outside.description.models
        )

    def profile(self, row: int) -> Array:
        """An entry's profile, as the searched space holds it."""
        if self.options.method == "ranking":  # It searches no space.
            return self.view.vector(row)
        return self._whole(IMAGE_SPACE).vector(row)

    def profiles(self, rows: Rows) -> Array:
        """These entries' profiles, as the searched space holds them."""
        return (
            self.as_held(self.view.vectors(rows)) if len(rows) else np.empty((0, self.fit.width), np.float32)
        )

    def measured(self, rows: Rows, origin: Array, vectors: Array | None = None) -> Shortlist:
        """These entries, in the order given, with their distances from a profile."""
        vectors = self.profiles(rows) if vectors is None else vectors
        return Shortlist(rows, distances_between(origin, vectors, self.cosine), vectors)

    def as_held(self, profiles: Array) -> Array:
        """Profiles as the searched space holds them."""
        return unit(profiles) if self.cosine else profiles


def stored_row(query: Query) -> int:
    """The row of a query that has no outside picture."""
    assert query.row is not None
    return query.row


def _stored(scope: Scope, id: str) -> Query:
    view = scope.view
    row = view.row(id)
    rows = view.rows_named(id) if view.has_parts else range(row, row + 1)
    if len(rows) == 1:
        return Query(scope.profile(row), row, rows=rows)
    sample = rows[:: len(rows) // AVERAGED_TILES + 1]
    first_page = [each for each in sample if not view.entry(each).page]
    return Query(_mean(scope.profiles(np.array(first_page))), row, rows=rows)


def _outside(scope: Scope, outside: Outside) -> Query:
    """Each picture is encoded alone, so that its distances are rounded alike in any batch."""
    check_features(features_of(outside.clouds), scope.view.state.features)
    patch = [outside.patch.models] if outside.patch and (outside.tiles or outside.is_small) else []
    profiles, details = scope.fit.encode([*(outside.tiles or [outside.description.models]), *patch])
    profiles, own = scope.as_held(profiles), slice(len(outside.tiles) or 1)
    query = Query(
        _mean(profiles[own]),
        _own_row(scope, outside),
        outside,
        None if details is None else np.rint(details[own].mean(axis=0)).astype(np.int8),
        patch_vector=profiles[-1] if outside.patch else None,
    )
    if outside.is_small:
        return replace(
            query, as_part=Query(profiles[-1], None, outside, None if details is None else details[-1])
        )
    return query


def _own_row(scope: Scope, outside: Outside) -> int | None:
    """The stored entry that a query is a box of. Among tiles, it is the one whose middle is nearest."""
    view, side = scope.view, scope.cache.pipeline.recipe.tile
    row = None if outside.id is None else view.find(outside.id)
    entry = None if row is None else view.entry(row)
    if not (entry and entry.tile and entry.size and side and outside.box):
        return row
    boxes = tile_boxes(*entry.size, side)
    offsets = np.subtract(boxes, outside.box).reshape(-1, 2, 2).sum(axis=1)
    nearest = boxes[np.abs(offsets).sum(axis=1).argmin()]
    return view.find(entry.file.id + Part(entry.page, nearest, entry.size, {}).suffix)


def _mean(profiles: Array) -> Array:
    """The mean of some tiles' profiles, as long as they are, so that it lies among stored ones."""
    if len(profiles) == 1:
        return profiles[0]
    return unit(profiles.mean(axis=0)) * np.linalg.norm(profiles, axis=1).mean()
