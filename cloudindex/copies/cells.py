"""Finding the one place where two pictures differ by more than copying explains.

Copying leaves noise that is spread evenly over places of like contrast, so a cell that stands out from its
peers has changed. Levels are out of 255.
"""

import cv2
import numpy as np

from cloudindex.arrays import Array

CELL = 8  # the side of the places that are compared, in pixels
PEERS, USUAL = 96, 0.87  # A cell is held against this quantile of so many cells of like contrast.

Limit = tuple[float, float]  # levels, and a multiple of something to add to them

_WINDOW = np.ones((CELL, CELL), np.uint8)


def blocks_of(pixels: Array, places: Array | None = None, side: int = CELL) -> Array:
    """The whole squares of bytes at these places, counted along the rows, or else all: (places, values)."""
    rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
    line = side * (pixels.size // (pixels.shape[0] * pixels.shape[1]))
    whole = pixels.reshape(len(pixels), -1)[: rows * side, : columns * line]
    # Moving each row of a square as one item is several times quicker than moving its bytes.
    grid = whole.view(f"V{line}").reshape(rows, side, columns).swapaxes(1, 2)
    chosen = grid if places is None else grid[np.divmod(places, columns)]
    return np.ascontiguousarray(chosen).view(np.uint8).reshape(-1, side * line)


def peaks_of(values: Array, cell: int = CELL) -> Array:
    """The highest value in each cell."""
    return cv2.dilate(values, _WINDOW[:cell, :cell], anchor=(0, 0))[::cell, ::cell]


def contrast_of(values: Array, cell: int = CELL) -> Array:
    """The range of levels in each cell and the eight around it, since ringing spreads that far."""
    lowest = cv2.erode(values, _WINDOW[:cell, :cell], anchor=(0, 0))[::cell, ::cell]
    return cv2.dilate(peaks_of(values, cell), _WINDOW[:3, :3]) - cv2.erode(lowest, _WINDOW[:3, :3])


def over_contrast(peaks: Array, contrast: Array, limit: Limit) -> float:
    """The largest share that any cell's difference takes of a limit that grows with its contrast."""
    return float((peaks / (limit[0] + np.float32(limit[1]) * contrast)).max())


def over_peers(peaks: Array, contrast: Array, limit: Limit, least_usual: float) -> float:
    """The same, for a limit that grows with the usual difference of its peers.

    A cell with few true peers is given plainer ones, so that is at least `least_usual` times its contrast.
    """
    peers, usual = among_peers(peaks, contrast, USUAL)
    usual = np.maximum(usual, np.float32(least_usual) * contrast.take(peers))
    return float((peaks.take(peers) / (limit[0] + limit[1] * usual)).max())


def among_peers(values: Array, contrast: Array, quantile: float) -> tuple[Array, Array]:
    """The cells' places, in rows of like contrast; and a column with this quantile of each row's values."""
    order, count = np.argsort(contrast.ravel(), kind="stable"), min(PEERS, values.size)
    peers = np.concatenate([order[:count], order[values.size % count :]]).reshape(-1, count)
    # More contrast never means less noise.
    return peers, np.maximum.accumulate(np.sort(values.take(peers))[:, int(count * quantile), None])
