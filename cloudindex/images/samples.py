"""Arrays of samples, of any type and number of bands, as 8-bit images."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.boxes import PixelBox
from cloudindex.images.depth import alpha_white, choose_range, eight_bits
from cloudindex.images.page import BLOCK_PIXELS, Size, ValueRange, plain_mode

Read: TypeAlias = Callable[[PixelBox], Array]  # the samples in a box, shaped (height, width, bands)

SURVEY_PIXELS = 1 << 17  # The range is chosen from about so many pixels, which sort in milliseconds.
SURVEY_WHOLE = 1 << 22  # pixels. Up to this they come from all over the page, and beyond it from windows.
WINDOWS, WINDOW_SIDE = 12, 32  # a grid of 12 by 12, which holds about SURVEY_PIXELS


@dataclass(frozen=True, eq=False)
class Meaning:
    """What samples stand for. They hold the bands of `mode`, and then alpha if there is any."""

    mode: str  # L, RGB, CMYK, YCbCr, LAB or P
    alpha: bool = False
    premultiplied: bool = False
    inverted: bool = False  # whether zero is white
    white: float | None = None  # the greatest value that the header allows
    exact: bool = False  # whether that is white whatever the values are
    no_data: float | None = None
    palette: Array | None = None  # shaped (colours, 3), in 8 bits


def usual_meaning(values: Array, white: float | None = None, exact: bool = False) -> Meaning:
    """Grey or RGB, with alpha if there are two bands or four."""
    bands = values.shape[2] if values.ndim == 3 else 1
    return Meaning("L" if bands < 3 else "RGB", alpha=bands in (2, 4), white=white, exact=exact)


def array_raster(
    values: Array, value_range: ValueRange | None, meaning: Meaning | None = None
) -> "SampleRaster":
    """A raster over an array shaped (height, width) or (height, width, bands)."""
    cube = values if values.ndim == 3 else values[..., None]

    def read(box: PixelBox) -> Array:
        return cube[box[1] : box[3], box[0] : box[2]]

    size = cube.shape[1], cube.shape[0]
    return SampleRaster(read, size, cube.dtype, meaning or usual_meaning(cube), value_range)


class SampleRaster:
    """Samples that are turned into 8 bits box by box, all by one range."""

    def __init__(
        self,
        read: Read,
        size: Size,
        dtype: np.dtype,
        meaning: Meaning,
        value_range: ValueRange | None,
        rows: int = 1,
    ) -> None:
        self._read, self.size, self.rows, self._meaning = read, size, rows, meaning
        self.value_range: ValueRange | None = None
        self._opaque = 255.0
        if meaning.mode == "P":
            self._opaque = meaning.white or 255.0
        elif dtype == np.bool_ or meaning.exact:
            self._opaque = meaning.white or 1.0
            self.value_range = (0.0, self._opaque)
        elif dtype != np.uint8:
            self.value_range = value_range or self._choose_range(self._survey)
            if meaning.alpha:
                self._opaque = alpha_white(self._survey[:, -1])

    def crop(self, box: PixelBox) -> Image.Image:
        values, meaning = self._read(box), self._meaning
        if self.value_range is None and meaning.mode == "RGB" and not meaning.premultiplied:
            return Image.fromarray(values)
        colour = self._colour(values[..., :-1] if meaning.alpha else values)
        if not meaning.alpha:
            return self._image(colour)
        alpha = eight_bits(values[..., -1], (0.0, self._opaque))
        if meaning.mode == "CMYK":  # Where it is clear there is no ink, as on white paper.
            return self._image(
                colour if meaning.premultiplied else eight_bits(colour * (alpha[..., None] / 255), (0, 255))
            )
        image = self._image(colour).convert("RGB")
        stacked = np.dstack([np.asarray(image), alpha])
        return Image.frombytes(
            "RGBA", image.size, stacked, "raw", "RGBa" if meaning.premultiplied else "RGBA"
        )

    def _colour(self, values: Array) -> Array:
        meaning = self._meaning
        if meaning.palette is not None:
            return meaning.palette.take(values[..., 0].astype(np.intp), axis=0, mode="clip")
        colour = values if self.value_range is None else eight_bits(values, self.value_range)
        if meaning.inverted:
            colour = 255 - colour
        if self.value_range is not None and meaning.no_data is not None:
            colour[~self._valid(values)] = 0
        return colour

    def _image(self, colour: Array) -> Image.Image:
        mode = "RGB" if self._meaning.mode == "P" else self._meaning.mode
        return plain_mode(Image.frombytes(mode, colour.shape[1::-1], np.ascontiguousarray(colour)))

    def _valid(self, values: Array) -> Array:
        valid = np.isfinite(values)
        if self._meaning.no_data is not None:
            with np.errstate(over="ignore"):
                valid &= values != self._meaning.no_data
        return valid

    def _choose_range(self, survey: Array) -> ValueRange:
        values = self._visible(survey)
        if math.prod(self.size) > SURVEY_WHOLE and (not values.size or values.min() == values.max()):
            values = self._visible(self._spread())  # The windows fell on nothing but background.
        return choose_range(values, self._meaning.mode == "L", self._meaning.white)

    def _visible(self, pixels: Array) -> Array:
        if self._meaning.alpha:
            pixels = pixels[pixels[:, -1] > 0, :-1]
        return pixels[self._valid(pixels)]

    @cached_property
    def _survey(self) -> Array:
        """Pixels that stand for the page, shaped (count, bands). They are the same at each reading."""
        if math.prod(self.size) <= SURVEY_WHOLE:
            return self._spread()
        windows = (self._read(box) for box in _windows(*self.size))
        return np.concatenate([window.reshape(-1, window.shape[2]) for window in windows])

    def _spread(self) -> Array:
        step = math.prod(self.size) // SURVEY_PIXELS | 1
        while math.gcd(step, self.size[0]) > 1:  # Such a step would keep to a few columns.
            step += 2
        read = (self._read(box) for box in blocks((0, 0, *self.size), (1, 1), self.rows))
        return np.concatenate([block.reshape(-1, block.shape[2])[::step].copy() for block in read])


def _windows(width: int, height: int) -> Iterator[PixelBox]:
    for row in range(WINDOWS):
        top = height * (2 * row + 1) // (2 * WINDOWS)
        for column in range(WINDOWS):
            left = width * (column * WINDOWS + row) // WINDOWS**2  # Each row is shifted a little.
            yield left, top, min(left + WINDOW_SIDE, width), min(top + WINDOW_SIDE, height)


def blocks(box: PixelBox, step: Size, rows: int) -> Iterator[PixelBox]:
    """Boxes of about BLOCK_PIXELS that cover a box, in multiples of `step`, about `rows` high or more."""
    left, top, right, bottom = box
    height = max(max(BLOCK_PIXELS // (right - left), rows) // step[1], 1) * step[1]
    width = max(BLOCK_PIXELS // min(height, bottom - top) // step[0], 1) * step[0]
    for y in range(top, bottom, height):
        for x in range(left, right, width):
            yield x, y, min(x + width, right), min(y + height, bottom)
