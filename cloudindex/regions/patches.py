"""Where a patch lies among the tiles of large pictures, at their own magnification.

The tiles' stored thumbnails nominate a place, so that a file is read only to confirm one.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cloudindex.arrays import Array
from cloudindex.copies.signature import GREY, SIDE, thumbnails
from cloudindex.regions.grey import detail_of

PHASES = 4  # places tried within a thumbnail's cell. An eighth of a cell off, even noise correlates by 0.77.
# Tiles overlap by half, so one of them starts within 4 cells of where it would best cover the patch.
REACH = 5
MIN_CELLS = 12  # that a patch and a tile must share. Fewer agree by chance.
PROBE_SIDE = 192  # pixels of the patch that are compared with the file's: quick, and far more than chance
RIM = 8  # pixels at a probe's edge, whose detail depends on what lies beyond it


class Place(NamedTuple):
    """Where a patch may lie in one of some tiles."""

    certainty: float  # how far beyond chance its correlation is
    correlation: float
    tile: int  # which of the tiles
    left: int  # the patch's corner, in pixels from the tile's
    top: int


def likely_places(patch: Array, extent: tuple[int, int], signatures: list[bytes]) -> list[Place]:
    """The best place for a grey patch in each of some tiles of one width and height, the likeliest first."""
    step = np.divide(extent, SIDE * PHASES)  # pixels between the places that are tried, across and down
    size = (patch.shape[::-1] / step).astype(int)
    if size.min() < 2 * PHASES:
        return []
    width, height = np.rint(size * step).astype(int)
    reduced = cv2.resize(patch[:height, :width], size.tolist(), interpolation=cv2.INTER_AREA)
    cells = sliding_window_view(reduced - reduced.mean(), (PHASES, PHASES)).mean(axis=(2, 3))
    # Slightly out of place, a cell at the patch's edge would take in what lies beyond it.
    cells[[0, -1]] = cells[:, [0, -1]] = np.nan
    # What each cell of a tile would show of the patch, for each place of the tile's corner around it.
    span = SIDE * PHASES - PHASES + 1
    margins = np.maximum((span - np.array(cells.shape)) // 2, 0) + REACH * PHASES
    padded = np.pad(cells, [(each, each) for each in margins], constant_values=np.nan)
    seen = sliding_window_view(padded, (span, span))[..., ::PHASES, ::PHASES]
    correlations, counts = _correlations(seen, thumbnails(b"".join(signatures))[:, :GREY])
    certainties = np.arctanh(correlations.clip(-0.9999, 0.9999)) * (np.sqrt(counts) * (counts >= MIN_CELLS))
    best = certainties.argmax(axis=0)
    downs, acrosses = np.divmod(best, seen.shape[1])
    places = [
        Place(
            float(certainties[at, tile]),
            float(correlations[at, tile]),
            tile,
            round((margins[1] - across) * step[0]),
            round((margins[0] - down) * step[1]),
        )
        for tile, (at, down, across) in enumerate(zip(best, downs, acrosses, strict=True))
    ]
    return sorted(places, reverse=True)


def probe_of(patch: Array) -> tuple[Array, int, int]:
    """The part of a grey patch that has the most detail, and its left and top there."""
    corners = [
        (left, top)
        for top in range(0, max(patch.shape[0] - PROBE_SIDE, 0) + 1, PROBE_SIDE)
        for left in range(0, max(patch.shape[1] - PROBE_SIDE, 0) + 1, PROBE_SIDE)
    ]
    parts = [(patch[top : top + PROBE_SIDE, left : left + PROBE_SIDE], left, top) for left, top in corners]
    return max(parts, key=lambda part: detail_of(part[0]).std())


def best_match(probe: Array, surroundings: Array) -> tuple[float, int, int]:
    """How well a probe's fine detail correlates with a larger grey picture's at best, and where."""
    if (np.array(surroundings.shape) < probe.shape).any() or not detail_of(probe).std():
        return 0.0, 0, 0
    rim = min(RIM, min(probe.shape) // 6)
    inner = (slice(rim, -rim or None),) * 2
    scores = cv2.matchTemplate(detail_of(surroundings)[inner], detail_of(probe)[inner], cv2.TM_CCOEFF_NORMED)
    _, correlation, _, (left, top) = cv2.minMaxLoc(scores)
    return correlation, left, top


def _correlations(seen: Array, tiles: Array) -> tuple[Array, Array]:
    """Of what is `seen` from each place (down, across, SIDE, SIDE) with each flat thumbnail, over the
    cells that are not NaN. Returns them shaped (places, tiles), and the number of those cells."""
    present = ~np.isnan(seen)
    # The present cells are a rectangle, so sums over them are two small products and not one large one.
    rows, columns = present.any(axis=(1, 3)).astype(np.float32), present.any(axis=(0, 2)).astype(np.float32)

    def sums(values: Array) -> Array:
        down: Array = rows @ values.T.reshape(SIDE, -1)
        return (columns @ down.reshape(-1, SIDE, len(values))).reshape(-1, len(values))

    counts = np.maximum(np.outer(rows.sum(axis=1), columns.sum(axis=1)).reshape(-1, 1), 1)
    seen = np.nan_to_num(seen).reshape(-1, GREY)
    seen = (seen - seen.sum(axis=1, keepdims=True) / counts) * present.reshape(-1, GREY)
    tiles = tiles - tiles.mean(axis=1, keepdims=True)
    variations = (sums(np.square(tiles)) - np.square(sums(tiles)) / counts).clip(0)
    return seen @ tiles.T / np.sqrt(np.vecdot(seen, seen)[:, None] * variations + 1e-6), counts
