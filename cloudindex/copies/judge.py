"""Judging pairs of contents: decoding what each comparison needs, and remembering its verdict.

Every method raises ImageError if the pixels that it needs can't be had.
"""

from collections.abc import Callable
from dataclasses import astuple
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from cloudindex.arrays import Array
from cloudindex.copies.content import Content
from cloudindex.copies.decoding import MINIATURE, decoded, image_of, miniature_of
from cloudindex.copies.edited import EDIT_AREA, Shared, Sketch, shared_part
from cloudindex.copies.near import same_shape
from cloudindex.copies.pair import Near, near_pair
from cloudindex.copies.verdicts import Verdicts
from cloudindex.recipe import Pipeline
from cloudindex.threads import cores

KEPT_SKETCHES = 1000  # at about 200 KB each
# A symmetric thumbnail fits several orientations. Those within this ratio of the best are tried.
_ORIENTATIONS_TRIED = 1.2


def orientations_between(one: Content, other: Content, distances: Array) -> list[int]:
    """Those in which one may be a copy of the other, the likeliest first, given the thumbnails' distances."""
    return [
        orientation
        for orientation in np.argsort(distances, kind="stable").tolist()
        if distances[orientation] <= _ORIENTATIONS_TRIED * distances.min() + 0.1
        and same_shape(one.size or (1, 1), other.size or (1, 1), orientation)
    ]


class Judge:
    def __init__(self, pipeline: Pipeline, verdicts: Verdicts | None = None, ranks: bool = True) -> None:
        """Only a judge that `ranks` finds out which of two near copies is the one to keep."""
        self._ranks = ranks
        self.verdicts = verdicts or Verdicts()
        self._value_range = pipeline.reading.value_range
        self._decoded = lru_cache(3 * cores())(partial(decoded, self._value_range))
        self._sketches: Callable[[bytes], list[Sketch]] = lru_cache(KEPT_SKETCHES)(lambda key: [])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Let go of the pixels now, and not when the garbage is next collected."""
        self._decoded.cache_clear()
        del self._sketches

    def near(self, one: Content, other: Content, distances: Array) -> Near | None:
        """Whether they are near copies, given the `distances` from one's thumbnail, in each orientation."""
        tried = orientations_between(one, other, distances)
        if tried:
            image_of(one), image_of(other)  # A verdict is given only while it could be checked.
        for orientation in tried:
            question = "near", one.key, other.key, orientation
            work = partial(near_pair, one, other, orientation, self._decoded, self._value_range, self._ranks)
            if answer := self.verdicts.answer(question, work):
                return Near(*answer)
        return None

    def shared(self, one: Content, other: Content, guess: Array | None = None) -> Shared | None:
        """The part that they share, if one is an edit of the other. `guess` is as for `shared_part`."""

        def work() -> tuple[Any, ...] | None:
            found = shared_part(self.sketch(one), self.sketch(other), guess)
            return astuple(found) if found else None

        image_of(one), image_of(other)
        answer = self.verdicts.answer(("shared", one.key, other.key), work)
        return Shared(*answer) if answer else None

    def has_shared(self, one: Content, other: Content) -> bool:
        """Whether `shared` has already accepted this pair, in this order."""
        question = "shared", one.key, other.key
        return bool(self.verdicts.asked.get(question) or self.verdicts.earlier.get(question))

    def sketch(self, content: Content) -> Sketch:
        """What edits are compared by. It is kept, since keypoints are most of the cost of finding them."""
        slot = self._sketches(content.key)
        if not slot:
            slot.append(Sketch(decoded(self._value_range, content, EDIT_AREA).picture.pixels))
        return slot[0]

    def miniature(self, content: Content) -> Array:
        """Its grey levels, squashed to a square."""
        return miniature_of(decoded(self._value_range, content, 16 * MINIATURE**2).picture)
