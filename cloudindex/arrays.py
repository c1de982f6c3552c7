"""Names for the kinds of array that pass between the folders."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]  # (height, width, 3), upright sRGB
Rows: TypeAlias = NDArray[np.int64]  # the numbers under which the store keeps images


def flat_places(places: Array, width: int) -> Array:
    """Places within each row of a matrix this wide, as places in the flattened matrix.

    `take` and `put` with these are several times quicker on small arrays than indexing along an axis.
    """
    return places if len(places) == 1 else places + np.arange(0, len(places) * width, width)[:, None]
