"""Laying two pictures over each other, and judging their detail cell by cell.

Places in a picture are shares of its width and height, so that no mapping depends on a size.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from cloudindex.arrays import Array
from cloudindex.boxes import ShareBox
from cloudindex.copies.frames import UNIT_SQUARE
from cloudindex.images.resample import working_size

COMPARED_AREA = 192 * 192  # Finer detail than this does not outlive a photograph of a print.
CELL = 12  # pixels a side
LEAST_SHARED = 0.3  # The shared part covers this much of one of the pictures,
LEAST_PIXELS = 48 * 48  # and this many pixels of both.
# Detail is a squared slope above what JPEG leaves at quality 75. A faint picture's median stands in for
# that, down to what rounding leaves.
NOISE = 0.01, 0.08

_LEAST_PATCHES = 10  # Four fit any homography, and a few more agree by chance.
_MOST_SLANT = 3  # the far side's distance over the near side's, in a photograph of a print
_MOST_STRETCH = 6  # in shares of the two pictures: a wide photo across a tall screen takes about 4


@dataclass(frozen=True, eq=False)
class Overlay:
    """The shared part of both pictures, drawn on one grid."""

    one: Array
    other: Array
    inside: Array  # 1 where both have pixels
    to_other: Array  # from the grid's pixels to shares of the second picture
    covered: float  # the larger of the shares of the two pictures that it shows


def overlay_of(one: Array, other: Array, mapping: Array) -> Overlay | None:
    """Two grey pictures laid over each other by a homography, unless they would share too little."""
    outline = outline_of(mapping)
    if len(outline) < 3:
        return None
    back = np.linalg.inv(mapping)
    share, other_share = cv2.contourArea(moved(outline, back)), cv2.contourArea(outline)
    area = min(share * one.size, other_share * other.size, COMPARED_AREA)
    if max(share, other_share) < LEAST_SHARED or area < LEAST_PIXELS:
        return None
    left, top, right, bottom = box_around(outline)
    width, height = working_size((right - left) * other.shape[1], (bottom - top) * other.shape[0], area, CELL)
    across, down = (right - left) / width, (bottom - top) / height
    to_other = np.array([[across, 0, left + across / 2], [0, down, top + down / 2], [0, 0, 1]])
    inside = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(inside, moved(outline, np.linalg.inv(to_other)).round().astype(np.int32), (1,))
    drawn = [
        _drawn(grey, to_grey, (width, height), part * grey.size / area)
        for grey, to_grey, part in ((one, back @ to_other, share), (other, to_other, other_share))
    ]
    return Overlay(drawn[0], drawn[1], inside, to_other, max(share, other_share))


def _drawn(grey: Array, to_shares: Array, size: tuple[int, int], shrinking: float) -> Array:
    """The detail of a picture on the grid. `shrinking` is how many of its pixels make one of the grid's."""
    height, width = grey.shape
    values: Array = grey.astype(np.float32)
    if shrinking > 1.5:
        values = cv2.GaussianBlur(values, (0, 0), 0.5 * (shrinking - 1) ** 0.5)
    to_pixels = np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]]) @ to_shares
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    values = cv2.warpPerspective(values, to_pixels, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(values, (5, 5), 0.8) - cv2.GaussianBlur(values, (11, 11), 2.4)


def _cell_means(values: Array) -> Array:
    return cv2.resize(
        values, (values.shape[1] // CELL, values.shape[0] // CELL), interpolation=cv2.INTER_AREA
    )


def judged_cells(overlay: Overlay) -> tuple[Array, Array]:
    """For each cell, the correlation of its detail, and its weight as evidence. Both are 0 without detail.

    Slopes are compared along the cell's grain. Across it, any two edges or lines of text would agree.
    """
    (one_x, one_y), (other_x, other_y) = (
        [cv2.Sobel(detail, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0)]
        for detail in (overlay.one, overlay.other)
    )

    def tensor(x: Array, y: Array, with_x: Array, with_y: Array) -> Array:
        return np.array([_cell_means(each) for each in (x * with_x, x * with_y + y * with_x, y * with_y)])

    own, others = tensor(one_x, one_y, one_x, one_y), tensor(other_x, other_y, other_x, other_y)
    xx, xy, yy = own + others
    across = np.arctan2(xy, xx - yy) / 2
    along = np.array([np.sin(across) ** 2, -np.sin(across) * np.cos(across), np.cos(across) ** 2])
    energies = np.array([(own * along).sum(axis=0), (others * along).sum(axis=0)]).clip(0)
    product = (tensor(one_x, one_y, other_x, other_y) * along).sum(axis=0)
    inside = _cell_means(overlay.inside.astype(np.float32)) > 0.99
    floors = np.median(energies[:, inside], axis=1).clip(*NOISE) if inside.any() else np.ones(2)
    strengths = energies / floors[:, None, None] * inside
    both = strengths.min(axis=0) >= 1
    # Strong detail on one side alone may be a caption over the sky, so it counts half against.
    weights = np.where(both, 1, (strengths.max(axis=0) >= 4) / 2)
    return both * product / np.sqrt(energies.prod(axis=0) + 1e-9), weights


def cells_within(overlay: Overlay, corners: Array) -> Array:
    """Which cells lie within these corners, given as shares of the second picture."""
    mask = np.zeros_like(overlay.inside)
    cv2.fillConvexPoly(mask, moved(corners, np.linalg.inv(overlay.to_other)).astype(np.int32), (255,))
    return _cell_means(mask) == 255


def tracked(overlay: Overlay) -> Array | None:
    """The correction, in shares of the second picture, that moves the first one's patches onto its own."""
    one, other = (_levelled(detail) for detail in (overlay.one, overlay.other))
    starts = cv2.goodFeaturesToTrack(one, 80, 0.05, CELL, mask=overlay.inside)
    if starts is None or len(starts) < _LEAST_PATCHES:
        return None
    ends, found, _ = cv2.calcOpticalFlowPyrLK(one, other, starts, starts.copy(), winSize=(15, 15), maxLevel=1)
    starts, ends = starts[found > 0], ends[found > 0]
    if len(starts) < _LEAST_PATCHES:
        return None
    correction, agree = cv2.findHomography(starts, ends, cv2.RANSAC, 1.0, maxIters=100)
    if correction is None or agree.sum() < max(_LEAST_PATCHES, len(starts) / 4):
        return None
    return overlay.to_other @ correction @ np.linalg.inv(overlay.to_other)


def _levelled(detail: Array) -> Array:
    """Detail as bytes of even strength everywhere, since tracking expects equal brightness."""
    strength = cv2.blur(np.abs(detail), (CELL, CELL)) + 0.5
    return cv2.convertScaleAbs(detail / strength, alpha=32, beta=128)


def outline_of(mapping: Array) -> Array:
    """The shared part's corners in the second picture. Empty for a mapping that no edit could make."""
    nothing = np.zeros((0, 2), np.float32)
    depths = UNIT_SQUARE @ mapping[2, :2] + mapping[2, 2]
    if not np.isfinite(mapping).all() or depths.min() * depths.max() <= 0:
        return nothing
    stretches = np.linalg.svd(mapping[:2, :2] / depths.mean(), compute_uv=False)
    slant = np.abs(depths).max() / np.abs(depths).min()
    if slant > _MOST_SLANT or stretches[1] * _MOST_STRETCH <= max(stretches[0], LEAST_SHARED):
        return nothing
    area, outline = cv2.intersectConvexConvex(cv2.convexHull(moved(UNIT_SQUARE, mapping)), UNIT_SQUARE)
    return outline.reshape(-1, 2) if area > 0 else nothing


def moved(points: Array, mapping: Array) -> Array:
    """Where a homography takes these points."""
    return cv2.perspectiveTransform(points[None], mapping)[0]


def box_around(outline: Array) -> ShareBox:
    """The upright box around these points, kept within the picture."""
    left, top, right, bottom = np.clip([*outline.min(axis=0), *outline.max(axis=0)], 0, 1).tolist()
    return left, top, right, bottom
