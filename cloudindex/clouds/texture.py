"""Colour and multi-scale filter energies: the cloud of the `texture` preset."""

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud, grid_positions
from cloudindex.images.resample import resample, shrunk_if_large, working_size

AREA = 128 * 128
CELL = 4

# Lightness, red-green and yellow-blue, on about the scale of CIELAB. Grey has no colour at all here,
# whereas the rounding in a Lab conversion turns into features once a grey collection is whitened.
OPPONENTS = np.array([[0.299, 0.587, 0.114], [0.75, -1, 0.25], [0.3, 0.6, -0.9]], np.float32) * (100 / 255)

# 3x3 filters: first, then second differences in 4 directions, and what a small blur takes away.
_AHEAD, _CENTRE, _BEHIND = np.eye(9, dtype=np.float32)[[[5, 7, 8, 6], [4, 4, 4, 4], [3, 1, 0, 2]]]
DERIVATIVES = np.vstack([_AHEAD - _BEHIND, _AHEAD + _BEHIND - 2 * _CENTRE]).reshape(-1, 3, 3)
BAND_PASS = np.array([[-1, -2, -1], [-2, 12, -2], [-1, -2, -1]], np.float32) / 16

# Added before the logarithm: energies below these are the noise of 8-bit, compressed pictures.
LIGHTNESS_NOISE, COLOUR_NOISE = 0.7, 0.3


def texture_cloud(pixels: Pixels, scale: float = 1.0) -> Cloud:
    """One point of 33 features for each 4x4 cell of the picture at its working size.

    A point holds the cell's colour; on 3 levels of a pyramid, the log mean magnitudes of 8
    derivatives of lightness; and on the 2 coarser levels, the band-passed lightness and the log mean
    magnitudes of the band-passed colours. JPEG leaves no colour detail on the finest.
    A `scale` below 1 sees the picture as a part, that wide and high, of a larger one.
    """
    width, height = working_size(pixels.shape[1], pixels.shape[0], AREA * scale**2, CELL)
    rows, columns = height // CELL, width // CELL
    level: Array = cv2.transform(resample(shrunk_if_large(pixels, width, height), width, height), OPPONENTS)
    # The levels share a canvas, each with a mirrored margin of one cell, so that each filter is one
    # call. Every call gives up the GIL, and threads lose more in retaking it than the margins cost.
    high, wide = rows + 2, columns + 2
    corners = {4: (2 * high + 2 * (high % 2), 0), 2: (0, 0), 1: (0, 2 * wide)}  # by the pixels across a cell
    canvas = np.zeros((corners[4][0] + 4 * high, 4 * wide, 3), np.float32)
    for cell, (top, left) in corners.items():
        level = level if cell == CELL else _next_level(level)
        place = canvas[top : top + cell * high, left : left + cell * wide]
        cv2.copyMakeBorder(level, cell, cell, cell, cell, cv2.BORDER_REFLECT_101, dst=place)

    def cell_means(planes: Array, cells: tuple[int, ...]) -> Array:
        means = []
        for cell in cells:
            planes = planes if cell == 1 else _halve(planes)
            top, left = corners[cell]
            means.append(planes[:, top // cell + 1 :, left // cell + 1 :][:, :rows, :columns])
        return np.array(means).reshape(len(cells), -1, rows * columns)

    edges = cell_means(_derivative_magnitudes(cv2.extractChannel(canvas, 0)), (1, 2, 4))
    bands = cv2.filter2D(canvas[: 2 * high, : 3 * wide + wide % 2], -1, BAND_PASS).transpose(2, 0, 1).copy()
    np.abs(bands[1:], out=bands[1:])
    bands = cell_means(bands, (1, 2))
    energies = np.log(np.concatenate([*(edges + LIGHTNESS_NOISE), *(bands[:, 1:] + COLOUR_NOISE)]))
    features = np.concatenate([level.reshape(-1, 3).T, bands[:, 0], energies])
    return Cloud(features.T, grid_positions(rows, columns))


def _next_level(level: Array) -> Array:
    """As `cv2.pyrDown`, which would wake OpenCV's own threads to spin against ours."""
    blurred = cv2.GaussianBlur(level, (5, 5), 0)
    return cv2.resize(blurred, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST)


def _derivative_magnitudes(plane: Array) -> Array:
    responses = np.empty((len(DERIVATIVES), *plane.shape), np.float32)
    for kernel, response in zip(DERIVATIVES, responses, strict=True):
        cv2.filter2D(plane, -1, kernel, dst=response)
    return np.abs(responses, out=responses)


def _halve(planes: Array) -> Array:
    count, height, width = planes.shape
    halved = cv2.resize(planes.reshape(-1, width), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return halved.reshape(count, height // 2, width // 2)
