"""The options of an index that decide how its files are read."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

import numpy as np

from cloudindex.checks import check_flag, check_integer
from cloudindex.errors import ArgumentError

MIN_TILE = 16  # pixels. A smaller tile holds too little to describe.


@dataclass(frozen=True)
class Reading:
    """How files become pictures.

    tile: the side in pixels of the tiles that a larger page is cut into, or None to keep pages whole.
    pages: whether to read every page of a TIFF, or only the first.
    value_range: the values that are black and white in data of more than 8 bits, or None to choose
        them for each page.
    """

    tile: int | None = None
    pages: bool = False
    value_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.tile is not None:
            object.__setattr__(self, "tile", int(check_integer("tile", self.tile, MIN_TILE)))
        object.__setattr__(self, "pages", check_flag("pages", self.pages))
        if self.value_range is not None:
            object.__setattr__(self, "value_range", _checked_range(self.value_range))


DEFAULT_READING = Reading()


def _checked_range(given: object) -> tuple[float, float]:
    ends = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(ends, tuple | list) and len(ends) == 2 and all(isinstance(end, Real) for end in ends):
        with suppress(OverflowError):
            black, white = float(ends[0]), float(ends[1])
            if 0 < white - black < math.inf:
                return black, white
    raise ArgumentError("value_range must be two finite numbers, black and then a greater white")
