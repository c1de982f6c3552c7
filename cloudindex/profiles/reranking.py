"""Scores for a shortlist: by distance, by diffusion from the query, and by what tells look-alikes apart.

Each function takes a batch of b queries, and gives each the scores that it would get alone.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from cloudindex.arrays import Array, flat_places
from cloudindex.profiles.details import detail_similarities

# The nearest images that diffusion works on. Its cost is the square of this. A quarter more gains the
# networks nothing, and `texture` a fifth of a point.
POOL = 64
# An image reaches for those that are nearer than its mean neighbour in the pool by this share of the way
# to its nearest. Lower suits large classes, and higher small ones.
LINK_FROM = 0.25
SEEDS = 10  # the nearest images that diffusion starts from, so that an outlying query still reaches the graph
STEPS, CARRY = 8, 0.95  # The order has settled after this many steps that each pass on this share.
LEAST_DEGREE = 1e-3  # of the mean degree, so that an image with only faint links takes little through them
PULL = 3.0  # of diffusion, against the range of the pool's direct scores. From 2 to 5 do about as well.

REORDERED = 16  # the first hits that details put in order. Deeper, they would break up classes.
FIRST_ORDER = 1.5  # what a hit's score from `rerank` still counts for, beside the cosine of its details

_QUERIES_AT_ONCE = 8  # so that their graphs stay in the processor's cache
# OpenBLAS wakes its threads, which spin on a busy machine, when POOL * (POOL + 1) * axes passes 439,776.
_AXES_AT_ONCE = 64


def direct_scores(distances: Array) -> Array:
    """Scores from 0 to 1 that fall as distances grow."""
    return 1 / np.add(distances, 1, dtype=np.float64)


def rerank(queries: Array, vectors: Sequence[Array] | Array, distances: Array) -> Array:
    """Scores (b, n) from 0 to 1, which raise the images that are linked to the query's nearest ones.

    `queries` is shaped (b, width). `distances` (b, n) are those of their shortlists, in rising order,
    and `vectors` holds the profiles of at least the first POOL of each. Only those gain, so the order
    among them does not depend on how many follow.
    """
    scores, count = direct_scores(distances), min(POOL, distances.shape[1])
    if count <= SEEDS:
        return scores
    weights = PULL * (scores[:, SEEDS // 2, None] - scores[:, count - 1, None])
    for start in range(0, len(scores), _QUERIES_AT_ONCE):
        some = slice(start, start + _QUERIES_AT_ONCE)
        points = np.array([each[:count] for each in vectors[some]])
        points -= queries[some, None]
        scores[some, :count] += weights[some] * _reach(_links(points), distances[some, :count])
    return scores / (1 + weights)


def reorder(scores: Array, rows: Array, details_of: Callable[[Array], Array]) -> None:
    """Deal each query's first scores out again, the best to the hits whose details are most like its own.

    `scores` and `rows` are shaped (b, n). For some rows (b, r), `details_of` gives each query's details
    and then theirs: (b, 1 + r, d).
    """
    first = flat_places((-scores).argsort(kind="stable")[:, :REORDERED], scores.shape[1])
    best, details = scores.take(first), details_of(rows.take(first))
    merits = detail_similarities(details[:, 0], details[:, 1:]) + FIRST_ORDER * best
    scores.put(first.take(flat_places((-merits).argsort(kind="stable"), best.shape[1])), best)


def _links(points: Array) -> Array:
    """For pools of points (b, n, width), the weights (b, n, n) of the links within each.

    A link is the product of how far its two ends reach for each other, so it needs both. Unlike a choice
    of the k nearest, that takes no sorting, and changes smoothly with the points.
    """
    batch, count, width = points.shape
    parts = [points[:, :, start : start + _AXES_AT_ONCE] for start in range(0, width, _AXES_AT_ONCE)]
    nearness = reduce(np.add, [part @ part.mT for part in parts])
    diagonal = nearness.reshape(batch, -1)[:, :: count + 1]
    nearness -= diagonal[..., None] * 0.5  # Down a column, this orders as minus the squared distance does.
    diagonal.fill(0)
    limits = _filled((1 - LINK_FROM) / (count - 1), 1, count) @ nearness
    diagonal.fill(-np.inf)
    limits += LINK_FROM * np.maximum.reduce(nearness, axis=1, keepdims=True)
    nearness -= limits
    np.maximum(nearness, _filled(0, count, count), out=nearness)  # thrice as quick as with a plain 0
    return nearness * nearness.mT


def _reach(links: Array, distances: Array) -> Array:
    """How much of the query reaches each image of its pool, from 0 to 1, shaped (b, n).

    At each step, an image takes the weighted mean of what its linked images hold, and a seed adds its own.
    """
    count = links.shape[1]
    degrees = _filled(1 / CARRY, 1, count) @ links
    degrees += degrees @ _filled(LEAST_DEGREE / count, count, 1) + 1e-30
    links /= degrees
    squares = np.square(distances[:, None], dtype=np.float32)
    held = seeds = np.maximum(squares[..., SEEDS, None] - squares, 0)
    for _ in range(STEPS):
        held = held @ links
        held += seeds
    reached = held[:, 0].copy()
    held.sort()
    reached /= held[..., -2] + 1e-30  # The most is often the query's own, far above the rest.
    return np.sqrt(np.minimum(reached, 1))


@cache
def _filled(value: float, *shape: int) -> Array:
    """A constant matrix. A product with one is the quickest way to a sum over so few values."""
    return np.full(shape, value, np.float32)
