"""`Index.copies`: is this picture already here?"""

import logging
from typing import Any

import numpy as np

from cloudindex.arrays import Array
from cloudindex.boxes import WHOLE_PICTURE, in_pixels
from cloudindex.cache import Cache
from cloudindex.copies.catalogue import catalogue_of
from cloudindex.copies.content import Content, outside_content, stored_content
from cloudindex.copies.edited import Shared
from cloudindex.copies.finder import THOROUGH, Finder
from cloudindex.copies.groups import CopyHit
from cloudindex.copies.judge import Judge
from cloudindex.copies.members import Relation
from cloudindex.describe import detach
from cloudindex.errors import ArgumentError, ImageError
from cloudindex.search.hits import path_of
from cloudindex.search.outside import describe_outside
from cloudindex.search.query import Example, Options, Scope
from cloudindex.store.records import Entry
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.vectors.nearest import Shortlist

# The lowest and highest `Hit.score` of each kind.
SCORES = {"exact": (1.0, 1.0), "near": (0.9, 0.99), "edited": (0.5, 0.89), "unconfirmed": (0.4, 0.4)}

log = logging.getLogger(__name__)


def copies(store: Store, cache: Cache, image: Any, id: str | None, edits: bool = True) -> list[CopyHit]:
    """The stored copies of an image, or of the stored image with this id, the surest first."""
    if (image is None) == (id is None):
        raise ArgumentError("give copies an image or an id=, and not both")
    example: Example
    if id is None:
        image = detach(image)
        example = describe_outside(cache.pipeline, image)
        content = outside_content(image, example.description.signature)
    else:
        example, content = id, store.read(lambda view: _named_content(view, id, store))
    found = store.read(
        lambda view: view.state.count and nearest_profiles(view, cache, [example], THOROUGH.pool)
    )
    if not found:
        return []
    origin, nearest = found[0]
    with Judge(cache.pipeline, ranks=False) as judge:
        catalogue = store.read(lambda view: catalogue_of(view, cache))
        finder = Finder(catalogue, judge, store.read, whole=False, on_all_cores=True)
        relations = finder.near(content, 1.0) or store.read(lambda view: _same_points(view, content, nearest))
        if edits:
            relations += edits_of(finder, content, nearest, relations)
    own = {holder.file.id for holder in content.holders}

    def hits(view: View) -> list[CopyHit]:
        scope = _scope(view, cache)
        return [
            _hit(scope, origin, content, relation, entry)
            for relation in relations
            for entry in _entries(view, relation)
            if entry.file.id not in own
        ]

    return sorted(store.read(hits), key=lambda hit: (-hit.score, hit.id))


def nearest_profiles(
    view: View, cache: Cache, examples: list[Example], count: int
) -> list[tuple[Array, Shortlist]]:
    """Each example's profile, and the entries that are nearest to it."""
    scope = _scope(view, cache)
    origins = np.array([query.vector for query in scope.resolve(examples)])
    return list(zip(origins, scope.space().nearest(origins, count), strict=True))


def edits_of(finder: Finder, content: Content, nearest: Shortlist, known: list[Relation]) -> list[Relation]:
    """What the content is an edited copy of, beside what is known. Nothing, if its pixels are gone."""
    try:
        return finder.edited(content, nearest.numbers, THOROUGH, [relation.to.key for relation in known])
    except ImageError as error:
        log.info("edited copies can't be looked for: %s", error)
        return []


def _scope(view: View, cache: Cache) -> Scope:
    return Scope(view, cache, Options(1, cache.pipeline.preset.method, rerank=False))


def _named_content(view: View, id: str, store: Store) -> Content:
    entry = view.named_entry(id)
    return stored_content(view, entry.file, store.read, entry.page)


def _same_points(view: View, content: Content, nearest: Shortlist) -> list[Relation]:
    """The exact copies of a cloud or a vector, which has no signature."""
    files = [] if content.signature else [view.entry(row).file for row in nearest.numbers.tolist()]
    return [
        Relation("exact", stored_content(view, file, None)) for file in files if file.digest == content.digest
    ]


def _entries(view: View, relation: Relation) -> list[Entry]:
    """An entry for each file that still holds the content, which stands for the whole file or page."""
    entries = []
    for holder in relation.to.holders:
        file = view.find_file(holder.file.id)
        if file is None or file.digest != relation.to.digest:
            continue
        parts = [entry for entry in view.entries_of(file) if entry.page == relation.to.page]
        if parts and relation.to.page is not None:
            entries.append(parts[0])
        elif parts or relation.kind != "edited":  # Where pages are indexed, they are what is edited.
            entries.append(Entry(file.row, file))
    return entries


def _hit(scope: Scope, origin: Array, content: Content, relation: Relation, entry: Entry) -> CopyHit:
    verdict = relation.verdict
    box, own_box = (verdict.other_box, verdict.box) if isinstance(verdict, Shared) else (WHOLE_PICTURE,) * 2
    sureness = 1.0
    if verdict:
        sureness = verdict.agreement if isinstance(verdict, Shared) else 1 - verdict.share
    lowest, highest = SCORES[relation.kind]
    return CopyHit(
        entry.file.id if entry.tile else entry.id,
        lowest + (highest - lowest) * sureness,
        float(scope.measured(np.array([entry.row]), origin).distances[0]),
        entry.metadata,
        path_of(scope.view, entry),
        in_pixels(box, relation.to.extent) if relation.to.size else None,
        entry.page,
        copy=relation.kind,
        query_box=in_pixels(own_box, content.extent) if content.size else None,
    )
