"""Nominating edited copies from stored thumbnails.

A placement is a guess at how a picture lies over a stored one: which part of it, in which orientation,
over which part of the thumbnail. Hundreds are drawn at the thumbnail's size, and two matrix products
correlate them all with any number of thumbnails. Correlation ignores what colour filters do.
"""

import itertools
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from cloudindex.arrays import Array
from cloudindex.copies.frames import UNIT_SQUARE
from cloudindex.copies.orientation import MIRRORED, oriented, oriented_places
from cloudindex.copies.signature import SIDE
from cloudindex.images.resample import resample

_FINE = 4 * SIDE  # Parts are drawn at this size, and then averaged down.
_FAINT = 0.05  # levels squared, added to each variance, so that flat thumbnails match nothing
_STEEP = 12.0  # Steps of more levels than this count little more, since captions make the steepest.
# For each orientation, which corner of a part comes to each corner, clockwise from the top left.
_CORNERS = np.array([0, 1, 3, 2])[oriented_places(2)[:, [0, 1, 3, 2]]]
_TILTS, _ZOOMS = (-6, -3, 3, 6), (0.8, 1, 1.15)  # degrees; and what cutting or padding the corners does


@dataclass(frozen=True, eq=False)
class Placements:
    steps: Array  # (placements, steps), of unit length within the window and zero outside it
    windows: Array  # which of `_windows()` each one covers
    parts: Array  # (placements, 4, 2): the picture's points that go to the window's corners

    def homography(self, at: int) -> Array:
        """From the picture to the stored one, both in shares of their width and height."""
        left, top, width, height = _windows()[0][self.windows[at]] / SIDE
        corners = UNIT_SQUARE * (width, height) + (left, top)
        return cv2.getPerspectiveTransform(self.parts[at], corners.astype(np.float32))


def steps_of(thumbnails: Array) -> Array:
    """The softened differences between neighbours, across and then down, of (n, SIDE, SIDE) levels."""
    steps = np.hstack([np.diff(thumbnails, axis=axis).reshape(len(thumbnails), -1) for axis in (2, 1)])
    return steps / np.sqrt(1 + np.abs(steps) / np.float32(_STEEP))


def placements(grey: Array, frames: list[Array]) -> Placements:
    """The guesses for a grey picture with these frames inside it.

    Either a part of it covers the whole stored picture, or it is cropped from that, and covers a window.
    """
    grey, masks = _working_copy(grey), _windows()[1]
    wholes = [UNIT_SQUARE, *frames, *_inner_parts()]
    drawn = [_cut(grey, part, SIDE).ravel()[oriented_places(SIDE)].reshape(-1, SIDE, SIDE) for part in wholes]
    parts = [part[_CORNERS] for part in wholes]
    windows = [np.zeros(len(wholes) * len(_CORNERS), int)]
    across, down = _shrinking()
    for part, way in itertools.product([UNIT_SQUARE, *frames[:1]], (0, MIRRORED)):
        drawn.append(down @ oriented(_cut(grey, part, 2 * SIDE), way) @ across)
        parts.append(np.broadcast_to(part[_CORNERS[way]], (len(down), 4, 2)))
        windows.append(np.arange(1, len(masks)))
    covered = np.concatenate(windows)
    steps = steps_of(np.concatenate(drawn)) * masks[covered]
    steps /= np.sqrt(np.vecdot(steps, steps) + _FAINT * steps.shape[1])[:, None]
    return Placements(steps, covered, np.concatenate(parts))


def frame_thumbnails(grey: Array, frames: list[Array]) -> Array:
    """The picture and each frame inside it, shaped (n, SIDE, SIDE)."""
    grey = _working_copy(grey)
    return np.stack([_cut(grey, part, SIDE) for part in (UNIT_SQUARE, *frames)])


def best_placements(guesses: Placements, thumbnails: Array) -> tuple[Array, Array]:
    """For each thumbnail, the strength of its best placement and which that is.

    Strength is a correlation, times the root of the window's share: small windows match more by chance.
    """
    steps, masks = steps_of(thumbnails), _windows()[1]
    counts = masks.sum(axis=1)
    lengths = np.sqrt(np.square(steps) @ masks.T + _FAINT * counts)
    strengths = steps @ guesses.steps.T
    strengths *= (np.sqrt(counts / counts[0]) / lengths).take(guesses.windows, axis=1)
    best = strengths.argmax(axis=1)
    return strengths[np.arange(len(best)), best], best


def _working_copy(grey: Array) -> Array:
    return resample(grey, 2 * _FINE, 2 * _FINE).astype(np.float32)


def _cut(grey: Array, part: Array, side: int) -> Array:
    to_grey = cv2.getPerspectiveTransform(UNIT_SQUARE * _FINE - 0.5, part * len(grey) - 0.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpPerspective(grey, to_grey, (_FINE, _FINE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA)


@cache
def _inner_parts() -> list[Array]:
    """The whole tilted, the middle, and the whole less a caption's bar."""
    parts = []
    for tilt, zoom in [*itertools.product(np.radians(_TILTS), _ZOOMS), (0, 0.9), (0, 0.8), (0, 0.7)]:
        turn = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
        parts.append((UNIT_SQUARE - 0.5) @ turn * zoom + 0.5)
    for top, height in ((0, 0.88), (0, 0.8), (0.12, 0.88), (0.2, 0.8)):
        parts.append(UNIT_SQUARE * (1, height) + (0, top))
    return [part.astype(np.float32) for part in parts]


@cache
def _windows() -> tuple[Array, Array]:
    """Boxes (left, top, width, height) in a thumbnail, the whole first; and the steps that each covers."""
    spans = [(start, length) for length in (16, 14, 12, 10) for start in range(SIDE - length + 1)]
    boxes = np.array([(left, top, width, height) for left, width in spans for top, height in spans])
    covered = np.zeros((len(boxes), SIDE, SIDE), np.float32)
    for cover, (left, top, width, height) in zip(covered, boxes, strict=True):
        cover[top : top + height, left : left + width] = 1
    pairs = covered[:, :, 1:] * covered[:, :, :-1], covered[:, 1:] * covered[:, :-1]
    return boxes, np.hstack([both.reshape(len(boxes), -1) for both in pairs])


@cache
def _shrinking() -> tuple[Array, Array]:
    """Matrices that average a square of twice the thumbnail's side into each window but the first."""

    def into(start: int, length: int) -> Array:
        rows = cv2.resize(
            np.eye(2 * SIDE, dtype=np.float32), (2 * SIDE, length), interpolation=cv2.INTER_AREA
        )
        return np.pad(rows, ((start, SIDE - start - length), (0, 0)))

    boxes = _windows()[0][1:].tolist()
    across = np.stack([into(left, width).T for left, _, width, _ in boxes])
    return across, np.stack([into(top, height) for _, top, _, height in boxes])
