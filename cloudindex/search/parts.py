"""In an index with regions, the step that searches for a query as a part of a picture."""

import math

import numpy as np

from cloudindex.boxes import WHOLE_PICTURE, in_pixels
from cloudindex.regions.locate import AT_A_GLANCE, BRISK, THOROUGH, Match
from cloudindex.regions.part import PartQuery
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.outside import Outside
from cloudindex.search.query import Query, Scope
from cloudindex.store.records import WINDOW_SPACE, Entry

POOL = 160  # entries with the nearest windows, and as many of the nearest whole ones
GLANCED = 4  # the nearest, whose previews are searched whatever the query
COMPARED, AVERAGED = 2, 3  # the nearest, whose models, and whose profiles, tell a part from a whole picture
# `PartQuery.distance_ratio` is about 1 for a whole picture, and under the first of these for most crops
# whose source is not among the very nearest. Up to the second lie a tenth of whole photos too.
LIKELY_PART, MAY_BE_PART = 0.9, 0.95
SMALL_PART = 0.97  # A query with few pixels is a likely part up to this, and never surely a whole picture.
FIRST_FEW = 24  # previews, which are searched in doubt
SMALLER = 0.6  # of the pixels of the picture with the nearest window. A lighter crop is found at a glance.
PART_GAIN, PART_MARGIN = 0.7, 0.15  # With no source, a query is a part if its windows are nearer by both.
PART_AREA = 0.8  # With a source, it is a part if it covers less of that than this.


def as_part(scope: Scope, query: Query, whole: Candidates, count: int) -> Candidates:
    """The candidates for a query as a part, or else `whole`, with the pictures that it was cut from first."""
    outside, channel = query.outside, scope.cache.pipeline.windowed
    if channel is None or outside is None or outside.pixels is None or not len(whole.rows):
        return whole
    if whole.boxes or (not outside.box and whole.tiers.any()):
        return whole
    model = outside.description.models[channel.name]
    part = PartQuery(scope.view, scope.fit, channel.name, outside.pixels, model, query.vector)
    windows, exact, count = scope.space(WINDOW_SPACE), scope.options.exact, max(count, POOL)
    rows, distances = part.candidates(windows, GLANCED, exact)
    sources = _sources(scope, outside, part, int(whole.rows[0]), rows.tolist())
    if sources:
        is_part = max(sources.values()).area < PART_AREA
    else:
        is_part = distances[:AVERAGED].mean() < PART_GAIN * part.whole_distance(whole.vectors) - PART_MARGIN
    candidates = whole
    if outside.box or is_part:
        rows = part.candidates(windows, count, exact)[0]
        candidates = window_candidates(part, np.union1d(rows, whole.rows[:count]).tolist())
    for row, match in sources.items():
        if row in candidates.rows:
            candidates.pin(row, Tier.SAME_PIXELS, match.agreement)
            candidates.boxes[row] = in_pixels(match.box, scope.view.entry(row).extent)
    if outside.box and query.row is not None and scope.allows(query.row):
        candidates.pin(query.row, Tier.ITSELF)
        candidates.boxes[query.row] = outside.box
    return candidates


def _sources(
    scope: Scope, outside: Outside, part: PartQuery, whole: int, nearest: list[int]
) -> dict[int, Match]:
    """The entries that a query was cut from, given the row of the nearest whole picture and those by windows.

    Searching every preview in vain would cost a whole picture thirty times its search. So the less a query
    is like a part, the fewer are searched.
    """

    def first(count: int) -> list[int]:
        return part.candidates(scope.space(WINDOW_SPACE), count, scope.options.exact)[0].tolist()

    ratio = 0 if outside.box else part.distance_ratio(nearest[:COMPARED])
    is_small = _is_smaller(outside, scope.view.entry(nearest[0]))
    if ratio < (SMALL_PART if is_small else LIKELY_PART):
        return part.sources(first(POOL), THOROUGH)
    in_doubt = is_small or ratio < MAY_BE_PART
    rows, care = (first(FIRST_FEW), BRISK) if in_doubt else (nearest, AT_A_GLANCE)
    return part.sources(list(dict.fromkeys([whole, *rows])), care)


def _is_smaller(outside: Outside, like_it: Entry) -> bool:
    """Whether a query has too few pixels to be a whole picture like this one. On an even surface, where a
    crop's windows are no nearer than whole pictures, nothing else shows that it may be a part."""
    left, top, right, bottom = in_pixels(WHOLE_PICTURE, like_it.extent)
    return outside.size is not None and math.prod(outside.size) < SMALLER * (right - left) * (bottom - top)


def window_candidates(part: PartQuery, rows: list[int]) -> Candidates:
    """These entries, each as its window that is nearest to the query."""
    shortlist, origin, windows = part.best_pairs(rows)
    candidates = Candidates.of(shortlist, origin)
    candidates.part = part
    candidates.windows = dict(zip(rows, windows, strict=True))
    return candidates
