"""Names for the kinds of array that pass between the folders."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]  # (height, width, 3), upright sRGB
Rows: TypeAlias = NDArray[np.int64]  # the numbers under which the store keeps images
