"""Whether two pictures are the same but for resizing, compression and orientation.

They are laid over each other at the smaller one's size. Some tests look for one place that has changed.
Others catch what changes everywhere: a shaken camera, exposure, colour, focus, or another piece of a
faint surface.

Each limit lies just past what copies at quality 25 reach in `tools.copies`. Levels are out of 255.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cloudindex.arrays import Array
from cloudindex.copies.cells import CELL, PEERS, blocks_of, contrast_of, over_contrast, over_peers, peaks_of
from cloudindex.copies.coarse import coarse_differences, coarse_planes, tint_differences
from cloudindex.copies.compression import Compression, compressed
from cloudindex.copies.drift import NO_DRIFT, Drift, fit_drift, undrifted
from cloudindex.copies.orientation import SWAPPED, oriented, undoing
from cloudindex.copies.resizing import shrunk_like
from cloudindex.copies.rounding import BLOCK, Jpeg, changed_block, new_noise, unexplained
from cloudindex.images.decode import Picture
from cloudindex.images.resample import resample

# Pictures are compared whole up to four times this. Type of 6 points on an A4 page is then 12 pixels high.
NEAR_AREA = 1_900_000

BLUR = 1.1  # pixels. It keeps most of a changed stroke, and removes most of JPEG's ringing.

# The most that a cell may differ by: levels, plus a share of its contrast.
GREY_LIMIT = 11, 0.06
TINY_GREY_LIMIT = 8, 0.03  # for icons and the like, which have too few cells to be peers
# The same against its peers: levels, plus a multiple of their usual difference.
GREY_OUTLIER = 4.5, 1.6
GREY_NOISE = 0.008  # the least usual difference, as a share of contrast
EXCUSED = 1.5  # A cell may use this share of either limit, if a JPEG's rounding explains all of it.
# What saving again at one quality moves a pixel by: levels, and a share of the coarse steps, since some
# coefficients round the other way; and the share of that by which it moves the mean pixel.
SAVED_AGAIN, SAVED_AGAIN_MEAN = (2.2, 0.25), 0.15
# From this share of their limits on, tints are compared after a replay, with this share of the levels.
TINT_SUSPECT, REPLAYED_TINT = 0.5, 0.6
GRAIN_LIMIT = (
    0.62  # 1 minus the correlation of the finest detail of quiet places, where each shot has its own noise
)
SHIFT_LIMIT, ZOOM_LIMIT, RESIZED_ZOOM_LIMIT = 0.15, 0.33, 0.55  # pixels, in the middle and at the edges
FOCUS_LIMIT = 0.35  # half the variance, in pixels, of the blur that turns one into the other
# The last test, which only pictures with a flat ground take, as pages and screens have. One that fails it is
# near, but has so much unexplained at every edge that a changed stroke could hide there.
DOUBT = "doubt"
_FLAT, _FLAT_SHARE = 2, 0.3  # the contrast of a flat cell, and their share of such a picture

Jpegs = tuple[Jpeg | None, Jpeg | None]


def same_shape(first: Sequence[int], second: Sequence[int], orientation: int) -> bool:
    """Whether the first size, in this orientation, scales to the second but for rounding."""
    width, height = first[::-1] if orientation & SWAPPED else first
    stretch = abs(math.log(width * second[1] / (height * second[0])))
    return stretch <= 0.002 + 1.5 / min(*first, *second)


def unlikeness(
    first: Picture, second: Picture, orientation: int, jpegs: Jpegs = (None, None)
) -> tuple[str, float]:
    """The first test that the pair fails, or else its closest; and the share of that test's limit it uses.

    At a share of 1 or less, `first` in this orientation is the same picture as `second`.
    `jpegs` has the blocks of each that is a JPEG.
    """
    closest = "", 0.0
    for name, share in differences(first, second, orientation, jpegs):
        if share > 1:
            return name, share
        if share > closest[1]:
            closest = name, share
    return closest


def is_saved_again(first: Picture, second: Picture, jpeg: Compression) -> bool:
    """Whether either of two JPEGs with the same steps and blocks could be made from the other.

    Rounding twice to the same steps changes next to nothing. So even a sensor's noise tells shots apart.
    """
    one, other = (cv2.cvtColor(each.pixels, cv2.COLOR_RGB2GRAY) for each in (first, second))
    limit = SAVED_AGAIN[0] + SAVED_AGAIN[1] * jpeg.coarse_step

    def agree(made: Array, found: Array) -> bool:
        difference = cv2.subtract(made, found, dtype=cv2.CV_16S)
        peak = cv2.norm(_softened(difference), cv2.NORM_INF)
        return (
            peak <= limit and cv2.norm(difference, cv2.NORM_L1) <= SAVED_AGAIN_MEAN * limit * difference.size
        )

    # What was clipped at black or white does change, and only a replay shows how.
    return agree(one, other) or agree(compressed(one, jpeg), other) or agree(compressed(other, jpeg), one)


def differences(
    first: Picture, second: Picture, orientation: int, jpegs: Jpegs = (None, None)
) -> Iterator[tuple[str, float]]:
    """Each test's name, and the share of its limit that the pair uses. The cheapest come first."""
    larger, smaller = oriented(first.pixels, orientation), second.pixels
    source, jpeg = jpegs
    if larger.size < smaller.size:
        larger, smaller, source, jpeg = smaller, larger, None, None
    one, other = cv2.cvtColor(larger, cv2.COLOR_RGB2GRAY), cv2.cvtColor(smaller, cv2.COLOR_RGB2GRAY)
    replay = jpeg.compression if jpeg and jpeg.side == BLOCK else None
    resized = one.shape != other.shape
    if resized:
        one = shrunk_like(one, other, replay)
    # Reducing while decoding leaves a part of a pixel at one edge, which mirroring moves to the other.
    whole = first.size[0] % first.pixels.shape[1] == first.size[1] % first.pixels.shape[0] == 0
    in_step = not resized and sorted(first.size) == sorted(second.size) and (whole or not orientation)
    contrast = contrast_of(one)
    soft, other_soft = _softened(one), _softened(other)
    drift = fit_drift(soft, other_soft, contrast, CELL)
    yield from _drift_differences(drift, in_step)

    sources = [one]
    if drift is not NO_DRIFT and not in_step:
        sources.insert(0, undrifted(one, drift))
        soft = _softened(sources[0])
    cell = _changed_cell(cv2.absdiff(soft, other_soft), contrast, in_step)
    if jpeg and replay and 1 < cell <= EXCUSED and unexplained(sources, other, jpeg).max() <= 1:
        cell /= EXCUSED
    yield "cell", cell
    if in_step and not orientation:  # Turning moves JPEG's blocks, which then add grain of their own.
        yield "grain", _unshared_grain(one, other, contrast) / GRAIN_LIMIT

    ours, theirs = coarse_planes(one, larger), coarse_planes(other, smaller)
    yield from coarse_differences(ours, theirs)
    tints = tint_differences(ours, theirs)
    if replay and max(tints.values()) > TINT_SUSPECT:
        # Rounding can move a faint colour as far as an edit does. Rounded alike, a true copy's is the same.
        replayed = compressed(resample(larger, other.shape[1], other.shape[0]), replay)
        tints = tint_differences(coarse_planes(compressed(one, replay), replayed), theirs, REPLAYED_TINT)
    yield from tints.items()
    if jpeg:
        yield "noise", new_noise(sources, other, contrast, jpeg, source)
        shares = unexplained(sources, other, jpeg)
        if (
            shares.max() > 1 and source and in_step
        ):  # The finer may be the copy, if that explains every block.
            stored = [oriented(grey, undoing(orientation)) for grey in (one, other)]
            if (backwards := unexplained(stored[1:], stored[0], source)).max() <= 1:
                shares = backwards
        yield "block", changed_block(shares, contrast, jpeg)
        if np.count_nonzero(contrast <= _FLAT) >= _FLAT_SHARE * contrast.size:
            yield DOUBT, float(shares.max())


