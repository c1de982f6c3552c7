"""What surrounds a query: a bounded number of entries, on which all of its answer rests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.labels.given import Given, Labels
from cloudindex.profiles.combining import unit
from cloudindex.store.records import IMAGE_SPACE
from cloudindex.vectors.nearest import Shortlist, Vectors, open_space

NEAREST = 112  # entries, with or without labels. The work grows as the cube of this.
MOST_LABELLED = 40  # Labels beyond these are too far away to change an answer.
# With fewer labels than this among the nearest, others are searched for. So the list of all labels is read
# only where they are sparse, which is where it is short.
FEWEST_LABELLED, SEARCHED_LABELLED = 14, 32
MOST_SHARING = 10  # parts of one file that count as labelled by it, lest one scan fill all the places


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The labelled entries that are nearest to a query, in order, and the others around it."""

    rows: Rows  # of the labelled ones
    distances: Array  # from the query to each of those
    given: list[Given]
    classes: Array  # for each of those, the place of the first that has its label
    points: Array  # their profiles, then the query's, then the others'
    left_out: range  # the rows whose labels were passed over, as the query's own

    @property
    def query(self) -> Array:
        """The query's own profile."""
        return self.points[len(self.classes)]


def neighbourhoods(labels: Labels, vectors: Array, left_out: Sequence[range]) -> list[Neighbourhood]:
    """Each profile's neighbourhood, in which the labels of its rows in `left_out` do not count."""
    vectors = unit(vectors) if labels.cache.pipeline.preset.cosine else vectors
    shortlists = _space(labels).nearest(vectors, NEAREST)
    return [_around(labels, *each) for each in zip(vectors, shortlists, left_out, strict=True)]


def _around(labels: Labels, vector: Array, nearest: Shortlist, left_out: range) -> Neighbourhood:
    labelled, given = _with_labels(labels, nearest, left_out)
    if len(given) < FEWEST_LABELLED:
        count = SEARCHED_LABELLED * (MOST_SHARING if labels.view.has_parts else 1)
        [found] = _labelled_space(labels, left_out).nearest(vector[None], count)
        labelled, given = _with_labels(labels, found, left_out)
    itself = [row for row in nearest.numbers[:1].tolist() if row in left_out]
    others = nearest.vectors[~np.isin(nearest.numbers, [*labelled.numbers.tolist(), *itself])]
    firsts: dict[object, int] = {}
    classes = np.array([firsts.setdefault(each.key, place) for place, each in enumerate(given)], int)
    points = np.vstack([labelled.vectors, vector, others])
    return Neighbourhood(labelled.numbers, labelled.distances, given, classes, points, left_out)


def _with_labels(labels: Labels, shortlist: Shortlist, left_out: range) -> tuple[Shortlist, list[Given]]:
    """The first entries of a shortlist whose labels count, and those labels."""
    chosen: dict[int, Given] = {}
    sharing: dict[range, int] = {}
    for start in range(0, len(shortlist.numbers), MOST_LABELLED):
        rows = shortlist.numbers[start : start + MOST_LABELLED].tolist()
        for place, (row, given) in enumerate(zip(rows, labels.of(rows), strict=True), start):
            if given and row not in left_out and len(chosen) < MOST_LABELLED:
                sharing[given.shared_by] = sharing.get(given.shared_by, 0) + 1
                if sharing[given.shared_by] <= MOST_SHARING:
                    chosen[place] = given
        if len(chosen) == MOST_LABELLED:
            break
    return shortlist.take(np.array(list(chosen), int)), list(chosen.values())


def _space(labels: Labels) -> Vectors:
    return open_space(labels.view, labels.cache, IMAGE_SPACE, labels.cache.pipeline.preset.cosine)


def _labelled_space(labels: Labels, left_out: range) -> Vectors:
    """The profiles of the labelled entries. Many rows that are left out would crowd a search, so they go."""
    whole, dropped = _space(labels), left_out if len(left_out) > 1 else range(0)

    def restrict() -> Vectors:
        allowed = labels.labelled().copy()
        allowed[dropped.start : dropped.stop] = False
        return whole.restricted(allowed)

    return (
        restrict() if dropped else labels.cache.get(labels.view, (whole, "labelled", labels.name), restrict)
    )
