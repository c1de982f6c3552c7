"""A round of relevance feedback: gathering a bounded pool, and putting it in a new order."""

from collections.abc import Callable, Sequence

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.methods import Marked, target
from cloudindex.search.query import Outside
from cloudindex.search.rerank import ORDINARY, POOL
from cloudindex.search.searcher import Answer, Searcher

FEEDBACK_POOL, QUICK_POOL = 500, 250  # with re-ranking, and without


def answer_with_marks(
    searcher: Searcher,
    query: int | Outside | None,
    relevant: Sequence[int | Outside],
    irrelevant: Sequence[int | Outside],
    method: Callable[[Marked], Array],
) -> Answer:
    """First come the query with its copies and sources, then the relevant images, then the pool."""
    asked = [] if query is None or query in irrelevant else [query]
    earlier = searcher.answers(asked, POOL + len(irrelevant))[0] if asked else None
    wanted = list(dict.fromkeys([*asked, *relevant]))
    liked, unliked = np.split(_vectors(searcher, earlier, [*wanted, *irrelevant]), [len(wanted)])
    centre, size = (
        target(liked, unliked),
        (FEEDBACK_POOL if searcher.options.rerank else QUICK_POOL) + len(wanted) + len(irrelevant),
    )
    count = max(searcher.options.k + len(irrelevant), size)
    [around] = searcher.space().nearest(centre[None], count, searcher.options.exact)

    seen = {each for each in irrelevant if isinstance(each, int)}

    def unseen(rows: Sequence[int]) -> list[int]:
        fresh = [row for row in dict.fromkeys(rows) if row not in seen]
        seen.update(fresh)
        return fresh

    before = earlier.shortlist.numbers[earlier.order].tolist() if earlier else []
    certain = before[: earlier.certain] if earlier else []
    first = unseen([*certain, *(each for each in wanted if isinstance(each, int) and searcher.allows(each))])
    pool = unseen([*before[: POOL + len(irrelevant)], *around.numbers[:size].tolist()])
    rows = first + pool + unseen(around.numbers.tolist())
    if not rows:
        return Answer(centre, around.take(slice(0)), np.empty(0))

    if earlier and earlier.part:
        shortlist, _, windows = earlier.part.best_pairs(rows)
        boxes = dict(zip(rows, windows, strict=True)) | earlier.boxes
    else:
        origin = earlier.query if earlier else liked.mean(axis=0) if wanted else centre
        known: dict[int | Outside, Array] = dict(zip(wanted, liked, strict=True))
        for each in (around, earlier.shortlist) if earlier else (around,):
            known.update(zip(each.numbers.tolist(), each.vectors, strict=True))
        shortlist, boxes = searcher.measured(rows, np.array([known[row] for row in rows]), origin), {}

    ranks = np.arange(len(rows) - len(first))  # With nothing relevant, the order about `centre` stands.
    if wanted and len(pool) > 1:
        places = {row: place for place, row in enumerate(before)}
        candidates = shortlist.vectors[len(first) :][: len(pool)]
        marked = Marked(liked, unliked, candidates, np.array([places.get(row, np.inf) for row in pool]))
        ranks[np.argsort(-method(marked), kind="stable")] = range(len(pool))
    # Methods score on scales of their own, so only their order is kept.
    return Answer(
        centre, shortlist, np.concatenate([np.ones(len(first)), ORDINARY / (1 + ranks / 100)]), boxes
    )


def _vectors(searcher: Searcher, earlier: Answer | None, examples: list[int | Outside]) -> Array:
    """If the query is a part, it is the first example. A stored one then stands as its nearest window."""
    vectors = searcher.vectors(examples)
    if earlier and earlier.part:
        vectors[0] = earlier.query
        if stored := {at: each for at, each in enumerate(examples) if isinstance(each, int)}:
            vectors[list(stored)] = earlier.part.best_pairs(list(stored.values()))[0].vectors
    return vectors
