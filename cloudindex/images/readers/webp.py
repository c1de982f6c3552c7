"""WebP, through imagecodecs. Pillow's reader holds four copies of the pixels, and has its own size limit."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
from imagecodecs import webp_decode

from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import Page, Plan, Raster, Size
from cloudindex.images.samples import array_raster

_ALPHA_FLAG = 0x10


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    first: dict[bytes, tuple[int, int]] = {}  # the start and length of the first chunk of each name
    frames = 0
    for name, start, length in _chunks(file):
        first.setdefault(name, (start, length))
        frames += name == b"ANMF"
    size, alpha = _canvas(read_at(file, 12, 18))
    check_size(*size)
    exif, xmp, profile = (
        read_at(file, *first[name]) if name in first else None for name in (b"EXIF", b"XMP ", b"ICCP")
    )
    # Beside its result, libwebp holds four bytes a pixel of a lossless picture, and up to five of alpha.
    held = 12 if frames else 4 if b"VP8L" in first else 5 if alpha else 0
    cost = (3 + alpha + held) * size[0] * size[1] + length_of(file)
    plan = Plan(cost, partial(_load, file, size, first.get(b"ANMF")))
    return [Page(format, size, read_notes(exif_tags(exif), xmp, profile), lambda need: plan, max(frames, 1))]


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    position, end = 12, 8 + int.from_bytes(read_at(file, 4, 4), "little")
    if end > length_of(file):
        raise ImageError(CUT_SHORT)
    while position + 8 <= end:
        name, length = struct.unpack("<4sI", read_at(file, position, 8))
        yield name, position + 8, min(length, end - position)
        position += 8 + length + length % 2


def _canvas(chunk: bytes) -> tuple[Size, bool]:
    """The size, and whether there is alpha, from the first chunk."""
    if chunk.startswith(b"VP8X"):
        width, height = int.from_bytes(chunk[12:15], "little"), int.from_bytes(chunk[15:18], "little")
        return (width + 1, height + 1), bool(chunk[8] & _ALPHA_FLAG)
    if chunk.startswith(b"VP8L"):  # 14 bits for each side, and then one for alpha
        bits = int.from_bytes(chunk[9:13], "little")
        return ((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1), bool(bits >> 28 & 1)
    width, height = struct.unpack_from("<HH", chunk, 14)
    return (width & 0x3FFF, height & 0x3FFF), False


def _load(file: IO[bytes], size: Size, first_frame: tuple[int, int] | None) -> Raster:
    values = webp_decode(read_at(file, 0), index=0, hasalpha=True if first_frame else None)
    if first_frame and values.shape[1::-1] != size:  # The frame lies somewhere on a clear canvas.
        place = read_at(file, first_frame[0], 6)
        left, top = 2 * int.from_bytes(place[:3], "little"), 2 * int.from_bytes(place[3:], "little")
        canvas = np.zeros((size[1], size[0], 4), np.uint8)
        frame = canvas[top : top + values.shape[0], left : left + values.shape[1]]
        frame[..., 3] = 255
        frame[..., : values.shape[2]] = values
        values = canvas
    return array_raster(values, None)
