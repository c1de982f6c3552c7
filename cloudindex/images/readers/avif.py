"""AVIF. Pillow reads the header, and imagecodecs the pixels, since Pillow holds those to its own limit."""

import io
import math
import re
import struct
from functools import partial
from typing import IO, Any

from imagecodecs import avif_decode
from PIL.AvifImagePlugin import AvifImageFile

from cloudindex.images.files import read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import ORIENTATION, Notes, exif_tags, read_notes
from cloudindex.images.page import Page, Plan, Raster
from cloudindex.images.readers.boxes import boxes
from cloudindex.images.readers.items import Items
from cloudindex.images.samples import array_raster, usual_meaning

MAX_PIXELS = 16384**2  # libavif calls a larger picture damaged.
PLANE_COPIES = 1.3  # the decoder's memory over that of the planes, as `tools.reading memory` measures it
_DEEP, _TWELVE_BITS, _MONOCHROME, _HALF_ACROSS, _HALF_DOWN = 0x40, 0x20, 0x10, 0x08, 0x04  # flags in `av1C`


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    items, content = Items(file), _without_exif(file)
    stills = [struct.unpack_from(">4xII", each) for each in items.properties(b"ispe")]
    for width, height in stills:
        check_size(width, height, MAX_PIXELS)
    header = AvifImageFile(io.BytesIO(content))
    frames = 1 if stills else header.n_frames  # that have to be decoded
    codings = b"".join(re.findall(rb"(?s)av1C\x81.(.)", _headers(file)))  # the flags of each coded picture
    pixels = frames * max(map(math.prod, [header.size, *stills]))
    cost = int(pixels * _pixel_bytes(codings, header.mode)) + 3 * len(content)
    white = 4095 if any(flags & _TWELVE_BITS for flags in codings) else 1023
    plan = Plan(cost, partial(_load, file, bool(stills), frames, white))
    return [Page(format, header.size, _notes(items, header.info), lambda need: plan, header.n_frames)]


def _notes(items: Items, info: dict[Any, Any]) -> Notes:
    exif = items.content(b"Exif")
    tags = exif_tags(exif[4 + int.from_bytes(exif[:4]) :])  # It begins with the offset of its tags.
    # The format says to ignore Exif's orientation. Pillow gives the container's, as Exif of its own making.
    tags[ORIENTATION] = exif_tags(info.get("exif")).get(ORIENTATION, 1)
    # A file with a gain map lists the colours of its HDR rendering too, but not for the main picture.
    codes = [struct.unpack_from(">4xHH", each) for each in items.properties(b"colr") if each[:4] == b"nclx"]
    return read_notes(tags, info.get("xmp"), info.get("icc_profile"), codes[0] if codes else None)


def _without_exif(file: IO[bytes]) -> bytes:
    """The file's bytes, with its Exif item renamed. Both libraries would refuse it if that were broken."""
    return re.sub(rb"(?s)(infe[\2\3].{5,7}\0\0)Exif", rb"\1none", read_at(file, 0))


def _headers(file: IO[bytes]) -> bytes:
    return b"".join(read_at(file, *span) for name, span in boxes(file) if name in (b"meta", b"moov"))


def _pixel_bytes(codings: bytes, mode: str) -> float:
    """The peak memory for each pixel: its coded planes, and the result."""
    colour = max(
        1 if flags & _MONOCHROME else 1.5 if flags & _HALF_DOWN else 2 if flags & _HALF_ACROSS else 3
        for flags in codings
    )
    samples = PLANE_COPIES * (colour + mode.endswith("A")) + len(mode)
    return samples * (2 if any(flags & _DEEP for flags in codings) else 1)


def _load(file: IO[bytes], has_still: bool, frames: int, deep_white: int) -> Raster:
    content = bytearray(_without_exif(file))
    if has_still:
        _hide_animation(file, content)
    # With `index=`, imagecodecs would write all the frames of an animation into the room for one.
    values = avif_decode(content, numthreads=1)
    values = values[0] if frames > 1 else values
    is_deep = values.itemsize > 1
    return array_raster(values, None, usual_meaning(values, deep_white if is_deep else None, is_deep))


def _hide_animation(file: IO[bytes], content: bytearray) -> None:
    """Change a copy of the file's bytes so that it holds only the still that stands for its animation."""
    for name, span in boxes(file):
        if name == b"ftyp":
            content[span.start : span.start + span.length] = read_at(file, *span).replace(b"avis", b"avif")
        elif name == b"moov":
            at = content.rindex(name, 0, span.start)
            content[at : at + 4] = b"free"
