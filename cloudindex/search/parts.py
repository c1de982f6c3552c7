"""In an index with regions, the step that searches for a query as a part of a picture."""

import math

import numpy as np

from cloudindex.regions.part import PartQuery
from cloudindex.regions.windows import WHOLE_PICTURE, box_in_pixels
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.outside import Outside
from cloudindex.search.query import Query, Scope
from cloudindex.store.records import WINDOW_SPACE, Entry

POOL = 160  # entries with the nearest windows, and as many of the nearest whole ones
GLANCED = 3  # the nearest, whose distances tell a part from a whole picture
# Against the distance of the nearest wholes, that of the nearest windows is about 1 or more for a whole
# picture, and under 0.9 for a crop whose source is not the very nearest.
MAY_BE_PART = 0.92
# From this up to that lie a fifth of whole photos too, so only a plain match among the first few is sought.
LIKELY_PART, FIRST_FEW = 0.85, 24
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
    part = PartQuery(scope.view, scope.fit, channel.name, outside.pixels, query.vector)
    windows, exact, count = scope.space(WINDOW_SPACE), scope.options.exact, max(count, POOL)
    rows, distances = part.candidates(windows, GLANCED, exact)
    nearest_wholes = part.whole_distance(whole.vectors)
    # Searching every preview in vain would cost a whole picture thirty times its search.
    is_smaller = _is_smaller(outside, scope.view.entry(int(rows[0])))
    if outside.box or is_smaller or distances.mean() < LIKELY_PART * nearest_wholes:
        rows = part.candidates(windows, count, exact)[0]
        sources = part.sources(rows.tolist())
    elif distances.mean() < MAY_BE_PART * nearest_wholes:
        sources = part.sources(part.candidates(windows, FIRST_FEW, exact)[0].tolist(), at_a_glance=True)
    else:
        sources = part.sources(list(dict.fromkeys([int(whole.rows[0]), int(rows[0])])), at_a_glance=True)
    if sources:
        is_part = max(sources.values()).area < PART_AREA
    else:
        is_part = distances.mean() < PART_GAIN * nearest_wholes - PART_MARGIN
    candidates = whole
    if outside.box or is_part:
        rows = part.candidates(windows, count, exact)[0] if len(rows) <= GLANCED else rows
        candidates = window_candidates(part, np.union1d(rows, whole.rows[:count]).tolist())
    for row, match in sources.items():
        if row in candidates.rows:
            candidates.pin(row, Tier.SAME_PIXELS, match.agreement)
            candidates.boxes[row] = box_in_pixels(match.box, scope.view.entry(row))
    if outside.box and query.row is not None and scope.allows(query.row):
        candidates.pin(query.row, Tier.ITSELF)
        candidates.boxes[query.row] = outside.box
    return candidates


def _is_smaller(outside: Outside, like_it: Entry) -> bool:
    """Whether a query has too few pixels to be a whole picture like this one. On an even surface, where a
    crop's windows are no nearer than whole pictures, nothing else shows that it may be a part."""
    left, top, right, bottom = box_in_pixels(WHOLE_PICTURE, like_it)
    return outside.size is not None and math.prod(outside.size) < SMALLER * (right - left) * (bottom - top)


def window_candidates(part: PartQuery, rows: list[int]) -> Candidates:
    """These entries, each as its window that is nearest to the query."""
    shortlist, origin, windows = part.best_pairs(rows)
    candidates = Candidates.of(shortlist, origin)
    candidates.part = part
    candidates.windows = dict(zip(rows, windows, strict=True))
    return candidates