def _softened(grey: Array) -> Array:
    return cv2.GaussianBlur(grey, (5, 5), BLUR)


def _drift_differences(drift: Drift, in_step: bool) -> Iterator[tuple[str, float]]:
    # Dropping a part of the last row stretches a picture away from the first, which stays in place.
    yield "zoom", max(map(abs, drift.zoom)) / (ZOOM_LIMIT if in_step else RESIZED_ZOOM_LIMIT)
    yield "shift", float((np.abs(drift.shift) - np.abs(drift.zoom) * (not in_step)).max()) / SHIFT_LIMIT
    yield "focus", abs(drift.blur) / FOCUS_LIMIT


def _changed_cell(difference: Array, contrast: Array, in_step: bool) -> float:
    if not in_step:  # Filters differ most at the edges, and so does a row that was dropped or half filled.
        difference[[0, -1]] = difference[:, [0, -1]] = 0
    peaks = peaks_of(difference)
    limit = GREY_LIMIT if peaks.size >= PEERS else TINY_GREY_LIMIT
    return max(over_contrast(peaks, contrast, limit), over_peers(peaks, contrast, GREY_OUTLIER, GREY_NOISE))


def _unshared_grain(one: Array, other: Array, contrast: Array) -> float:
    """Compression keeps a sensor's noise or removes it. Only a second shot has other noise in its place."""
    rows, columns = one.shape[0] // CELL, one.shape[1] // CELL
    if rows * columns < PEERS:
        return 0.0
    quiet = np.argsort(contrast[:rows, :columns].ravel(), kind="stable")[: rows * columns // 4]
    places = quiet[:: max(len(quiet) // PEERS, 1)]
    cells = [blocks_of(grey, places).reshape(-1, CELL).astype(np.float32) for grey in (one, other)]
    grains = [np.diff(each, 2).ravel() for each in cells]
    energies = [float(grain @ grain) for grain in grains]
    rounding = len(grains[0])  # Rounding to whole levels gives each second difference a variance of a half.
    return (min(energies) - float(grains[0] @ grains[1])) / (sum(energies) / 2 + 2 * rounding)
