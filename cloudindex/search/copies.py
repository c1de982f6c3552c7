"""Copies among a search's candidates. A query whose thumbnail matches none of theirs decodes nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.copies.nominate import WIDER, distances, patterns
from cloudindex.copies.screen import joined, may_be_nominated
from cloudindex.copies.signature import any_of_like_tone
from cloudindex.errors import ImageError
from cloudindex.profiles.reranking import POOL
from cloudindex.search.candidates import Candidates, Tier
from cloudindex.search.query import Query, Scope, stored_row
from cloudindex.store.view import View
from cloudindex.vectors.extras import Extras

if TYPE_CHECKING:
    from cloudindex.copies.content import Content

# How far down the shortlist copies are looked for: of a stored entry, of an outside picture, and of a small
# one. That has lost the fine detail that its profile rests on, so its original may be far down.
COPY_DEPTH, OUTSIDE_COPY_DEPTH, SMALL_COPY_DEPTH = 8, 160, 1000
MISSES = 3  # Nominees are compared, the likeliest first, until this many are not copies.
KEPT_VERDICTS = 10_000  # by one handle

log = logging.getLogger(__name__)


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


def pin_copies(scope: Scope, queries: Sequence[Query], found: Sequence[Candidates], extras: Extras) -> None:
    """Put first the candidates that are copies of their query, and then those whose thumbnails match it."""
    shown = min(scope.options.offset + scope.options.k, OUTSIDE_COPY_DEPTH)
    alike = defaultdict(list)
    for query, candidates in zip(queries, found, strict=True):
        first = candidates.rows[: max(copy_depth(scope, query), shown)].tolist()
        rows = [*dict.fromkeys([stored_row(query), *first])] if query.is_stored else first
        alike[query.is_stored, len(rows)].append(_Check(query, candidates, len(first), rows))
    for (is_stored, _), checks in alike.items():
        if is_stored:
            checks = list(compress(checks, extras.may_hold_copies(np.array([each.rows for each in checks]))))
        for check, signature in _screened(scope.view, checks):
            _pin_among(scope, check.query, signature, check.candidates, check.depth)


def _screened(view: View, checks: list[_Check]) -> Iterator[tuple[_Check, bytes]]:
    """Those checks, all of one length, in which a thumbnail may match the query's, with its signature."""
    toned = []
    for check in checks:
        outside = check.query.outside
        own, *others = ([outside.description.signature] if outside else []) + view.signatures(check.rows)
        if own and others and _may_match(check.query, own, others):
            toned.append((check, own, others))
    if toned:
        passed = may_be_nominated(b"".join([joined([own, *others]) for _, own, others in toned]), len(toned))
        for (check, own, others), its_passed in zip(toned, passed.tolist(), strict=True):
            if any(its_passed) and _may_match(check.query, own, compress(others, its_passed)):
                yield check, own


def _pin_among(scope: Scope, query: Query, signature: bytes, candidates: Candidates, count: int) -> None:
    """Look for a query's copies among its first `count` candidates."""
    view, rows = scope.view, candidates.rows[:count]
    # What moves must not depend on k, or pages would overlap. Copies further down are only marked.
    first = rows[: copy_depth(scope, query)]
    signatures = view.signatures(first.tolist())
    apart = _thumbnail_distances(signature, signatures)
    nominated = (apart.min(axis=1) < WIDER) & ~((first == query.row) & query.is_stored)
    depth = 0
    if nominated.any() and _may_match(query, signature, compress(signatures, nominated)):
        _pin_matching(candidates, apart[:, 0])
        depth = max(len(first), POOL) if scope.options.rerank else len(first)  # One copy may mean many.
    for some, moves in ((candidates.rows[:depth], True), (rows[depth:], False)):
        nominees = _nominees(view, signature, some[some != query.row])
        for row, kind in _confirmed(scope, query, nominees):
            candidates.copies[row] = kind
            if moves:
                candidates.pin(row, Tier.SAME_PIXELS, _score(kind, nominees[row]))


