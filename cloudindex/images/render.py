"""A box of a page to upright sRGB pixels, reduced towards an area."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageOps

from cloudindex.arrays import Pixels
from cloudindex.boxes import PixelBox
from cloudindex.images.colour import to_srgb
from cloudindex.images.notes import ORIENTATION
from cloudindex.images.page import BLOCK_PIXELS, Need, Page, Raster, Size, ValueRange
from cloudindex.images.resample import working_size
from cloudindex.images.samples import blocks

LONGEST = 8192  # pixels. A thin strip is reduced to about this length, though its width can't follow.
MAX_FACTOR = 200  # Pillow averages in fixed point, which darkens beyond about 200 by 200 pixels.
BLOCK_BYTES = 32  # for each pixel of a block: floats, masks and copies while it is converted
RESULT_BYTES = 12  # for each pixel of the result: an image, its upright copy, and the array


@dataclass(frozen=True, eq=False)
class Picture:
    """Pixels that are ready to be described, and what their file says about them."""

    pixels: Pixels
    size: tuple[int, int]  # the width and height of the whole upright page
    taken: str | None = None  # in ISO 8601
    pages: int = 1  # the pages or frames that the file holds
    format: str | None = None  # such as "JPEG"; None for an array or a Pillow image


def need_of(page: Page, box: PixelBox | None, area: float, value_range: ValueRange | None) -> Need:
    """What it takes to leave `area` pixels in a box of the upright page."""
    if box is None:
        return Need(working_size(*page.size, area), value_range)
    width, height = _size_of(_stored_box(page, box))
    least = working_size(width, height, area)
    return Need(
        (math.ceil(least[0] * page.size[0] / width), math.ceil(least[1] * page.size[1] / height)), value_range
    )


def rendering_bytes(size: Size, area: float) -> int:
    """The memory that `render` takes for a box of this size, beside that of the raster."""
    pixels = size[0] * size[1]
    across, down = _factors(size, working_size(*size, area))
    result = pixels // (across * down)
    if pixels <= BLOCK_PIXELS:  # One step, and mostly with nothing to convert.
        return RESULT_BYTES * result
    return BLOCK_BYTES * BLOCK_PIXELS + RESULT_BYTES * result


def render(page: Page, raster: Raster, box: PixelBox | None, area: float) -> Picture:
    """A box of the upright page, or all of it, reduced by whole factors while `area` pixels are left."""
    if box is None:
        least, source = working_size(*page.size, area), (0, 0, *raster.size)
    else:
        stored = _stored_box(page, box)
        least, source = working_size(*_size_of(stored), area), _scaled_box(stored, page.size, raster.size)
    image = to_srgb(_reduced(raster, source, _factors(_size_of(source), least)), page.notes)
    pixels = np.asarray(_upright(image, page.notes.orientation))
    return Picture(pixels, page.upright_size, page.notes.taken, page.count, page.format)


def _size_of(box: PixelBox) -> Size:
    return box[2] - box[0], box[3] - box[1]


def _scaled_box(box: PixelBox, page: Size, raster: Size) -> PixelBox:
    """The pixels of a reduced raster that cover a box of the page."""
    left, top = box[0] * raster[0] // page[0], box[1] * raster[1] // page[1]
    return left, top, -(-box[2] * raster[0] // page[0]), -(-box[3] * raster[1] // page[1])


def _factors(size: Size, least: Size) -> Size:
    across, down = size[0] // least[0], size[1] // least[1]
    both = max(min(across, down), 1)
    return max(both, min(across, size[0] // LONGEST)), max(both, min(down, size[1] // LONGEST))


def _reduced(raster: Raster, box: PixelBox, factors: Size) -> Image.Image:
    width, height = _size_of(box)
    if width * height <= BLOCK_PIXELS and max(factors) <= MAX_FACTOR:
        image = raster.crop(box)
        return image if factors == (1, 1) else image.reduce(factors)
    later = math.ceil(math.sqrt(factors[0] * factors[1]) / MAX_FACTOR)
    across, down = max(factors[0] // later, 1), max(factors[1] // later, 1)
    whole = None
    for block in blocks(box, (across, down), raster.rows):
        piece = raster.crop(block).reduce((across, down))
        if whole is None:
            whole = Image.new(piece.mode, (-(-width // across), -(-height // down)))
        whole.paste(piece, ((block[0] - box[0]) // across, (block[1] - box[1]) // down))
    assert whole is not None
    return whole if later == 1 else whole.reduce((factors[0] // across, factors[1] // down))


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    if orientation == 1:
        return image
    turned = image.copy()  # The image may be the caller's own, or a kept page.
    turned.info = {}  # Pillow would parse the file's Exif again.
    turned.getexif()[ORIENTATION] = orientation
    ImageOps.exif_transpose(turned, in_place=True)
    return turned


@cache
def _stored_corner(orientation: int) -> tuple[bool, bool]:
    """Whether the upright page's first pixel is stored at the right, and whether at the bottom."""
    corners = Image.frombytes("L", (2, 2), bytes(range(4)))
    row, column = divmod(_upright(corners, orientation).tobytes()[0], 2)
    return bool(column), bool(row)


def _stored_box(page: Page, box: PixelBox) -> PixelBox:
    left, top, right, bottom = (box[1], box[0], box[3], box[2]) if page.notes.sideways else box
    from_right, from_bottom = _stored_corner(page.notes.orientation)
    if from_right:
        left, right = page.size[0] - right, page.size[0] - left
    if from_bottom:
        top, bottom = page.size[1] - bottom, page.size[1] - top
    return left, top, right, bottom
