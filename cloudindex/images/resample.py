"""Changing the size of pixels."""

import math
from functools import lru_cache

import cv2
import numpy as np

from cloudindex.arrays import Array

MAX_ASPECT = 8.0  # Thinner strips are stretched, so that filters have room on the short side.


@lru_cache(maxsize=1024)  # Each picture asks several times.
def working_size(width: float, height: float, area: float, step: int = 1) -> tuple[int, int]:
    """The width and height, in multiples of `step`, that have about this shape and cover about `area`."""
    aspect = min(max(width / height, 1 / MAX_ASPECT), MAX_ASPECT)
    sides = math.sqrt(area * aspect), math.sqrt(area / aspect)
    return max(round(sides[0] / step), 1) * step, max(round(sides[1] / step), 1) * step


def resample(pixels: Array, width: int, height: int) -> Array:
    """Interpolate to the nearest power-of-two multiple of the size, then average down to it.

    OpenCV's own area averaging is several times slower at uneven ratios.
    """
    across = max(round(math.log2(pixels.shape[1] / width)), 0)
    down = max(round(math.log2(pixels.shape[0] / height)), 0)
    if pixels.shape[:2] != (height << down, width << across):
        pixels = cv2.resize(pixels, (width << across, height << down), interpolation=cv2.INTER_LINEAR)
    while across or down:
        across, down = max(across - 1, 0), max(down - 1, 0)
        pixels = cv2.resize(pixels, (width << across, height << down), interpolation=cv2.INTER_AREA)
    return pixels


def shrunk_if_large(pixels: Array, width: int, height: int) -> Array:
    """Floats, at this size if the pixels were over twice as many, and else as they were.

    Bytes halve several times faster than floats, but interpolating a few of them wakes OpenCV's threads.
    """
    large = pixels.shape[0] * pixels.shape[1] > 2 * width * height
    return (resample(pixels, width, height) if large else pixels).astype(np.float32)
