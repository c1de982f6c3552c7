"""The parts of a picture that regions describe."""

from typing import TypeAlias

import numpy as np

from cloudindex.arrays import Array
from cloudindex.clouds.cloud import Cloud

Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the picture

WHOLE_PICTURE: Box = (0.0, 0.0, 1.0, 1.0)
WINDOWS: list[Box] = [(x, y, x + 0.5, y + 0.5) for y in (0.0, 0.25, 0.5) for x in (0.0, 0.25, 0.5)]


def window_points(cloud: Cloud) -> list[Array]:
    """The points within each window. Where there are none, or no positions, it is the whole cloud."""
    if cloud.positions is None:
        return [cloud.points] * len(WINDOWS)
    x, y = cloud.positions.T
    left, top, right, bottom = np.array(WINDOWS, np.float32).T[..., None]
    inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)
    points = np.ascontiguousarray(cloud.points)
    return [points.compress(each, axis=0) if each.any() else points for each in inside]
