"""Search by part of a picture: windows shortlist the images, and their previews confirm a source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels, Rows
from cloudindex.boxes import WHOLE_PICTURE, ShareBox
from cloudindex.models.model import Batch
from cloudindex.profiles.fit import Fit
from cloudindex.regions.locate import Care, Match, sources
from cloudindex.regions.windows import WINDOWS
from cloudindex.store.records import WINDOW_SPACE
from cloudindex.store.view import View
from cloudindex.vectors.nearest import Shortlist, Vectors, distances_between

SCALES = (0.25, 0.33, 0.42, 0.52, 0.65, 0.85)  # at which the query is described

_BOXES = [WHOLE_PICTURE, *WINDOWS]


@dataclass(frozen=True, eq=False)
class PartQuery:
    """A picture at each scale, in the channel that has windows."""

    view: View
    fit: Fit
    channel: str
    pixels: Pixels
    model: Array  # as a whole picture
    profile: Array  # likewise, in all channels

    @cached_property
    def _scaled_models(self) -> Batch:
        channel = self.fit.channels[self.channel].channel
        assert channel.zoom
        return channel.model.describe_all([cloud.points for cloud in channel.zoom(self.pixels, SCALES)])

    @cached_property
    def scaled(self) -> Array:
        """Its profile at each scale."""
        return self.fit.channels[self.channel].profiles(self._scaled_models)

    def distance_ratio(self, rows: Sequence[int]) -> float:
        """Its least distance from these entries as a part, over that as a whole picture.

        The models themselves are compared. Profiles leave out whatever the index has not seen, so by them
        any picture of a new kind may seem a part.
        """
        fitted = self.fit.channels[self.channel]
        model, wholes = fitted.channel.model, [self.view.models(row)[self.channel] for row in rows]
        windows = [each for row in rows if (held := self.view.windows(row)) for each in held.models]
        compare = model.against(model.as_references([*wholes, *windows], fitted.scaling))
        squares = compare(model.as_queries([self.model, *self._scaled_models], fitted.scaling))
        return math.sqrt(squares[1:].min() / max(squares[0, : len(wholes)].min(), 1e-18))

    def candidates(self, windows: Vectors, count: int, exact: bool) -> tuple[Rows, Array]:
        """The images with the nearest windows, and the distance of each one's best."""
        shortlists = windows.nearest(self.scaled, count * len(_BOXES), exact)
        numbers, distances, _ = map(np.concatenate, zip(*shortlists, strict=True))
        order = np.argsort(distances, kind="stable")
        rows, first = np.unique(numbers[order] // len(_BOXES), return_index=True)
        nearest = np.argsort(first)[:count]
        return rows[nearest], distances[order][first[nearest]]

    def sources(self, rows: Sequence[int], care: Care) -> dict[int, Match]:
        """Where the picture lies in those of these entries that it was cut from, by row."""

        def preview(at: int) -> Array | None:
            windows = self.view.windows(rows[at])
            if not windows or not windows.preview:
                return None
            return np.asarray(
                cv2.imdecode(np.frombuffer(windows.preview, np.uint8), cv2.IMREAD_GRAYSCALE), np.float32
            )

        found = sources(self.pixels, len(rows), preview, care)
        return {rows[at]: match for at, match in found.items()}

    def whole_distance(self, wholes: Array) -> float:
        """The mean distance, in this channel, to the three nearest of some whole pictures' profiles."""
        span, weight = self.fit.span(self.channel), self.fit.channels[self.channel].weight
        return float(
            np.sort(distances_between(self.profile[span], wholes[:, span], False))[:3].mean() / weight
        )

    def best_pairs(self, rows: Sequence[int]) -> tuple[Shortlist, Array, list[ShareBox]]:
        """Each image as its window that is nearest to the query at any scale, in the order given.

        Channels without windows keep the whole pictures' profiles. Also gives the query at the
        scale that did best, and the windows' boxes.
        """
        numbers = np.array(rows)[:, None] * len(_BOXES) + np.arange(len(_BOXES))
        windows = self.view.vectors(numbers.ravel(), WINDOW_SPACE).reshape(*numbers.shape, -1)
        similarities = (windows @ self.scaled.T).reshape(len(rows), -1)
        places, scales = np.divmod(similarities.argmax(axis=1), len(SCALES))
        span, weight = self.fit.span(self.channel), self.fit.channels[self.channel].weight
        vectors, queries = self.view.vectors(np.array(rows)), np.tile(self.profile, (len(rows), 1))
        vectors[:, span], queries[:, span] = (
            weight * windows[np.arange(len(rows)), places],
            weight * self.scaled[scales],
        )
        distances = distances_between(queries, vectors, False)
        return (
            Shortlist(np.array(rows), distances, vectors),
            queries[distances.argmin()],
            [_BOXES[at] for at in places],
        )
