"""Shrinking a picture in the way that its smaller copy was shrunk.

On text, two resampling filters disagree by as much as a changed digit does. So each common filter is
tried on a few rows, and the one that comes closest is used.
"""

import cv2
import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.copies.compression import Compression, compressed

_UNSMOOTHED = None  # interpolation between the four nearest pixels, which is OpenCV's default
_FILTERS = (
    Image.Resampling.LANCZOS,
    Image.Resampling.BICUBIC,
    Image.Resampling.BILINEAR,
    Image.Resampling.BOX,
    Image.Resampling.HAMMING,
    Image.Resampling.NEAREST,
    _UNSMOOTHED,
)
_TRIAL_HEIGHT, _TRIAL_WIDTH = 16, 64  # pixels of the smaller picture: a few words of text


def shrunk_like(larger: Array, smaller: Array, jpeg: Compression | None = None) -> Array:
    """The grey picture `larger`, at the size of `smaller` and as like it as a filter makes it.

    `jpeg` is how the smaller was compressed. Without that, it would seem to want a softer filter.
    """
    height, width = smaller.shape
    source = Image.fromarray(larger)
    left, top, right, bottom = _most_detailed(smaller)
    across, down = source.width / width, source.height / height
    box = left * across, top * down, min(right * across, source.width), min(bottom * down, source.height)
    wanted = smaller[top:bottom, left:right]
    trials = np.vstack([_resized(source, box, (right - left, bottom - top), each) for each in _FILTERS])
    trials = trials if jpeg is None else compressed(trials, jpeg)
    best = _FILTERS[np.argmin([cv2.norm(trial, wanted) for trial in np.split(trials, len(_FILTERS))])]
    shrunk = _resized(source, (0, 0, *source.size), (width, height), best)
    factor = round(across)
    if (
        factor > 1
        and 0 < max(abs(source.width - factor * width), abs(source.height - factor * height)) < factor
    ):
        # Averaging whole blocks leaves a last row that is dropped or half filled, and so stretches nothing.
        averaged = np.asarray(source.reduce(factor))[:height, :width]
        return min(shrunk, averaged, key=lambda each: cv2.norm(each, smaller))
    return shrunk


def _most_detailed(grey: Array) -> tuple[int, int, int, int]:
    height, width = min(grey.shape[0], _TRIAL_HEIGHT), min(grey.shape[1], _TRIAL_WIDTH)
    rows, columns = grey.shape[0] // height, grey.shape[1] // width
    edges = cv2.morphologyEx(grey[: rows * height, : columns * width], cv2.MORPH_GRADIENT, np.ones((2, 2)))
    detail = cv2.resize(edges, (columns, rows), interpolation=cv2.INTER_AREA)
    row, column = divmod(int(detail.argmax()), columns)
    return column * width, row * height, (column + 1) * width, (row + 1) * height


def _resized(
    source: Image.Image,
    box: tuple[float, float, float, float],
    size: tuple[int, int],
    method: Image.Resampling | None,
) -> Array:
    if method is _UNSMOOTHED:
        return np.asarray(source.transform(size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR))
    return np.asarray(source.resize(size, method, box))
