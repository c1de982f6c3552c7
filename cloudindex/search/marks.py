"""A round of relevance feedback: gathering a bounded pool, and putting it in a new order."""

from collections.abc import Callable, Sequence

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.methods import Marked, target
from cloudindex.search.query import Outside
from cloudindex.search.rerank import ORDINARY, POOL
from cloudindex.search.searcher import Answer, Searcher
from cloudindex.search.space import Shortlist, distances_between

FEEDBACK_POOL = 500


def answer_with_marks(
    searcher: Searcher,
    query: int | Outside | None,
    relevant: Sequence[int | Outside],
    irrelevant: Sequence[int | Outside],
    method: Callable[[Marked], Array],
) -> Answer:
    """The query and the relevant images come first, and the irrelevant ones not at all."""
    count = searcher.options.k + len(irrelevant)
    earlier = None if query is None else searcher.answers([query], POOL + len(irrelevant))[0]
    part = earlier.part if earlier else None
    wanted = list(dict.fromkeys([*([] if query is None or query in irrelevant else [query]), *relevant]))
    examples = [*wanted, *irrelevant]
    vectors = searcher.vectors(examples)
    if earlier and part:  # The query is a part, so each marked image stands as its most similar part.
        vectors[0] = earlier.query
        if stored := {at: each for at, each in enumerate(examples) if isinstance(each, int)}:
            vectors[list(stored)] = part.best_pairs(list(stored.values()))[0].vectors
    liked, unliked = vectors[: len(wanted)], vectors[len(wanted) :]

    centre = target(liked, unliked)
    around = searcher.space().nearest(
        centre[None], max(count, FEEDBACK_POOL + len(examples)), searcher.options.exact
    )[0]
    order = earlier.shortlist.numbers[earlier.order].tolist() if earlier else []
    places = {row: place for place, row in enumerate(order[: POOL + len(irrelevant)])}
    first = [each for each in wanted if isinstance(each, int) and searcher.allows(each)]
    marked = {each for each in examples if isinstance(each, int)}
    nearest = around.numbers.tolist()
    pool = [
        row
        for row in dict.fromkeys([*places, *nearest[: FEEDBACK_POOL + len(examples)]])
        if row not in marked
    ]
    rest = sorted(
        set(nearest) - marked - set(pool), key={row: at for at, row in enumerate(nearest)}.__getitem__
    )
    rows = first + pool + rest
    if not rows:
        return Answer(centre, around.take(slice(0)), np.empty(0))

    if earlier and part:
        shortlist, _, windows = part.best_pairs(rows)
        boxes = dict(zip(rows, windows, strict=True)) | earlier.boxes
    else:
        found = searcher.stored(np.array(rows))
        origin = earlier.query if earlier else liked.mean(axis=0) if len(liked) else centre
        shortlist, boxes = (
            Shortlist(np.array(rows), distances_between(origin, found, searcher.space().cosine), found),
            {},
        )

    candidates = shortlist.vectors[len(first) :][: len(pool)]
    relevance = -distances_between(centre, candidates, False)
    if len(liked) and len(pool) > 1:
        relevance = method(
            Marked(liked, unliked, candidates, np.array([places.get(row, np.inf) for row in pool]))
        )
    # Methods score on scales of their own, so only their order is kept.
    scores = ORDINARY / (1 + np.arange(-len(first), len(rows) - len(first)).clip(0) / 100)
    scores[len(first) :][np.argsort(-relevance, kind="stable")] = scores[len(first) :][: len(pool)].copy()
    scores[: len(first)] = 1
    return Answer(centre, shortlist, scores, boxes)
