"""JPEG XL, through imagecodecs. That has no call for the header alone, so its first fields are read here."""

from functools import partial
from typing import IO

from imagecodecs import brotli_decode, jpegxl_decode

from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.hdr import is_hdr
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import Need, Page, Plan, Raster, Size
from cloudindex.images.readers.boxes import boxes
from cloudindex.images.readers.libjxl import Facts, facts_of
from cloudindex.images.samples import array_raster, usual_meaning

PIXEL_BYTES = 16  # Most files take 6, but the result may be four floats a pixel.
MAX_NOTE_BYTES = 1 << 20
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}


class _Bits:
    """Fields of any width, from the lowest bit up."""

    def __init__(self, content: bytes) -> None:
        self._rest = int.from_bytes(content, "little")

    def take(self, count: int) -> int:
        self._rest, field = divmod(self._rest, 1 << count)
        return field


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    start, found = 0, {}
    if read_at(file, 0, 2) != b"\xff\x0a":
        for name, span in boxes(file):
            if name in (b"jxlc", b"jxlp") and not start:
                start = span.start + (4 if name == b"jxlp" else 0)  # A part starts with its number.
            elif name in (b"Exif", b"xml ", b"brob"):
                found.update(_note(name, read_at(file, span.start, min(span.length, MAX_NOTE_BYTES))))
        if not start:
            raise ImageError(CUT_SHORT)
    size, orientation = _header(_Bits(read_at(file, start + 2, 16)))
    check_size(*size)
    exif = found.get(b"Exif", b"")
    tags, facts = exif_tags(exif[4 + int.from_bytes(exif[:4]) :]), facts_of(read_at(file, 0))
    notes = read_notes(tags, found.get(b"xml "), facts.icc_profile, facts.colour_codes)
    cost = PIXEL_BYTES * size[0] * size[1] + length_of(file)
    notes = notes._replace(orientation=orientation)  # The format says to ignore Exif's.
    return [
        Page(format, size, notes, lambda need: Plan(cost, partial(_load, file, facts, need)), facts.frames)
    ]


def _note(name: bytes, content: bytes) -> dict[bytes, bytes]:
    if name != b"brob":
        return {name: content}
    try:  # the name of a box, and its content compressed with Brotli
        return {content[:4]: bytes(brotli_decode(content[4:], out=MAX_NOTE_BYTES))}
    except RuntimeError:
        return {}


def _header(bits: _Bits) -> tuple[Size, int]:
    """The stored size and the orientation (ISO/IEC 18181-1: SizeHeader and ImageMetadata)."""
    in_eights = bits.take(1)

    def side() -> int:
        return 8 * (bits.take(5) + 1) if in_eights else bits.take((9, 13, 18, 30)[bits.take(2)]) + 1

    height, ratio = side(), bits.take(3)
    width = height * _RATIOS[ratio][0] // _RATIOS[ratio][1] if ratio else side()
    has_extra_fields = not bits.take(1) and bits.take(1)
    return (width, height), bits.take(3) + 1 if has_extra_fields else 1


def _load(file: IO[bytes], facts: Facts, need: Need) -> Raster:
    values = jpegxl_decode(read_at(file, 0), index=0, keeporientation=True, numthreads=1)
    if values.ndim == 3 and values.shape[2] > 4:
        raise ValueError("more than four bands")
    # A signal for HDR means what it does on the whole scale, however dark the picture is.
    exact = bool(facts.colour_codes and is_hdr(facts.colour_codes[1])) or 0 < (facts.white or 0) < 255
    white = facts.white if exact or facts.white not in (255, 65535) else None
    return array_raster(values, need.value_range, usual_meaning(values, white, exact))
