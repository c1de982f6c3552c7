"""Where, if anywhere, a crop lies in a picture, at an unknown scale."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.boxes import WHOLE_PICTURE, ShareBox
from cloudindex.images.resample import resample, working_size
from cloudindex.regions.grey import detail_of, grey_of

# A scale is the root of the share of the picture's area that the crop covers.
SCALES = np.geomspace(0.18, 1.0, 17)
STEP = float(SCALES[1] / SCALES[0])
COARSE_SIDE = 16  # of the crop, in pixels, in the first pass
ROUNDS = ((4, 4), (24, 5), (100, 6))  # how far down the pictures each goes, and how many it refines
FOUND, CERTAIN = 0.75, 0.97  # agreements: from which a picture is a source, and at which the search ends
FLAT = 0.2  # levels of grey. A crop whose deviation is less would fit any flat place.
# The scales that the fine pass tries, in STEPs: past both coarse neighbours, and then around its own best.
FINE_STEPS = np.linspace(-1.2, 1.2, 11), np.linspace(-0.16, 0.16, 5)
MAX_WARP = 0.06  # of stretch or shear. More would bend a look-alike to fit.


class Care(NamedTuple):
    """How hard a crop is looked for."""

    agreement: float  # Only a picture whose first, coarse match is better than this is looked at closely.
    scale: float  # the smallest that is tried. Those under 0.27 take three fifths of the time.


# The coarse match of a source is plain in a photo, and may be very poor in a faint surface.
THOROUGH, BRISK, AT_A_GLANCE = Care(-0.5, 0), Care(0.6, 0), Care(0.6, 0.27)


class Match(NamedTuple):
    """Where a crop fits a picture best, and how well."""

    agreement: float  # 1 less the squared difference, as a share of the crop's variance
    box: ShareBox
    scale: float

    @property
    def area(self) -> float:
        """The share of the picture that the crop covers."""
        left, top, right, bottom = self.box
        return (right - left) * (bottom - top)


_NO_MATCH = Match(-math.inf, WHOLE_PICTURE, 1.0)


def sources(crop: Pixels, count: int, picture: Callable[[int], Array | None], care: Care) -> dict[int, Match]:
    """Which of `count` grey pictures hold the crop. The likeliest come first, and a sure one ends it."""
    grey = grey_of(crop)
    template = resample(grey, *working_size(grey.shape[1], grey.shape[0], COARSE_SIDE**2))
    found: dict[int, Match] = {}
    start = 0
    for end, refined in ROUNDS if template.std() > FLAT else ():
        pictures = {at: each for at in range(start, min(end, count)) if (each := picture(at)) is not None}
        coarse = [
            (_coarse_match(template, grey.shape, each, care.scale), at) for at, each in pictures.items()
        ]
        for rough, at in sorted(coarse, reverse=True)[:refined]:
            if (
                rough.agreement > care.agreement
                and (match := _fine_match(grey, pictures[at], rough)).agreement > FOUND
            ):
                found[at] = match
        if any(match.agreement > CERTAIN for match in found.values()):
            break
        start = end
    return found


def _size_at(scale: float, crop_shape: tuple[int, ...], picture: Array) -> tuple[float, float]:
    """The crop's width and height in the picture's pixels."""
    zoom = scale * math.sqrt(picture.size / math.prod(crop_shape))
    return crop_shape[1] * zoom, crop_shape[0] * zoom


def _coarse_match(template: Array, crop_shape: tuple[int, ...], picture: Array, least: float) -> Match:
    """The best place over the SCALES from `least` up. The picture is shrunk around a small template."""
    best, level, (high, wide) = _NO_MATCH, picture, template.shape
    variation = float(template.var()) * template.size
    for scale in SCALES[least <= SCALES].tolist():
        width, height = _size_at(scale, crop_shape, picture)
        columns, rows = picture.shape[1] * wide / width, picture.shape[0] * high / height
        if columns * STEP < wide or rows * STEP < high:
            break
        while level.shape[1] > 2 * columns and len(level) > 1:
            level = resample(level, level.shape[1] // 2, level.shape[0] // 2)
        columns, rows = max(round(columns), wide), max(round(rows), high)
        error, x, y = _best_place(cv2.resize(level, (columns, rows)), template)
        if (agreement := 1 - error / variation) > best.agreement:
            best = Match(agreement, _box(x, y, template, (columns, rows)), scale)
    return best


def _fine_match(crop: Array, picture: Array, coarse: Match) -> Match:
    """A coarse match made exact: the crop is tried at scales near it, and then aligned within a pixel."""
    size = picture.shape[::-1]
    centre = np.reshape(coarse.box, (2, 2)).mean(axis=0) * size

    def attempt(scale: float) -> tuple[float, int, int, float, Array]:
        extent = np.rint(_size_at(scale, crop.shape, picture)).clip(2, size).astype(int)
        margin = extent // 8 + 2
        left, top = start = np.rint(centre - extent / 2 - margin).clip(0, size - extent).astype(int)
        right, bottom = start + extent + 2 * margin
        template = resample(crop, *extent.tolist())
        error, x, y = _best_place(picture[top:bottom, left:right], template)
        return error / (template.var() + 1) / template.size, left + x, top + y, scale, template

    scale = coarse.scale
    for steps in FINE_STEPS:
        _, x, y, scale, template = min(map(attempt, scale * STEP**steps), key=lambda each: each[0])
    whole_pixels = np.array([[1, 0, x], [0, 1, y]], np.float32)
    warps: list[Array] = [whole_pixels]
    with suppress(cv2.error):  # It did not converge.
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 1e-4
        warps.append(cv2.findTransformECC(template, picture, whole_pixels.copy(), cv2.MOTION_AFFINE, stop)[1])
    slight = [warp for warp in warps if np.abs(warp - whole_pixels)[:, :2].max() < MAX_WARP]
    return Match(
        max(_agreement(template, picture, warp) for warp in slight), _box(x, y, template, size), scale
    )


def _agreement(template: Array, picture: Array, warp: Array) -> float:
    """How well the template's fine detail agrees with that of the picture's warped patch. 1 is perfect."""
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(picture, warp, template.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    detail, error = detail_of(template), detail_of(patch - template)
    return float(1 - np.square(error).mean() / (np.square(detail).mean() + 0.01))


def _box(x: int, y: int, template: Array, size: tuple[int, ...]) -> ShareBox:
    return x / size[0], y / size[1], (x + template.shape[1]) / size[0], (y + template.shape[0]) / size[1]


def _best_place(picture: Array, template: Array) -> tuple[float, int, int]:
    error, _, (x, y), _ = cv2.minMaxLoc(cv2.matchTemplate(picture, template, cv2.TM_SQDIFF))
    return error, x, y
