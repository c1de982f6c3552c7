"""The eight ways of mirroring a picture and turning it by quarters."""

from functools import cache, reduce

import cv2
import numpy as np

from cloudindex.arrays import Array

# An orientation is a sum of these. Rows and columns are swapped first.
MIRRORED, UPSIDE_DOWN, SWAPPED = 1, 2, 4
ORIENTATIONS = range(8)
_FLIP_CODES = {MIRRORED: 1, UPSIDE_DOWN: 0, MIRRORED + UPSIDE_DOWN: -1}


def oriented(pixels: Array, orientation: int) -> Array:
    """A picture in this orientation."""
    if orientation & SWAPPED:
        pixels = cv2.transpose(pixels)
    flips = orientation & ~SWAPPED
    return cv2.flip(pixels, _FLIP_CODES[flips]) if flips else pixels


def undoing(orientation: int) -> int:
    """The orientation that brings a picture back. Only the two quarter turns are not their own."""
    return {SWAPPED + MIRRORED: SWAPPED + UPSIDE_DOWN, SWAPPED + UPSIDE_DOWN: SWAPPED + MIRRORED}.get(
        orientation, orientation
    )


def followed_by(*orientations: int) -> int:
    """The one orientation that does what these do in turn."""
    places = oriented_places(2)
    corners = reduce(lambda corners, orientation: corners[places[orientation]], orientations, places[0])
    return int((places == corners).all(axis=1).argmax())


@cache
def oriented_places(side: int) -> Array:
    """For each orientation, where each value of a flattened square comes from: (8, side * side)."""
    places = np.arange(side * side, dtype=np.int32).reshape(side, side)
    return np.stack([oriented(places, orientation).ravel() for orientation in ORIENTATIONS])
