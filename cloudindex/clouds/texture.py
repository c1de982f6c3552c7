"""Colour and multi-scale filter energies: the cloud of the `texture` preset."""

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud, grid_positions
from cloudindex.images.resample import resample, working_size

AREA = 128 * 128
LEVELS = 3
CELL = 2 ** (LEVELS - 1)

# Lightness, red-green and yellow-blue, on about the scale of CIELAB. Grey has no colour at all here,
# whereas the rounding in a Lab conversion turns into features once a grey collection is whitened.
OPPONENTS = np.array([[0.299, 0.587, 0.114], [0.75, -1, 0.25], [0.3, 0.6, -0.9]], np.float32) * (100 / 255)

# Weights over a 3x3 neighbourhood, read row by row: first, then second differences in 4 directions.
_AHEAD, _CENTRE, _BEHIND = np.eye(9, dtype=np.float32)[[[5, 7, 8, 6], [4, 4, 4, 4], [3, 1, 0, 2]]]
DERIVATIVES = np.vstack([_AHEAD - _BEHIND, _AHEAD + _BEHIND - 2 * _CENTRE])

# Added before the logarithm: energies below these are the noise of 8-bit, compressed pictures.
NOISE = np.array([0.7] * len(DERIVATIVES) + [0.4] * 2, np.float32)[:, None]
ENERGIES = len(NOISE)


def texture_cloud(pixels: Pixels, scale: float = 1.0) -> Cloud:
    """One point of 36 features for each 4x4 cell of the picture at its working size.

    A point holds the cell's colour and, on each level of a pyramid, the log mean magnitudes of
    8 derivatives of lightness and of the 2 band-passed colours, and the signed band-passed lightness.
    A `scale` below 1 sees the picture as a part, that wide and high, of a larger one.
    """
    width, height = working_size(pixels.shape[1], pixels.shape[0], AREA * scale**2, CELL)
    rows, columns = height // CELL, width // CELL
    level: Array = cv2.transform(resample(pixels, width, height).astype(np.float32), OPPONENTS)
    features = np.empty((3 + LEVELS * (ENERGIES + 1), rows * columns), np.float32)
    features[:3] = _pool(level, LEVELS - 1).reshape(-1, 3).T
    bands = features[3:].reshape(LEVELS, ENERGIES + 1, -1)
    for depth, band in enumerate(bands):
        coarser = cv2.pyrDown(level)
        responses = _responses(level, coarser)
        band[:] = _pool(responses.reshape(-1, level.shape[1]), LEVELS - 1 - depth).reshape(len(band), -1)
        level = coarser
    bands[:, :ENERGIES] = np.log(bands[:, :ENERGIES] + NOISE)
    return Cloud(features.T, grid_positions(rows, columns))


def _responses(level: Array, coarser: Array) -> Array:
    """The filter responses of one level, shaped (ENERGIES + 1, pixels)."""
    height, width, _ = level.shape
    padded = cv2.copyMakeBorder(level[..., 0], 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    neighbourhoods = np.ndarray((3, 3, height, width), np.float32, padded, strides=padded.strides * 2)
    responses = np.empty((ENERGIES + 1, height * width), np.float32)
    np.matmul(DERIVATIVES, neighbourhoods.reshape(9, -1), out=responses[:-3])
    band_pass = level - cv2.pyrUp(coarser, dstsize=(width, height))
    responses[-3:] = band_pass.reshape(-1, 3).T[::-1]
    np.abs(responses[:-1], out=responses[:-1])
    return responses


def _pool(plane: Array, halvings: int) -> Array:
    """Means over squares of side 2**halvings. OpenCV halves far faster than it quarters."""
    for _ in range(halvings):
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return plane