def is_repeat(scope: Scope, row: int, shown_rows: Sequence[int]) -> bool:
    """Whether an entry is an exact or near copy of one that is shown already."""
    view = scope.view
    signature = view.signature(row)
    if signature is None:
        digest = view.entry(row).file.digest
        return any(view.entry(other).file.digest == digest for other in shown_rows)
    nominees = _nominees(view, signature, np.array(shown_rows, int))
    if not nominees:
        return False
    entry = view.entry(row)
    if entry.tile:  # It repeats only the same tile of the same bytes.
        others = (view.entry(other) for other in nominees)
        return any(
            (it.file.digest, it.page, it.tile) == (entry.file.digest, entry.page, entry.tile) for it in others
        )
    return next(_copies_among(scope, _stored(view, row), nominees), None) is not None


def _may_match(query: Query, signature: bytes, others: Iterable[bytes | None]) -> bool:
    """A stored query's copies must have its tone too. That spares most faint pictures a comparison."""
    return not query.is_stored or any_of_like_tone(signature, others)


def _thumbnail_distances(signature: bytes, others: Sequence[bytes | None]) -> Array:
    """From a signature in each orientation to each of the others: (others, 8)."""
    # Scores come from these, and must not depend on how the number of others makes the products round.
    rows = patterns(joined([signature, *others])).astype(np.float64)
    return distances(rows[0], rows[1:]).round(4)


def _nominees(view: View, signature: bytes, rows: Rows) -> dict[int, Array]:
    """The rows that may be copies, the upright and the likeliest first, with their distances."""
    if not len(rows):
        return {}
    apart = _thumbnail_distances(signature, view.signatures(rows.tolist()))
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


def _confirmed(scope: Scope, query: Query, nominees: dict[int, Array]) -> list[tuple[int, str]]:
    from cloudindex.copies.content import outside_content

    if not nominees:
        return []
    if query.outside is None:
        content = _stored(scope.view, stored_row(query))
    elif query.outside.image is None:
        return []
    else:
        try:
            content = outside_content(query.outside.image, query.outside.description.signature)
        except ImageError as error:
            log.debug("the query can't be read again: %s", error)
            return []
    options = scope.options
    wanted = (
        None if options.distinct or options.group_by else options.offset + options.k + len(options.exclude)
    )
    return list(islice(_copies_among(scope, content, nominees), wanted))


def _copies_among(
    scope: Scope, content: "Content | None", nominees: dict[int, Array]
) -> Iterator[tuple[int, str]]:
    """The nominees that are confirmed, with their kinds."""
    misses = 0
    for row, apart in nominees.items():
        if content is None or misses == MISSES:
            return
        if (other := _stored(scope.view, row)) is None:
            continue
        if other.key == content.key:
            yield row, "exact"
        elif _is_near(scope, content, other, apart):
            yield row, "near"
        else:
            misses += 1


def _is_near(scope: Scope, content: "Content", other: "Content", apart: Array) -> bool:
    from cloudindex.copies.judge import Judge
    from cloudindex.copies.verdicts import Verdicts

    verdicts = scope.cache.lasting.get(Verdicts)
    if verdicts is None or len(verdicts.asked) > KEPT_VERDICTS:
        verdicts = scope.cache.lasting[Verdicts] = Verdicts()
    try:
        with Judge(scope.cache.pipeline, verdicts, ranks=False) as judge:
            return judge.near(content, other, apart) is not None
    except ImageError as error:
        log.debug("%r can't be compared: %s", other.holders[0].file.id, error)
        return False


def _stored(view: View, row: int) -> "Content | None":
    """An entry's content. A tile has none, since copies are of whole pictures."""
    from cloudindex.copies.content import stored_content

    entry = view.entry(row)
    return None if entry.tile else stored_content(view, entry.file, lambda work: work(view), entry.page)
