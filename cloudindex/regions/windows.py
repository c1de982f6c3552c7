"""The parts of a picture that regions describe."""

from functools import lru_cache

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.boxes import ShareBox
from cloudindex.clouds.cloud import Cloud
from cloudindex.images.resample import resample, working_size

PREVIEW_AREA = 128 * 128  # At about 5 KB, it still places a crop within a pixel or two of its own.
WINDOWS: list[ShareBox] = [(x, y, x + 0.5, y + 0.5) for y in (0.0, 0.25, 0.5) for x in (0.0, 0.25, 0.5)]
_CENTRES = np.array(WINDOWS, np.float32)[:, :2, None] + 0.25


def window_points(cloud: Cloud) -> Array:
    """The quarter of the points that lies most within each window, shaped (windows, n, features).

    Without positions, each window is the whole cloud.
    """
    if cloud.positions is None:
        return np.broadcast_to(cloud.points, (len(WINDOWS), *cloud.points.shape))
    return np.ascontiguousarray(cloud.points).take(_members(cloud.positions.tobytes()), axis=0)


@lru_cache(maxsize=32)
def _members(positions: bytes) -> Array:
    """Pictures of one shape share their positions."""
    offsets = np.abs(np.frombuffer(positions, np.float32).reshape(-1, 2).T - _CENTRES).max(axis=1)
    return np.argsort(offsets, axis=1, kind="stable")[:, : max(offsets.shape[1] // 4, 1)].copy()


def preview_of(pixels: Pixels) -> bytes:
    """The small JPEG in which crops are looked for."""
    small = resample(pixels, *working_size(pixels.shape[1], pixels.shape[0], PREVIEW_AREA))
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90])
    return encoded.tobytes()
