"""The steps from resolved queries to ranked candidates. Each takes a whole batch."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.profiles import reranking
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.copies import copy_depth, pin_copies
from cloudindex.search.direct import rank_directly
from cloudindex.search.parts import as_part
from cloudindex.search.query import Query, Scope, stored_row
from cloudindex.search.tiles import at_best_scale, pin_places
from cloudindex.vectors.extras import Extras
from cloudindex.vectors.nearest import Shortlist, Vectors


def ranked(scope: Scope, queries: Sequence[Query], count: int) -> list[Candidates]:
    """At least the best `count` candidates for each query, if as many entries match."""
    options = scope.options
    queries = [at_best_scale(scope, query) for query in queries]
    space = None if options.method == "ranking" else scope.space()
    nearest = shortlist(scope, queries, count, space)
    extras = Extras(scope.view, space.inverted if space else None)
    scores = rerank(scope, queries, nearest, extras) if options.rerank else {}
    found = [Candidates.of(nearest[at], query.vector, scores.get(at)) for at, query in enumerate(queries)]
    if options.finds_copies:
        pin_copies(scope, queries, found, extras)
    for query, candidates in zip(queries, found, strict=True):
        pin_itself(scope, query, candidates)
        pin_places(scope, query, candidates)
    if scope.cache.pipeline.windowed and scope.options.method == "euclidean":
        found = [as_part(scope, *each, count) for each in zip(queries, found, strict=True)]
    return found


def shortlist(scope: Scope, queries: Sequence[Query], count: int, space: Vectors | None) -> list[Shortlist]:
    """The entries nearest to each query: in a space, or else by their models.

    A stored query is among them, first, if the filter allows it.
    """
    options = scope.options
    if options.rerank:
        count = max(count, reranking.POOL)
    if options.finds_copies:
        count = max(count, *(copy_depth(scope, query) for query in queries))
    if space is None:
        shortlists = rank_directly(scope, queries, count)
    else:
        shortlists = space.nearest(np.array([query.vector for query in queries]), count, options.exact)
    return [_with_itself(scope, query, each) for query, each in zip(queries, shortlists, strict=True)]


def rerank(
    scope: Scope, queries: Sequence[Query], nearest: Sequence[Shortlist], extras: Extras
) -> dict[int, Array]:
    """Score each shortlist by its graph of neighbours, and then order its first hits by their details.

    The scores are given by the query's place. An empty shortlist has none.
    """
    found: dict[int, Array] = {}
    by_length = defaultdict(list)
    for at, each in enumerate(nearest):
        if len(each.numbers):
            by_length[len(each.numbers)].append((at, queries[at], *each))
    for alike in by_length.values():
        places, asked, rows, distances, vectors = zip(*alike, strict=True)
        scores = reranking.rerank(np.array([query.vector for query in asked]), vectors, np.array(distances))
        if scope.fit.has_details:
            reranking.reorder(scores, np.array(rows), partial(_details, asked, extras))
        found.update(zip(places, scores, strict=True))
    return found


def _details(queries: Sequence[Query], extras: Extras, hits: Rows) -> Array:
    """Each query's details, followed by those of its hits' rows: (queries, 1 + hits, width)."""
    rows = [
        [stored_row(query) if query.details is None else own_hits[0], *own_hits]
        for query, own_hits in zip(queries, hits.tolist(), strict=True)
    ]
    details = extras.details(np.array(rows)).astype(np.float32)
    for place, query in enumerate(queries):
        if query.details is not None:  # An outside picture brings its own.
            details[place, 0] = query.details
    return details


def pin_itself(scope: Scope, query: Query, candidates: Candidates) -> None:
    """Put first the stored entry that a query is, or is a box of."""
    if query.row is not None and len(candidates.rows) and candidates.rows[0] == query.row:
        candidates.pin_at(0, Tier.ITSELF)


def _with_itself(scope: Scope, query: Query, nearest: Shortlist) -> Shortlist:
    """Identical images tie with a stored query, and may even crowd it out of its shortlist."""
    row, view = query.row, scope.view
    if row is None or not len(nearest.numbers) or nearest.numbers[0] == row or not scope.allows(row):
        return nearest
    itself = scope.measured(np.array([row]), query.vector)
    if scope.options.method == "ranking":  # Another's model may well fit it better than its own.
        if view.entry(row).file.digest != view.entry(int(nearest.numbers[0])).file.digest:
            return nearest
        itself = itself._replace(distances=nearest.distances[:1])
    return Shortlist(*map(np.concatenate, zip(itself, nearest.take(nearest.numbers != row), strict=True)))
