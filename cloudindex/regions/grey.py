"""The two forms in which pixels are compared to find a place: grey, and its fine detail."""

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels

DETAIL_SIGMAS = 0.8, 3.0  # Finer than this is noise and compression, and coarser is alike in many pictures.


def grey_of(pixels: Pixels) -> Array:
    """The brightness of each pixel, as floats from 0 to 255."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)


def detail_of(grey: Array) -> Array:
    """A grey picture without its noise and its smooth shading."""
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in DETAIL_SIGMAS)
    return fine - coarse
