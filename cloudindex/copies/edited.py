"""Whether two pictures share their pixels, and where.

A guess from thumbnails, or else keypoints, lays one picture roughly over the other. Small patches are
then tracked to a fraction of a pixel, and the pair is accepted if the fine detail of most cells agrees.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.boxes import ShareBox
from cloudindex.copies.frames import FRAMES_AREA, inner_frames
from cloudindex.copies.keypoints import Keypoints, homography, keypoints
from cloudindex.copies.overlay import (
    CELL,
    Overlay,
    box_around,
    cells_within,
    judged_cells,
    moved,
    outline_of,
    overlay_of,
    tracked,
)
from cloudindex.images.resample import resample, working_size

EDIT_AREA = 320 * 320  # A picture in a screenshot is then still about 160 pixels a side.
KEYPOINT_AREA = 256 * 256  # At 200 x 200, one crop in twenty is lost.
# A correlation, and the share of the cells with detail that must reach it. Either will do: most cells agree
# fairly, as in a photograph of a print; or captions cover many, and the rest agree closely. Two pieces
# of a regular weave do neither.
FAIRLY, CLOSELY = (0.75, 0.62), (0.87, 0.36)
# In an edit, one picture lies mostly within the other. Where less does, more of it must agree, up to nearly
# all: two crops of one picture still do, and two shots against one background don't.
MOSTLY_COVERED, NEARLY_ALL = 0.8, 0.85
LEAST_CELLS = 20  # A picture with fewer is judged as if it had this many.
FRAME_AGREES = 0.2  # the share within inner frames: two photos in one app's window are not copies
_CORRECTIONS = 2  # Each closes a gap of about 6 pixels.


@dataclass(frozen=True)
class Shared:
    """The part that two pictures share: left, top, right and bottom, as shares of each one's size."""

    box: ShareBox
    other_box: ShareBox
    agreement: float  # the share of its detailed cells that match


class Sketch:
    """What is compared of a picture. Each part is worked out when it is first needed."""

    def __init__(self, pixels: Pixels) -> None:
        height, width = pixels.shape[:2]
        small = resample(pixels, *working_size(width, height, min(EDIT_AREA, max(width * height, 64))))
        self.grey: Array = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        self._colours = resample(small, *working_size(width, height, FRAMES_AREA))
        # Before Python 3.12, `cached_property` would hold one lock over the work of all threads.
        self._frames: list[Array] | None = None
        self._keypoints: dict[bool, Keypoints] = {}

    @property
    def frames(self) -> list[Array]:
        if self._frames is None:
            self._frames = inner_frames(self._colours)
        return self._frames

    def keypoints(self, mirrored: bool = False) -> Keypoints:
        """Where they lie in the picture; and how they look in it, or in its mirror image."""
        if mirrored not in self._keypoints:
            self._keypoints[mirrored] = self._find_keypoints(mirrored)
        return self._keypoints[mirrored]

    def _find_keypoints(self, mirrored: bool) -> Keypoints:
        """Of the whole, and of a small inner frame, where the text around it would take them all."""
        height, width = self.grey.shape
        boxes: list[Sequence[int]] = [(0, 0, width, height)]
        boxes += [
            cv2.boundingRect((frame * (width - 1, height - 1)).astype(np.int32))
            for frame in self.frames[:1]
            if cv2.contourArea(frame) < 0.5
        ]
        found = []
        for left, top, across, down in boxes:
            part = self.grey[top : top + down, left : left + across]
            part = resample(part, *working_size(across, down, min(KEYPOINT_AREA, 2 * part.size)))
            if mirrored:
                part, left, across = cv2.flip(part, 1), left + across, -across
            found.append(keypoints(part, (left / width, top / height, across / width, down / height)))
        points, descriptors = zip(*((each.points, each.descriptors) for each in found), strict=True)
        return Keypoints(np.vstack(points), np.vstack(descriptors))


def shared_part(one: Sketch, other: Sketch, guess: Array | None = None) -> Shared | None:
    """The part that they share, if any. `guess` is a homography from one to the other, in shares."""

    def mappings() -> Iterator[Array | None]:
        yield guess
        for mirrored in (False, True):
            yield homography(one.keypoints(mirrored), other.keypoints())

    confirmed = (_confirmed(one, other, mapping) for mapping in mappings() if mapping is not None)
    return next(filter(None, confirmed), None)


def _confirmed(one: Sketch, other: Sketch, mapping: Array) -> Shared | None:
    for corrections in range(_CORRECTIONS + 1):
        overlay = overlay_of(one.grey, other.grey, mapping)
        if overlay is None:
            return None
        correlations, weights = judged_cells(overlay)
        cells = max(float(weights.sum()), LEAST_CELLS)
        stricter = max(MOSTLY_COVERED / overlay.covered, 1)
        if any(
            (correlations >= least).sum() >= min(share * stricter, NEARLY_ALL) * cells
            for least, share in (FAIRLY, CLOSELY)
        ):
            agree, framed = correlations >= FAIRLY[0], _framed_cells(one, other, overlay, mapping)
            if agree[framed].sum() < FRAME_AGREES * weights[framed].sum() - 1:
                return None
            outline = outline_of(mapping)
            boxes = box_around(moved(outline, np.linalg.inv(mapping))), box_around(outline)
            return Shared(*boxes, int(agree.sum()) / cells)
        if corrections == _CORRECTIONS or (correction := tracked(overlay)) is None:
            break
        mapping = correction @ mapping
    return None


def _framed_cells(one: Sketch, other: Sketch, overlay: Overlay, mapping: Array) -> Array:
    """Which cells lie in an inner frame of both pictures."""
    if not (one.frames and other.frames):
        return np.zeros(np.floor_divide(overlay.inside.shape, CELL), bool)
    return cells_within(overlay, moved(one.frames[0], mapping)) & cells_within(overlay, other.frames[0])
