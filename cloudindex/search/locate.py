"""Where, if anywhere, a crop lies in a picture, at an unknown scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.windows import WHOLE_PICTURE, Box
from cloudindex.images.resample import resample, working_size

# A scale is the root of the share of the picture's area that the crop covers.
SCALES = np.geomspace(0.18, 1.0, 17)
STEP = float(SCALES[1] / SCALES[0])
COARSE_SIDE = 16  # of the crop, in pixels, in the first pass
FIRST_TRIED, REFINED = 6, 6
FOUND, CERTAIN = 0.8, 0.9  # agreements


class Match(NamedTuple):
    agreement: float  # up to 1
    box: Box
    scale: float


_NO_MATCH = Match(-1.0, WHOLE_PICTURE, 1.0)


def sources(crop: Pixels, pictures: Sequence[Array]) -> dict[int, Match]:
    """The pictures that hold the crop, by their place. They are grey, and the likeliest come first."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    template = resample(grey, *working_size(grey.shape[1], grey.shape[0], COARSE_SIDE**2))
    found: dict[int, Match] = {}
    for places in (range(len(pictures))[:FIRST_TRIED], range(len(pictures))[FIRST_TRIED:]):
        coarse = {at: _coarse_match(template, grey.shape, pictures[at]) for at in places}
        for at in sorted(coarse, key=lambda at: -coarse[at].agreement)[:REFINED]:
            if (
                coarse[at].agreement > 0.3
                and (match := _fine_match(grey, pictures[at], coarse[at])).agreement > FOUND
            ):
                found[at] = match
        if any(match.agreement > CERTAIN for match in found.values()):
            break
    return found


def _size_at(scale: float, crop_shape: tuple[int, ...], picture: Array) -> tuple[float, float]:
    """The crop's width and height in the picture's pixels."""
    zoom = scale * math.sqrt(picture.size / math.prod(crop_shape))
    return crop_shape[1] * zoom, crop_shape[0] * zoom


def _coarse_match(template: Array, crop_shape: tuple[int, ...], picture: Array) -> Match:
    best, levels = _NO_MATCH, [picture]
    for scale in SCALES:
        width, height = _size_at(scale, crop_shape, picture)
        columns = picture.shape[1] * template.shape[1] / width
        rows = picture.shape[0] * template.shape[0] / height
        if columns * STEP < template.shape[1] or rows * STEP < template.shape[0]:
            break
        while levels[-1].shape[1] > 2 * columns:
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        size = max(round(columns), template.shape[1]), max(round(rows), template.shape[0])
        agreement, x, y = _best_place(cv2.resize(levels[-1], size), template)
        if agreement > best.agreement:
            best = Match(agreement, _box(x, y, template, size), scale)
    return best


def _fine_match(crop: Array, picture: Array, coarse: Match) -> Match:
    """Agreement is judged on fine detail, since smooth shading correlates between any two pictures."""
    best, size, detail = _NO_MATCH, picture.shape[::-1], _detail(picture)
    centre = np.reshape(coarse.box, (2, 2)).mean(axis=0) * size
    for scale in coarse.scale * STEP ** np.linspace(-1, 1, 11):
        extent = np.rint(_size_at(scale, crop.shape, picture)).clip(2, size).astype(int)
        margin = extent // 8 + 2
        start = np.rint(centre - extent / 2 - margin).clip(0, size - extent).astype(int)
        end = start + extent + 2 * margin
        template = resample(crop, *extent.tolist())
        agreement, x, y = _best_place(detail[start[1] : end[1], start[0] : end[0]], _detail(template))
        x, y = x + start[0], y + start[1]
        patch = picture[y : y + extent[1], x : x + extent[0]]
        if agreement > best.agreement and abs(patch.mean() - template.mean()) < 32:
            best = Match(agreement, _box(x, y, template, size), scale)
    return best


def _detail(grey: Array) -> Array:
    return cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2.0)


def _best_place(picture: Array, template: Array) -> tuple[float, int, int]:
    if np.ptp(template) < 0.5:  # OpenCV finds that a flat template matches anything.
        return -1.0, 0, 0
    _, agreement, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(picture, template, cv2.TM_CCOEFF_NORMED))
    return agreement, x, y


def _box(x: int, y: int, template: Array, size: tuple[int, ...]) -> Box:
    return x / size[0], y / size[1], (x + template.shape[1]) / size[0], (y + template.shape[0]) / size[1]
