"""The last step: ranked candidates to a page of hits, asking for more of them until the page is full."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cloudindex.arrays import Array
from cloudindex.boxes import WHOLE_PICTURE, PixelBox, in_pixels
from cloudindex.profiles.reranking import POOL
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.columns import group_numbers
from cloudindex.search.copies import is_repeat
from cloudindex.search.hits import Hit, hit_of
from cloudindex.search.query import Scope
from cloudindex.store.records import Entry
from cloudindex.vectors.inverted_file import SAME_LISTS_UP_TO

Q = TypeVar("Q")

# The lowest and highest `Hit.score` of each tier.
SCORE_BANDS = {
    Tier.LOOK_ALIKE: (0.0, 0.9),
    Tier.MARKED: (0.9, 0.95),
    Tier.SAME_PIXELS: (0.95, 1.0),
    Tier.ITSELF: (1.0, 1.0),
}
GROWTH = 4  # of the number of candidates, from one round to the next
CROWDING = 0.2  # A tile that shares more of itself with an earlier hit is left out. Diagonal ones share 0.25.


def pages(
    scope: Scope, queries: Sequence[Q], rank: Callable[[Scope, Sequence[Q], int], Sequence[Candidates]]
) -> list[list[Hit]]:
    """The hits for each query. `rank` gives at least the best so many candidates for some queries."""
    options, state = scope.options, scope.view.state
    excluded = {row for id in options.exclude for row in scope.view.rows_named(id)}
    first = options.offset + options.k + len(excluded)
    if state.inverted_files and not options.exact:
        # Asked for more, an approximate search may find a better hit. So its rounds are the same for every
        # k and offset, and pages neither overlap nor leave a gap.
        first = POOL if options.rerank else min(first, SAME_LISTS_UP_TO)
    found = []
    for query, candidates in zip(queries, rank(scope, queries, first), strict=True):
        page, count = _Page(scope, excluded), first
        while page.fill(candidates, count) and count < state.count:
            count = max(count, SAME_LISTS_UP_TO) * GROWTH
            further = Scope(scope.view, scope.cache, options._replace(rerank=False), page.still_open())
            [candidates] = rank(further, [query], count)
        found.append(page.hits)
    return found


class _Page:
    def __init__(self, scope: Scope, excluded: set[int]) -> None:
        self.scope = scope
        self.view, self.options, self.pipeline = scope.view, scope.options, scope.cache.pipeline
        self.hits: list[Hit] = []
        self._seen, self._taken, self._last_score = set(excluded), 0, 1.0
        group_by = scope.options.group_by
        self._groups = None if group_by is None else group_numbers(scope.view, scope.cache, group_by)
        self._shown_groups: set[int] = set()
        self._shown_rows: list[int] = []
        # By the file's row and the page's number.
        self._shown_boxes: dict[tuple[int, int | None], list[PixelBox]] = defaultdict(list)

    def fill(self, candidates: Candidates, asked: int) -> bool:
        """Take hits from the best `asked` candidates or more. Returns whether further ones are wanted."""
        options, order = self.options, candidates.order
        if options.max_distance is not None:
            near = (candidates.distances <= options.max_distance) | np.isin(
                candidates.rows, [*candidates.copies]
            )
            order = order[near[order]]
        if options.min_match is not None:
            order = order[self._match(candidates.distances[order]) >= options.min_match]
        is_whole, start = len(order) == len(candidates.rows) >= asked, 0
        if self._seen:
            order = order[[row not in self._seen for row in candidates.rows[order].tolist()]]
        while start < len(order) and (wanted := options.offset + options.k - self._taken):
            self._take(candidates, order[start : start + wanted])
            start += wanted
        return is_whole and len(self.hits) < options.k

    def _take(self, candidates: Candidates, places: Array) -> None:
        """Make hits of these candidates, but for those that are passed over or before the offset."""
        view, options = self.view, self.options
        has_boxes = view.has_parts or self.pipeline.windowed
        is_choosy = view.has_parts or options.distinct or self._groups is not None
        fields = candidates.rows, candidates.tiers, candidates.scores, candidates.distances
        rows, *columns = [each.take(places).tolist() for each in fields]
        self._seen.update(rows)
        for entry, row, tier, score, distance in zip(view.entries(rows), rows, *columns, strict=True):
            box = self._box(candidates, entry) if has_boxes else None
            if is_choosy and not self._admits(entry, box):
                continue
            lowest, highest = SCORE_BANDS[tier]
            self._last_score = score = min(lowest + (highest - lowest) * score, self._last_score)
            self._taken += 1
            if self._taken > options.offset:
                hit = {
                    "id": entry.id,
                    "score": score,
                    "distance": distance,
                    "metadata": entry.metadata,
                    "path": view.path_of(entry.file),
                    "box": box,
                    "page": entry.page,
                    "located": row in candidates.boxes,
                    "copy": candidates.copies.get(row),
                    "match": float(self._match(np.array(distance))) if candidates.by_words else None,
                }
                self.hits.append(hit_of(hit))

    def _match(self, distances: Array) -> Array:
        """How well words describe the pictures at these distances from them, which are (1 - cosine) / 2."""
        assert self.pipeline.preset.words
        return self.pipeline.preset.words.match(1 - 2 * distances)

    def still_open(self) -> Array | None:
        """True at the rows outside the groups that have their hit."""
        return None if self._groups is None else ~np.isin(self._groups, list(self._shown_groups))

    def _box(self, candidates: Candidates, entry: Entry) -> PixelBox | None:
        """Where the query's pixels lie in an entry, or else its likest window, or else its tile."""
        if entry.row in candidates.boxes:
            return candidates.boxes[entry.row]
        if self.pipeline.windowed and entry.size:
            return in_pixels(candidates.windows.get(entry.row, WHOLE_PICTURE), entry.extent)
        return entry.tile

    def _admits(self, entry: Entry, box: PixelBox | None) -> bool:
        """Whether an entry repeats no earlier hit: by its group, as a copy, or as a neighbouring tile."""
        group = -1 if self._groups is None else int(self._groups[entry.row])
        if group in self._shown_groups:
            return False
        if self.options.distinct and is_repeat(self.scope, entry.row, self._shown_rows):
            return False
        if entry.tile and box and self._is_crowding(entry, box):
            return False
        self._shown_rows.append(entry.row)
        if group >= 0:
            self._shown_groups.add(group)
        return True

    def _is_crowding(self, entry: Entry, box: PixelBox) -> bool:
        """Whether a tile's box mostly repeats an earlier hit's. If not, it is noted for later ones."""
        earlier = self._shown_boxes[entry.file.row, entry.page]
        if earlier:
            boxes = np.array(earlier)
            shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0)
            if shared.prod(axis=1).max() > CROWDING * (box[2] - box[0]) * (box[3] - box[1]):
                return True
        earlier.append(box)
        return False
