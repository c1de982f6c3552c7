"""In an index with tiles, the steps that take a query at the tiles' magnification, and find its place."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np

from cloudindex.arrays import Array
from cloudindex.boxes import PixelBox
from cloudindex.errors import ImageError
from cloudindex.regions.grey import grey_of
from cloudindex.regions.patches import Place, best_match, likely_places, probe_of
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.outside import Patch
from cloudindex.search.query import Query, Scope
from cloudindex.sources.pixels import StoredPicture
from cloudindex.store.records import Entry

# How many of the nearest tiles are looked through. Off the grid, a tile holds other things beside the patch,
# which can put it some hundreds of places down.
DEPTH = 600
EXTENTS = 4  # the commonest sizes among them. Pages narrower than a tile give others.
NOMINEES = 3  # the places that are checked in their files
# Correlations: of thumbnails, to nominate a place; of fine detail, to confirm it; and of thumbnails, to
# stand in for that while the file is away.
NOMINATED, CONFIRMED, PRESUMED = 0.65, 0.75, 0.95
AS_LIKELY = 0.05  # Once a place is known, another is read only if it correlates nearly as well.

log = logging.getLogger(__name__)


def at_best_scale(scope: Scope, query: Query) -> Query:
    """A query smaller than a tile may be a part of one, or a small picture. Its neighbours tell which."""
    if query.as_part is None:
        return query
    found = scope.space().nearest(np.array([query.vector, query.as_part.vector]), 3, scope.options.exact)
    whole, part = (each.distances.sum() for each in found)
    return (
        replace(query, vector=query.as_part.vector, details=query.as_part.details) if part < whole else query
    )


def pin_places(scope: Scope, query: Query, candidates: Candidates) -> None:
    """Put first the tiles in which the query's own pixels lie, with the query's box on their page."""
    outside = query.outside
    if outside is None or outside.patch is None or query.patch_vector is None:
        return
    if outside.box and query.row is not None and candidates.tiers[candidates.rows == query.row].any():
        candidates.boxes[query.row] = outside.box
    patch, grey = outside.patch, grey_of(outside.patch.pixels)
    [nearest] = scope.space().nearest(query.patch_vector[None], DEPTH, scope.options.exact)
    least = NOMINATED
    for entry, place in _nominees(scope, grey, nearest.numbers.tolist()):
        if entry.row in candidates.boxes:
            least = max(least, place.correlation - AS_LIKELY)
        elif place.correlation >= least and (found := _confirmed(scope, patch, grey, entry, place)):
            least = max(least, place.correlation - AS_LIKELY)
            if entry.row not in candidates.rows:
                candidates.include(scope.measured(np.array([entry.row]), candidates.origin))
            candidates.pin(entry.row, Tier.SAME_PIXELS, min(found[0], 1.0))
            candidates.boxes[entry.row] = found[1]


def _nominees(scope: Scope, grey: Array, rows: list[int]) -> list[tuple[Entry, Place]]:
    """The likeliest places of a patch, no two of them the same place on one page."""
    by_extent = defaultdict(list)
    for row in rows:
        entry = scope.view.entry(row)
        if entry.size and (signature := scope.view.signature(row)):
            left, top, right, bottom = entry.extent
            by_extent[right - left, bottom - top].append((entry, signature))
    places = [
        (tiles[place.tile][0], place)
        for extent, tiles in sorted(by_extent.items(), key=lambda each: -len(each[1]))[:EXTENTS]
        for place in likely_places(grey, extent, [signature for _, signature in tiles])
        if place.correlation > NOMINATED and place.certainty > 0
    ]
    nominees: list[tuple[Entry, Place]] = []
    for entry, place in sorted(places, key=lambda each: each[1], reverse=True):
        if not any(_is_same_place(entry, place, *other) for other in nominees):
            nominees.append((entry, place))
        if len(nominees) == NOMINEES:
            break
    return nominees


def _confirmed(
    scope: Scope, patch: Patch, grey: Array, entry: Entry, place: Place
) -> tuple[float, PixelBox] | None:
    """How well the pixels at a place agree with the patch, and the whole query's box there, if they do."""
    probe, *in_patch = probe_of(grey)
    corner, agreement, page = _corner(entry, place), place.correlation, entry.size or (0, 0)
    start = (corner + in_patch - _slack(entry)).clip(0, page)
    end = (corner + in_patch + probe.shape[::-1] + _slack(entry)).clip(0, page)
    if (end - start < probe.shape[::-1]).any():
        return None
    try:
        stored = StoredPicture.of(scope.view, entry, scope.cache.pipeline.reading)
        pixels = stored.read(np.prod(end - start), (*start.tolist(), *end.tolist())).pixels
    except ImageError as error:
        log.info("a place is judged by its thumbnail alone: %s", error)
        pixels = None
    if pixels is not None and pixels.shape[1::-1] == tuple(end - start):
        agreement, *offset = best_match(probe, grey_of(pixels))
        corner = start + offset - in_patch
        if agreement < CONFIRMED:
            return None
    elif agreement < PRESUMED:
        return None
    corner = corner - patch.corner
    return agreement, tuple(np.clip([corner, corner + patch.query_size], 0, page).ravel().tolist())


def _corner(entry: Entry, place: Place) -> Array:
    """A place in the pixels of its page."""
    return np.add(entry.extent[:2], (place.left, place.top))


def _slack(entry: Entry) -> int:
    """How many pixels a nominated place may be off: half a cell of the thumbnail, and rounding."""
    left, top, right, bottom = entry.extent
    return max(right - left, bottom - top) // 32 + 2


def _is_same_place(entry: Entry, place: Place, other: Entry, other_place: Place) -> bool:
    if (entry.file.row, entry.page) != (other.file.row, other.page):
        return False
    return bool(np.abs(_corner(entry, place) - _corner(other, other_place)).max() <= _slack(entry))
