"""Rectangles in a picture. Each is its left, top, right and bottom."""

from collections.abc import Sequence
from typing import TypeAlias

PixelBox: TypeAlias = tuple[int, int, int, int]
ShareBox: TypeAlias = tuple[float, float, float, float]  # in shares of the picture's width and height

WHOLE_PICTURE: ShareBox = (0.0, 0.0, 1.0, 1.0)


def in_pixels(box: Sequence[float], within: PixelBox) -> PixelBox:
    """A box that is given in shares of another, in that one's pixels."""
    left, top, right, bottom = within
    width, height = right - left, bottom - top
    return (
        round(left + box[0] * width),
        round(top + box[1] * height),
        round(left + box[2] * width),
        round(top + box[3] * height),
    )
