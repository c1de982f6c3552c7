"""Several pictures' Gaussian pyramids, side by side, so that one call of a filter serves them all."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np

from cloudindex.arrays import Array

# Unused columns at the right of a canvas. OpenCV rounds the last few of a row in another way, which
# would make a picture's values depend on its place among the others.
SPARE = 8


class Place(NamedTuple):
    """Where a picture lies, in cells, which is the same on every level."""

    left: int  # of its margin
    rows: int
    columns: int


class Level(NamedTuple):
    """One level of the pyramids. The pictures hang from the top, each in a mirrored margin of one cell."""

    canvas: Array  # (height, width + SPARE, 3)
    places: Sequence[Place]
    cell: int  # the pixels across one

    @property
    def width(self) -> int:
        return int(self.canvas.shape[1]) - SPARE

    def halved(self) -> "Level":
        """The next level. Each picture is as from `cv2.pyrDown`, which would wake OpenCV's threads."""
        cell, tallest = self.cell // 2, max(place.rows for place in self.places)
        kept = [left * self.cell + _every_other(columns, cell) for left, _, columns in self.places]
        blurred = cv2.GaussianBlur(self.canvas, (5, 5), 0).take(_every_other(tallest, cell), axis=0)
        canvas = blurred.take(np.concatenate([*kept, np.zeros(SPARE, int)]), axis=1)
        for left, rows, columns in self.places:
            if rows < tallest:
                own, bottom = canvas[:, left * cell : (left + columns + 2) * cell], (rows + 1) * cell
                own[bottom : bottom + cell] = own[bottom - 2 : bottom - 2 - cell : -1]
        return Level(canvas, self.places, cell)


def side_by_side(pictures: Iterable[Array], sizes: Sequence[tuple[int, int]], cell: int) -> Level:
    """The first level, of float pictures whose widths and heights, in `sizes`, are whole cells.

    If their heights differ, each is at least two cells high.
    """
    *lefts, width = accumulate((width // cell + 2 for width, _ in sizes), initial=0)
    places = [Place(left, size[1] // cell, size[0] // cell) for left, size in zip(lefts, sizes, strict=True)]
    height = max(place.rows for place in places) + 2
    canvas = np.zeros((height * cell, width * cell + SPARE, 3), np.float32)
    for pixels, (left, rows, columns) in zip(pictures, places, strict=True):
        own = canvas[: (rows + 2) * cell, left * cell : (left + columns + 2) * cell]
        cv2.copyMakeBorder(pixels, cell, cell, cell, cell, cv2.BORDER_REFLECT_101, dst=own)
    return Level(canvas, places, cell)


@lru_cache(maxsize=1024)
def _every_other(cells: int, cell: int) -> Array:
    """Along one side of a picture, the pixels that give it and its margins in cells of half the size."""
    return np.pad(np.arange(2 * cell, 2 * cell * (cells + 1), 2), cell, "reflect")
