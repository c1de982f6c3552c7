"""The shift, zoom and blur, each under a pixel, that lie between two grey pictures of one size.

So small a drift adds multiples of the picture's slopes and curvature to it, and least squares finds them.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from cloudindex.arrays import Array

_CELLS = 40  # are enough to find a shift to a thirtieth of a pixel
_RIDGE = 0.3  # Slopes of under half a level a pixel are noise.
_EXPLAINED = 0.25  # A fit that explains less of the difference than this share has only fitted noise.


@dataclass(frozen=True)
class Drift:
    shift: tuple[float, float]  # pixels across and down
    zoom: tuple[float, float]  # pixels that the right and bottom edges move, beyond that
    blur: float  # half the variance of the blur, in pixels


NO_DRIFT = Drift((0, 0), (0, 0), 0)


def fit_drift(one: Array, other: Array, contrast: Array, cell: int) -> Drift:
    """Fit it on cells of `cell` pixels a side, drawn evenly in proportion to their squared `contrast`."""
    height, width = one.shape
    if min(height, width) < cell + 2:
        return NO_DRIFT
    weights = np.cumsum(np.square(contrast.ravel(), dtype=np.float64))
    drawn = weights.searchsorted((np.arange(_CELLS) + 0.5) * (weights[-1] / _CELLS))
    row, column = np.divmod(drawn, contrast.shape[1])
    span = np.arange(cell + 2)  # a cell and its rim
    rows = np.minimum(row * cell, height - cell - 2)[:, None, None] + span[:, None]
    columns = np.minimum(column * cell, width - cell - 2)[:, None, None] + span
    places = rows * width + columns
    first, second = (grey.take(places).astype(np.float32) for grey in (one, other))

    mean = (first + second) / 2
    left, right, above, below = mean[:, 1:-1, :-2], mean[:, 1:-1, 2:], mean[:, :-2, 1:-1], mean[:, 2:, 1:-1]
    across, down = (right - left) / 2, (below - above) / 2
    zoom_across = across * _from_centre(width)[columns[..., 1:-1]]
    zoom_down = down * _from_centre(height)[rows[:, 1:-1]]
    curvature = left + right + above + below - 4 * mean[:, 1:-1, 1:-1]
    terms = np.array([across, down, zoom_across, zoom_down, curvature]).reshape(5, -1)
    ridge = np.eye(5) * _RIDGE * terms.shape[1]
    difference = (first - second)[:, 1:-1, 1:-1].ravel()
    moments = terms @ difference
    amounts = np.linalg.solve(terms @ terms.T + ridge, moments)
    if amounts @ moments <= _EXPLAINED * (difference @ difference):
        return NO_DRIFT
    x, y, wider, taller, blur = amounts.tolist()
    return Drift((x, y), (wider, taller), blur)


def undrifted(grey: Array, drift: Drift) -> Array:
    """The first picture of the fit, moved and blurred by the drift to be like the second."""
    height, width = grey.shape
    values: Array = grey.astype(np.float32)
    across = drift.shift[0] + drift.zoom[0] * _from_centre(width)
    down = drift.shift[1] + drift.zoom[1] * _from_centre(height)
    change: Array = cv2.Laplacian(values, -1, scale=drift.blur)
    change += cv2.Sobel(values, -1, 1, 0, ksize=1, scale=0.5) * across
    change += cv2.Sobel(values, -1, 0, 1, ksize=1, scale=0.5) * down[:, None]
    return cv2.subtract(values, change, dtype=cv2.CV_8U)


def _from_centre(length: int) -> Array:
    """Each pixel's place, from -1 at one edge to 1 at the other."""
    return np.arange(1 - length, length, 2, dtype=np.float32) / length
