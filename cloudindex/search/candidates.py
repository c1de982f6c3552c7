"""The entries that may answer a query, as the steps of a search hand them on."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.boxes import PixelBox, ShareBox
from cloudindex.profiles.reranking import direct_scores
from cloudindex.regions.part import PartQuery
from cloudindex.vectors.nearest import Shortlist


class Tier(IntEnum):
    """A candidate of a higher tier comes before any of a lower one, whatever their scores."""

    LOOK_ALIKE = 0
    MARKED = 1  # as relevant
    SAME_PIXELS = 2  # a copy of the query, or the picture that it was cut from
    ITSELF = 3


@dataclass(eq=False)
class Candidates:
    """Entries in the order of the shortlist. The steps change their scores and tiers in place."""

    rows: Rows
    distances: Array
    vectors: Array
    scores: Array  # from 0 to 1, within a tier
    tiers: Array
    origin: Array  # the profile that the distances are from
    boxes: dict[int, PixelBox] = field(default_factory=dict)  # by row: where the query's own pixels lie
    windows: dict[int, ShareBox] = field(default_factory=dict)  # by row: the window most like the query
    copies: dict[int, str] = field(default_factory=dict)  # by row: what kind of confirmed copy it is
    by_words: bool = False  # whether the distances are from a text
    part: PartQuery | None = None  # if the vectors are of windows, in place of whole pictures

    @classmethod
    def of(cls, shortlist: Shortlist, origin: Array, scores: Array | None = None) -> "Candidates":
        """Look-alikes, with these scores, or else scored by their distances."""
        rows, distances, vectors = shortlist
        scores = direct_scores(distances) if scores is None else scores
        return cls(rows, distances, vectors, scores, np.zeros(len(rows), np.int8), origin)

    @property
    def order(self) -> Array:
        """Their places, the best first."""
        return np.lexsort((-self.scores, -self.tiers))

    def include(self, more: Shortlist) -> None:
        """Add entries that the shortlist lacks, so that they can be pinned."""
        other = Candidates.of(more, self.origin)
        for name in ("rows", "distances", "vectors", "scores", "tiers"):
            setattr(self, name, np.concatenate([getattr(self, name), getattr(other, name)]))

    def pin(self, row: int, tier: Tier, score: float = 1.0) -> None:
        """Raise one of them to a tier, unless it is in a higher one."""
        self.pin_at(int((self.rows == row).argmax()), tier, score)

    def pin_at(self, place: int, tier: Tier, score: float = 1.0) -> None:
        """As `pin`, for the one at this place of the shortlist."""
        if self.tiers.item(place) <= tier:
            self.tiers[place], self.scores[place] = int(tier), score
