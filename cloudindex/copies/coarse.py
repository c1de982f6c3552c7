"""How two pictures of one size differ in colour, tone and coarse texture. Levels are out of 255.

Each difference is a share of its limit, which lies just past what copies at quality 25 reach.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.copies.cells import CELL, Limit, contrast_of, over_contrast, over_peers, peaks_of
from cloudindex.images.resample import resample

COARSE = 4  # Colour, which JPEG keeps at half the size, is compared at a quarter.
COLOUR_LIMIT = 7, 0.12  # the most that a cell may differ by: levels, plus a share of its contrast
COLOUR_OUTLIER = 3.5, 1.5  # the same against its peers: levels, plus a multiple of their usual difference
COLOUR_NOISE = 0.04  # the least usual difference, as a share of contrast
# For the mean of each channel: levels, and a share of the strength of colour. A flat colour is off by up to
# 1.5 at quality 40, and a vivid one by more, since it is clipped.
TONE_LIMIT = 1.9, 0.012
SPREAD_LIMIT = 0.6, 0.025  # levels and a share, for the spread of brightness
SATURATION_LIMIT = 1.7, 0.03  # the same, for the mean strength of colour
TEXTURE_LIMIT = 0.5  # 1 minus the correlation of coarse detail. Pieces of one surface give about 1.


class Planes(NamedTuple):
    """Brightness, and the red and blue colour differences, as bytes."""

    grey: Array
    red: Array
    blue: Array


def coarse_planes(grey: Array, pixels: Pixels) -> Planes:
    """Those of a picture, at a quarter of the size of its `grey`."""
    size = max(grey.shape[1] // COARSE, 1), max(grey.shape[0] // COARSE, 1)
    _, red, blue = cv2.split(cv2.cvtColor(resample(pixels, *size), cv2.COLOR_RGB2YCrCb))
    return Planes(resample(grey, *size), red, blue)


def coarse_differences(one: Planes, other: Planes) -> Iterator[tuple[str, float]]:
    """In the colour of any one place, in the spread of brightness, and in texture."""
    red, blue = (
        cv2.absdiff(cv2.GaussianBlur(ours, (3, 3), 0), cv2.GaussianBlur(theirs, (3, 3), 0))
        for ours, theirs in ((one.red, other.red), (one.blue, other.blue))
    )
    cell = CELL // COARSE
    contrast = np.maximum(contrast_of(one.red, cell), contrast_of(one.blue, cell))
    peaks = peaks_of(np.maximum(red, blue), cell)
    standing_out = over_peers(peaks, contrast, COLOUR_OUTLIER, COLOUR_NOISE)
    yield "colour", max(over_contrast(peaks, contrast, COLOUR_LIMIT), standing_out)

    smooth = [cv2.boxFilter(planes.grey, cv2.CV_32F, (5, 5)) for planes in (one, other)]
    yield "spread", _share([float(cv2.meanStdDev(each)[1][0, 0]) for each in smooth], SPREAD_LIMIT)
    details = one.grey - smooth[0], other.grey - smooth[1]
    rounding = 0.06 * red.size  # nearly the variance that whole levels add, so that flat pictures pass
    energy = sum(cv2.norm(detail, cv2.NORM_L2SQR) for detail in details) + rounding
    yield "texture", cv2.norm(*details, cv2.NORM_L2SQR) / energy / TEXTURE_LIMIT


def tint_differences(one: Planes, other: Planes, leeway: float = 1) -> dict[str, float]:
    """In the strength of colour, and in each plane's mean. `leeway` scales the levels of the first limit."""
    colourless = np.full_like(one.red, 128)
    strengths = [
        sum(cv2.norm(plane, colourless, cv2.NORM_L1) for plane in (planes.red, planes.blue)) / colourless.size
        for planes in (one, other)
    ]
    tone = max(abs(cv2.mean(ours)[0] - cv2.mean(theirs)[0]) for ours, theirs in zip(one, other, strict=True))
    return {
        "saturation": _share(strengths, (leeway * SATURATION_LIMIT[0], SATURATION_LIMIT[1])),
        "tone": tone / (TONE_LIMIT[0] + TONE_LIMIT[1] * min(strengths)),
    }


def _share(pair: list[float], limit: Limit) -> float:
    return abs(pair[0] - pair[1]) / (limit[0] + limit[1] * min(pair))
