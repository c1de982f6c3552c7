"""Gathering a cluster of nominees into sets of near copies, each confirmed against its set's first."""

import logging
import os
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
import xxhash

from cloudindex.arrays import Array
from cloudindex.copies.content import Content
from cloudindex.copies.judge import Judge, orientations_between
from cloudindex.copies.nominate import WIDER, distances, patterns
from cloudindex.copies.orientation import oriented
from cloudindex.copies.pair import Near
from cloudindex.errors import ImageError

# A content is compared with this many firsts at most, or a thousand invoices of one template would take
# half a million comparisons. Miniatures choose them, from this many of the nearest thumbnails.
TRIED, CROWD = 3, 500
_MINIATURE_LIMIT = 32  # levels. No pixel of a copy's miniature is further off.

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Copies:
    """A content to keep, and those that are the same picture."""

    first: Content
    near: dict[Content, Near] = field(default_factory=dict)  # each verdict has the copy as its first
    # Their thumbnails match, and nothing more is known.
    unconfirmed: list[Content] = field(default_factory=list)


def gather(
    cluster: list[Content], threshold: float, judge: Judge, tick: Callable[[int], None]
) -> list[Copies]:
    """Put each content in one set. `tick` is called with 1 for each."""
    gathering = _Gathering(cluster, threshold, judge)
    names = {_name_of(content) for content in cluster}
    for place in sorted(range(len(cluster)), key=lambda place: _precedence(cluster[place], names)):
        waiting = deque([place])
        while waiting:
            waiting += gathering.add(waiting.popleft())
        tick(1)
    return list(gathering.sets.values())


def _precedence(content: Content, names: set[str]) -> tuple[bool, int, bool, float, str]:
    """Until a verdict says otherwise: the readable, the largest, the not named after another, the oldest."""
    name = _name_of(content)
    is_named_after = any(name[: found.start()] in names for found in re.finditer(r"[\W_]", name))  # "a (1)"
    written = min((file.stamp[1] for file, _ in content.holders if file.stamp), default=np.inf)
    first_id = min(file.id for file, _ in content.holders)
    return content.image() is None, -content.area, is_named_after, written, first_id


def _name_of(content: Content) -> str:
    return os.path.splitext(os.path.basename(content.holders[0].file.id[-255:]))[0]


class _Gathering:
    def __init__(self, cluster: list[Content], threshold: float, judge: Judge) -> None:
        self.cluster, self.threshold, self.judge = cluster, threshold, judge
        self.patterns = patterns(b"".join(content.signature or b"" for content in cluster))
        self.places = {content: place for place, content in enumerate(cluster)}
        self.sets: dict[int, Copies] = {}  # by the place of their first
        self.miniatures: dict[Content, Array] = {}
        self.deposed: set[int] = set()

    def add(self, place: int) -> list[int]:
        """Put a content in a set. Returns the places of those that it has displaced."""
        content, firsts = self.cluster[place], list(self.sets)
        apart = distances(self.patterns[place], self.patterns[firsts]) if firsts else np.zeros((0, 8))
        nearest = apart.min(axis=1)
        nominees = [at for at in np.argsort(nearest)[:CROWD].tolist() if nearest[at] < WIDER * self.threshold]
        nominees = [
            at for at in nominees if orientations_between(content, self.cluster[firsts[at]], apart[at])
        ]
        confirmed, doubtful = [], []
        for at in self._likeliest(content, {at: (self.cluster[firsts[at]], apart[at]) for at in nominees}):
            try:
                if verdict := self.judge.near(content, self.cluster[firsts[at]], apart[at]):
                    confirmed.append((verdict, firsts[at]))
            except ImageError as error:
                log.debug("%r can't be compared: %s", content.holders[0].file.id, error)
                doubtful += [firsts[at]] * bool(nearest[at] < self.threshold)
        if confirmed:
            verdict, first = min(confirmed)
            if verdict.lead <= 0 or place in self.deposed:  # No two may depose each other for ever.
                self.sets[first].near[content] = verdict
                return []
            # Two coarse copies may be too unlike to be near each other, so it deposes all that it leads.
            return self._depose(place, {first: verdict for verdict, first in confirmed if verdict.lead > 0})
        if doubtful:
            self.sets[doubtful[0]].unconfirmed.append(content)
        else:
            self.sets[place] = Copies(content)
        return []

    def _depose(self, place: int, verdicts: dict[int, Near]) -> list[int]:
        """Make a content the first of these firsts. Returns the places of their copies, to be judged anew."""
        copies, displaced = Copies(self.cluster[place]), []
        for first, verdict in verdicts.items():
            old = self.sets.pop(first)
            copies.near[old.first] = Near(verdict.share, -1, verdict.holds_more[::-1])
            copies.unconfirmed += old.unconfirmed
            displaced += [self.places[each] for each in old.near]
        self.deposed.update(verdicts)
        self.sets[place] = copies
        return displaced

    def _likeliest(self, content: Content, nominees: dict[int, tuple[Content, Array]]) -> list[int]:
        """Which nominees to compare. Each is a first, with its thumbnail's distance in each orientation."""
        if len(nominees) <= TRIED:
            return list(nominees)
        numbers = {first.key: at for at, (first, _) in nominees.items()}

        def closest() -> list[bytes]:
            ranked = sorted(
                (self._gap(content, first, apart), first.key) for first, apart in nominees.values()
            )
            return [key for gap, key in ranked[:TRIED] if gap <= _MINIATURE_LIMIT]

        try:
            question = "closest", content.key, xxhash.xxh3_128_digest(b"".join(sorted(numbers)))
            return [numbers[key] for key in self.judge.verdicts.answer(question, closest)]
        except ImageError:
            return list(nominees)[:TRIED]

    def _gap(self, content: Content, first: Content, apart: Array) -> float:
        """The most that a pixel of their miniatures differs by, in the orientation that fits best."""
        own, other = self._miniature(content), self._miniature(first)
        ways = orientations_between(content, first, apart)
        return min(cv2.norm(oriented(own, way), other, cv2.NORM_INF) for way in ways)

    def _miniature(self, content: Content) -> Array:
        if content not in self.miniatures:
            self.miniatures[content] = self.judge.miniature(content)
        return self.miniatures[content]
