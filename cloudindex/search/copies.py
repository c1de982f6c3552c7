"""Copies among a search's candidates. A query whose thumbnail matches none of theirs decodes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.copies.nominate import WIDER, distances, patterns
from cloudindex.copies.screen import joined, may_be_nominated
from cloudindex.copies.signature import any_of_like_tone
from cloudindex.profiles.reranking import POOL
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.query import Query, Scope, stored_row
from cloudindex.store.view import View
from cloudindex.vectors.extras import Extras

if TYPE_CHECKING:
    from cloudindex.search.confirming import Confirming, Nominees

# How far down the shortlist copies are looked for: of a stored entry, of an outside picture, and of a small
# one. That has lost the fine detail that its profile rests on, so its original may be far down.
COPY_DEPTH, OUTSIDE_COPY_DEPTH, SMALL_COPY_DEPTH = 8, 160, 1000


def copy_depth(scope: Scope, query: Query) -> int:
    """How long a shortlist must be to hold the query's copies."""
    if query.outside is not None and query.outside.pixels is None:
        return COPY_DEPTH
    if scope.options.max_distance is not None:  # Its smaller copies may be as far down as their originals.
        return SMALL_COPY_DEPTH
    if query.outside is None or query.outside.pixels is None:
        return COPY_DEPTH
    is_small = query.outside.pixels.size / 3 < scope.cache.pipeline.area
    return SMALL_COPY_DEPTH if is_small else OUTSIDE_COPY_DEPTH


class _Check(NamedTuple):
    """A query, with the first candidates, among which its copies are looked for."""

    query: Query
    candidates: Candidates
    depth: int  # how many those are
    rows: list[int]  # theirs. Those of a stored query begin with its own, which they hold only once.


class _Trial(NamedTuple):
    """Some candidates whose pixels are to be compared with their query's."""

    query: Query
    candidates: Candidates
    nominees: "Nominees"
    moves: bool  # whether those that are copies go first, or are only marked


def pin_copies(scope: Scope, queries: Sequence[Query], found: Sequence[Candidates], extras: Extras) -> None:
    """Put first the candidates that are copies of their query, and then those whose thumbnails match it."""
    shown = min(scope.options.offset + scope.options.k, OUTSIDE_COPY_DEPTH)
    alike = defaultdict(list)
    for query, candidates in zip(queries, found, strict=True):
        first = candidates.rows[: max(copy_depth(scope, query), shown)].tolist()
        rows = [*dict.fromkeys([stored_row(query), *first])] if query.is_stored else first
        alike[query.is_stored, len(rows)].append(_Check(query, candidates, len(first), rows))
    trials = []
    for (is_stored, _), checks in alike.items():
        if is_stored:
            checks = list(compress(checks, extras.may_hold_copies(np.array([each.rows for each in checks]))))
        trials += [trial for each in _screened(scope.view, checks) for trial in _trials(scope, *each)]
    if not trials:
        return
    confirmed = _confirming(scope).copies([(trial.query, trial.nominees) for trial in trials])
    for trial, copies in zip(trials, confirmed, strict=True):
        trial.candidates.copies |= copies
        for row, kind in copies.items() if trial.moves else ():
            trial.candidates.pin(row, Tier.SAME_PIXELS, _score(kind, trial.nominees[row]))


def _screened(view: View, checks: list[_Check]) -> Iterator[tuple[_Check, bytes, list[bytes | None]]]:
    """Those checks, all of one length, in which a thumbnail may match the query's.

    Each comes with the query's signature, and those of its rows.
    """
    toned = []
    for check in checks:
        outside, signatures = check.query.outside, view.signatures(check.rows)
        own, *others = [outside.description.signature, *signatures] if outside else signatures
        if own and others and _may_match(check.query, own, others):
            toned.append((check, own, others, signatures))
    if toned:
        passed = may_be_nominated(b"".join(joined([own, *others]) for _, own, others, _ in toned), len(toned))
        for (check, own, others, signatures), its_passed in zip(toned, passed.tolist(), strict=True):
            if any(its_passed) and _may_match(check.query, own, compress(others, its_passed)):
                yield check, own, signatures


