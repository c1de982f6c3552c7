"""Finding the near and the edited copies of one content among all that an index holds."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.copies.catalogue import Catalogue
from cloudindex.copies.content import Content, Read
from cloudindex.copies.judge import Judge
from cloudindex.copies.members import Relation
from cloudindex.copies.nominate import WIDER, distances, patterns
from cloudindex.copies.placements import best_placements, frame_thumbnails, placements
from cloudindex.copies.signature import GREY, SIDE, signature, thumbnails
from cloudindex.errors import ImageError
from cloudindex.threads import map_chunks

_NEAR_MISSES = 8  # Nominees are compared, the likeliest first, until this many are not copies.
_WORTH_A_GUESS = 0.45  # the strength from which a placement is often right. Below it, keypoints do better.
# A placement's strength counts this much less for each time that its profile's rank grows by a factor of e.
# Ranked by both, 7 candidates hold the source as often as 13 from two separate lists.
_PROFILE_WEIGHT = 0.025

log = logging.getLogger(__name__)


class Effort(NamedTuple):
    """How hard edited copies are looked for."""

    pool: int  # Crops are looked for among this many of the nearest profiles,
    shapes: int  # and other edits among this many more, for the picture and for each frame inside it.
    misses: int  # The likeliest are compared until this many are not copies,
    profile_misses: int  # and then the nearest by profile.
    most: int  # copies, since a thousand frames from one camera may all share their pixels


# For one picture; and for all those of an index, where each pair is tried from both sides.
THOROUGH, QUICK = Effort(1000, 300, 7, 2, 200), Effort(200, 40, 3, 2, 16)


class Finder(NamedTuple):
    catalogue: Catalogue
    judge: Judge
    read: Read
    whole: bool  # whether only whole files are wanted, and not their pages
    on_all_cores: bool = False  # whether one picture's comparisons are spread over threads

    def near(self, content: Content, threshold: float) -> list[Relation]:
        """What the content is an exact or near copy of, or an unconfirmed one."""
        if content.signature is None:
            return []
        pattern = patterns(content.signature)[0]
        places = self.catalogue.near(pattern, WIDER * threshold + 0.01)
        if not len(places):
            return []
        apart = distances(pattern, patterns(self.catalogue.signatures[places].tobytes()))
        nearest = apart.min(axis=1)
        order = [at for at in np.argsort(nearest).tolist() if nearest[at] <= WIDER * threshold + 0.1]
        held = self._contents(places[order])
        nominees = {held[place]: apart[at] for at in order if (place := int(places[at])) in held}
        found, misses = [], 0
        for other, its_distances in nominees.items():
            if other.key == content.key:
                found.append(Relation("exact", other))
            elif threshold and misses < _NEAR_MISSES and other.digest != content.digest:
                try:
                    verdict = self.judge.near(content, other, its_distances)
                    found += [Relation("near", other, verdict)] if verdict else []
                    misses += verdict is None
                except ImageError as error:
                    log.debug("%r can't be compared: %s", other.holders[0].file.id, error)
                    found += [Relation("unconfirmed", other)] if its_distances.min() < threshold else []
        return found

    def edited(
        self, content: Content, by_profile: Rows, effort: Effort, known: Iterable[bytes]
    ) -> list[Relation]:
        """What shares its pixels with the content, but for the contents with `known` keys.

        `by_profile` has the rows of its nearest profiles, in order. Raises ImageError if it can't be read.
        """
        sketch, catalogue = self.judge.sketch(content), self.catalogue
        if not len(catalogue.listed):
            return []
        parts = frame_thumbnails(sketch.grey, sketch.frames)
        own = patterns(b"".join(signature(np.dstack([part] * 3)) for part in parts))
        similar = np.array(list(dict.fromkeys(catalogue.places_of(by_profile).tolist())), int)
        pool = np.union1d(similar, catalogue.shaped_like(own, effort.shapes))
        stored = thumbnails(catalogue.signatures[pool].tobytes())[:, :GREY].reshape(-1, SIDE, SIDE) * SIDE
        guesses = placements(sketch.grey, sketch.frames)
        strengths, best = best_placements(guesses, stored)
        by_rank, ranks = pool.searchsorted(similar), np.full(len(pool), len(similar))
        ranks[by_rank] = np.arange(len(similar))
        likeliest = np.argsort(_PROFILE_WEIGHT * np.log1p(ranks) - strengths)

        def compare(some: list[tuple[int, Content]]) -> Iterator[tuple[bytes, Relation | None]]:
            for at, other in some:
                guess = guesses.homography(int(best[at])) if strengths[at] >= _WORTH_A_GUESS else None
                yield other.key, self._edit(content, other, guess)

        tried: dict[bytes, Relation | None] = {}
        for order, misses in ((likeliest, effort.misses), (by_rank, effort.profile_misses)):
            waiting = self._distinct(pool, order, {content.key, *known})
            # The next `misses` are compared whatever their verdicts, so they can be compared side by side.
            while some := list(islice(waiting, misses)):
                fresh = [(at, other) for at, other in some if other.key not in tried]
                tried.update(map_chunks(compare, fresh, 1) if self.on_all_cores else compare(fresh))
                misses -= sum(tried[other.key] is None for _, other in some)
                if len(tried) >= effort.most + effort.misses:
                    break
        return list(filter(None, tried.values()))

    def _edit(self, content: Content, other: Content, guess: Array | None) -> Relation | None:
        try:
            shared = self.judge.shared(content, other, guess)
        except ImageError as error:
            log.debug("%r can't be compared: %s", other.holders[0].file.id, error)
            return None
        return Relation("edited", other, shared) if shared else None

    def _distinct(self, pool: Array, order: Array, skipped: set[bytes]) -> Iterator[tuple[int, Content]]:
        """The contents at these places in the pool, each once, with all the files that hold it."""
        signatures = self.catalogue.signatures[pool].view(f"V{self.catalogue.signatures.itemsize}")
        seen = set(skipped)
        for at in order.tolist():
            other = self._contents(pool[signatures == signatures[at]]).get(int(pool[at]))
            if other and other.key not in seen:
                seen.add(other.key)
                yield at, other

    def _contents(self, places: Array) -> dict[int, Content]:
        return self.read(lambda view: self.catalogue.contents(places, self.whole, view, self.read))
