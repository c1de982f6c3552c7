"""Shrinking a picture in the way that its smaller copy was shrunk.

On text, two resampling filters disagree by as much as a changed digit does. So each common filter is
tried on a few rows, and the one that comes closest is used.
"""

import math

import cv2
import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.boxes import PixelBox
from cloudindex.copies.compression import Compression, compressed
from cloudindex.copies.rounding import BLOCK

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
_TRIAL_HEIGHT, _TRIAL_WIDTH = 16, 64  # pixels: a few words of text
_LOST_IN_SHRINKING = 0.6  # The finest detail is what a blur of this many of the smaller's pixels removes.
# An enlarged copy misses an original by 0.6 to 1.4 times that detail, and most enlargements by under 0.3.
_ENLARGED = 0.55
_REPLAY_NOISE = 0.15  # of a step. A replay is this far off, since some coefficients round the other way
_MOST_NOISE = 3  # levels: about what a WebP adds, which can't be replayed


def shrunk_like(larger: Array, smaller: Array, jpeg: Compression | None = None) -> Array:
    """The grey picture `larger`, at the size of `smaller` and as like it as a filter makes it.

    `jpeg` is how the smaller was compressed. Without that, it would seem to want a softer filter.
    """
    height, width = smaller.shape
    source = Image.fromarray(larger)
    best = _FILTERS[np.argmin(_misfits(source, smaller, _most_detailed(smaller), jpeg))]
    shrunk = _resized(source, (0, 0, *source.size), (width, height), best)
    factor = round(source.width / width)
    left_over = max(abs(source.width - factor * width), abs(source.height - factor * height))
    if 0 < left_over < factor:
        # Averaging whole blocks leaves a last row that is dropped or half filled, and so stretches nothing.
        averaged = np.asarray(source.reduce(factor))[:height, :width]
        return min(shrunk, averaged, key=lambda each: cv2.norm(each, smaller))
    return shrunk


def may_be_enlarged(larger: Array, smaller: Array, compression: Compression) -> bool:
    """Whether enlarging the grey picture `smaller` gives much of the finest detail of `larger`.

    `compression` is that of the larger.
    """
    down, across = (larger.shape[axis] / smaller.shape[axis] for axis in (0, 1))
    left, top, *_ = _most_detailed(smaller)
    left, top = int(left * across) // BLOCK * BLOCK, int(top * down) // BLOCK * BLOCK
    trial = larger[top : top + _TRIAL_HEIGHT, left : left + _TRIAL_WIDTH]
    part = left, top, left + trial.shape[1], top + trial.shape[0]
    finest = cv2.norm(trial, cv2.GaussianBlur(trial, (0, 0), _LOST_IN_SHRINKING * across))
    jpeg = None if compression.steps is None else compression
    noise = min(_REPLAY_NOISE * compression.coarse_step, _MOST_NOISE) * math.sqrt(trial.size)
    return min(_misfits(Image.fromarray(smaller), larger, part, jpeg)) < _ENLARGED * finest + noise


def _misfits(source: Image.Image, wanted: Array, part: PixelBox, jpeg: Compression | None) -> list[float]:
    """How far from a part of `wanted` each filter leaves the source, once it is resized and compressed."""
    left, top, right, bottom = part
    across, down = source.width / wanted.shape[1], source.height / wanted.shape[0]
    box = left * across, top * down, min(right * across, source.width), min(bottom * down, source.height)
    trials = np.vstack([_resized(source, box, (right - left, bottom - top), each) for each in _FILTERS])
    trials = trials if jpeg is None else compressed(trials, jpeg)
    return [cv2.norm(trial, wanted[top:bottom, left:right]) for trial in np.split(trials, len(_FILTERS))]


def _most_detailed(grey: Array) -> PixelBox:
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