def _trials(scope: Scope, check: _Check, own: bytes, signatures: list[bytes | None]) -> Iterator[_Trial]:
    """Pin the first candidates whose thumbnails match the query's, and say which pixels to compare."""
    query, candidates = check.query, check.candidates
    rows, by_row = candidates.rows[: check.depth], dict(zip(check.rows, signatures, strict=True))
    signatures = [by_row[row] for row in rows.tolist()]
    apart = _thumbnail_distances(own, signatures)
    # What moves must not depend on k, or pages would overlap. Copies further down are only marked.
    moving = copy_depth(scope, query)
    nominated = ((apart.min(axis=1) < WIDER) & ~((rows == query.row) & query.is_stored))[:moving]
    if nominated.any() and _may_match(query, own, compress(signatures, nominated)):
        _pin_matching(candidates, apart[:moving, 0])
        moving = max(moving, POOL) if scope.options.rerank else moving  # One copy may mean many.
        if len(candidates.rows[:moving]) > len(rows):
            more = scope.view.signatures(candidates.rows[len(rows) : moving].tolist())
            rows, apart = candidates.rows[:moving], np.vstack([apart, _thumbnail_distances(own, more)])
    else:
        moving = 0
    for some, moves in ((slice(moving), True), (slice(moving, None), False)):
        others = rows[some] != query.row
        if nominees := _nominees(rows[some][others], apart[some][others]):
            yield _Trial(query, candidates, nominees, moves)


def is_repeat(scope: Scope, row: int, shown_rows: Sequence[int]) -> bool:
    """Whether an entry is an exact or near copy of one that is shown already."""
    view = scope.view
    signature = view.signature(row)
    if signature is None:
        digest = view.entry(row).file.digest
        return any(view.entry(other).file.digest == digest for other in shown_rows)
    if not shown_rows:
        return False
    nominees = _nominees(np.array(shown_rows), _thumbnail_distances(signature, view.signatures(shown_rows)))
    if not nominees:
        return False
    entry = view.entry(row)
    if entry.tile:  # It repeats only the same tile of the same bytes.
        others = (view.entry(other) for other in nominees)
        return any(
            (it.file.digest, it.page, it.tile) == (entry.file.digest, entry.page, entry.tile) for it in others
        )
    return _confirming(scope).has_copy(row, nominees)


def _may_match(query: Query, signature: bytes, others: Iterable[bytes | None]) -> bool:
    """A stored query's copies must have its tone too. That spares most faint pictures a comparison."""
    return not query.is_stored or any_of_like_tone(signature, others)


def _thumbnail_distances(signature: bytes, others: Sequence[bytes | None]) -> Array:
    """From a signature in each orientation to each of the others: (others, 8)."""
    # Scores come from these, and must not depend on how the number of others makes the products round.
    rows = patterns(joined([signature, *others])).astype(np.float64)
    return distances(rows[0], rows[1:]).round(4)


def _nominees(rows: Rows, apart: Array) -> "Nominees":
    """Those of the rows that may be copies, the upright and the likeliest first, with their distances."""
    nearest = apart.min(axis=1)
    upright_first = np.where(apart[:, 0] < WIDER, apart[:, 0], WIDER + nearest)
    order = np.argsort(upright_first, kind="stable")[: np.count_nonzero(nearest < WIDER)]
    return dict(zip(rows[order].tolist(), apart[order], strict=True))


def _score(kind: str, apart: Array) -> float:
    """Exact copies come first, then upright ones, matching thumbnails (up to 0.5), and turned copies."""
    if kind == "exact":
        return 1.0
    return float(0.99 - apart[0] / 3 if apart[0] < WIDER else (WIDER - apart.min()) / 1000)


def _pin_matching(candidates: Candidates, upright: Array) -> None:
    """Among faint pictures all thumbnails agree, so an unconfirmed one must stand out from the rest."""
    limit = np.fmin(1, np.sort(upright)[len(upright) * 3 // 4] / 2 + 1e-6)
    for at in np.flatnonzero(upright < limit).tolist():
        candidates.pin(int(candidates.rows[at]), Tier.SAME_PIXELS, (1 - upright[at]) / 2)


def _confirming(scope: Scope) -> "Confirming":
    from cloudindex.search.confirming import Confirming  # Most searches never need the comparisons.

    return Confirming(scope)
