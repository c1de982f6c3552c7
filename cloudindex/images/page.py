"""What a reader makes of a file: pages, known from their headers, that can load their pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from PIL import Image

from cloudindex.boxes import PixelBox
from cloudindex.images.notes import Notes
from cloudindex.threads.pool import on_new_thread

T = TypeVar("T")
Size: TypeAlias = tuple[int, int]  # width, height
ValueRange: TypeAlias = tuple[float, float]  # black, white

BLOCK_PIXELS = 1 << 20  # Large pages are converted and reduced in blocks of about this size.


class Raster(Protocol):
    """The pixels of a page as they are stored: not yet upright, and perhaps at a reduced size."""

    size: Size
    rows: int  # how many rows are best read together
    value_range: ValueRange | None  # what deep values were scaled by

    def crop(self, box: PixelBox) -> Image.Image:
        """These pixels, in a mode that can be averaged: L, RGB, RGBA or CMYK."""


class Need(NamedTuple):
    """What a caller wants of a page."""

    size: Size  # the least size of the whole page that will do
    value_range: ValueRange | None = None
    rows: int = 0  # the height of the tiles that will be read from left to right
    whole: bool = True  # whether all of the page will be read in one go


class Plan(NamedTuple):
    """How a reader would meet a need."""

    cost: int  # the bytes that loading and holding the raster take at most
    load: Callable[[], Raster]
    streamed: bool = False  # whether the raster reads the file piece by piece, and so needs it open


@dataclass(frozen=True, eq=False)
class Page:
    """One picture in a file, before any of it is decoded."""

    format: str | None
    size: Size  # as stored
    notes: Notes
    plan: Callable[[Need], Plan]
    count: int = 1  # the pages or frames in its file
    deep: bool = False  # whether its values are other than unsigned integers of up to 8 bits

    @property
    def upright_size(self) -> Size:
        return self.size[::-1] if self.notes.sideways else self.size


class ImageRaster:
    """A decoded Pillow image of 8 bits a band."""

    rows = 1
    value_range: ValueRange | None = None

    def __init__(self, image: Image.Image) -> None:
        self.size, self._image = image.size, image

    def crop(self, box: PixelBox) -> Image.Image:
        return plain_mode(self._image if box == (0, 0, *self.size) else self._image.crop(box))


def plain_mode(image: Image.Image) -> Image.Image:
    """The image in a mode whose pixels can be averaged: L, RGB, RGBA or CMYK."""
    if image.mode == "La":
        image = image.convert("LA")
    if image.has_transparency_data:
        mode = "RGBA"
    else:
        mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return image if image.mode == mode else image.convert(mode)


def made_by_pillow(size: Size, make: Callable[[], T]) -> T:
    """Call what makes a Pillow image of this size, in such a way that its memory can serve the next one.

    Pillow takes blocks of 16 MB, and glibc keeps freed blocks for the thread that took them. So every worker
    would come to hold a large picture's memory. What was kept for a thread that has ended passes to the next.
    """
    return on_new_thread(make) if size[0] * size[1] > BLOCK_PIXELS else make()


def image_bytes(mode: str, size: Size) -> int:
    """The memory of a Pillow image, which has a pointer for each row. Decoders keep a few rows more."""
    width, height = size
    return width * height * (1 if mode in ("1", "L", "P") else 4) + 8 * height + 16 * width
