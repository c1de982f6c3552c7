"""Changing the size of pixels."""

import math

import cv2

from cloudindex.arrays import Array

MAX_ASPECT = 8.0  # Thinner strips are stretched, so that filters have room on the short side.


def working_size(width: float, height: float, area: float, step: int = 1) -> tuple[int, int]:
    """The width and height, in multiples of `step`, that have about this shape and cover about `area`."""
    aspect = min(max(width / height, 1 / MAX_ASPECT), MAX_ASPECT)
    sides = math.sqrt(area * aspect), math.sqrt(area / aspect)
    return max(round(sides[0] / step), 1) * step, max(round(sides[1] / step), 1) * step


def resample(pixels: Array, width: int, height: int) -> Array:
    """Average over areas when shrinking, and interpolate when enlarging."""
    if pixels.shape[:2] == (height, width):
        return pixels
    enlarging = width >= pixels.shape[1] and height >= pixels.shape[0]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC if enlarging else cv2.INTER_AREA)
