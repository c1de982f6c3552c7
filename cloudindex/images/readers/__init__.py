"""One reader for each format. A reader is imported when its format first appears."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TypeAlias

import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.images.files import as_image_errors, open_bytes, read_at
from cloudindex.images.formats import HEAD_BYTES, format_of
from cloudindex.images.page import Page
from cloudindex.images.readers import jpeg
from cloudindex.images.readers.memory import array_page, image_page

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | Array

# Each of these modules has a function `pages(file, format)`. Pillow's own plugins read the other formats.
_MODULES = {
    "PNG": "png",
    "WEBP": "webp",
    "TIFF": "tiff",
    "RAW": "raw",
    "AVIF": "avif",
    "HEIF": "heic",
    "JPEG2000": "jpeg2000",
    "JXL": "jxl",
    "PSD": "psd",
}


@contextmanager
def open_pages(image: ImageLike) -> Iterator[Sequence[Page]]:
    """The pages of an image. Only a TIFF gives more than one. Any failure inside becomes an ImageError."""
    if isinstance(image, np.ndarray | Image.Image):
        with as_image_errors():
            yield [array_page(image) if isinstance(image, np.ndarray) else image_page(image)]
    else:
        with open_bytes(image) as file, as_image_errors():
            yield file_pages(file)


def file_pages(file: IO[bytes]) -> Sequence[Page]:
    """The pages of an open file. Its content chooses the reader, whatever its name."""
    format = format_of(read_at(file, 0, HEAD_BYTES))
    if format == "JPEG":
        return [jpeg.page(file)]
    file.seek(0)
    return importlib.import_module(f"{__name__}.{_MODULES.get(format, 'pillow')}").pages(file, format)
