"""JPEG 2000, through imagecodecs, which keeps the depth that Pillow drops from colour."""

import struct
from functools import partial
from typing import IO

from imagecodecs import jpeg2k_decode

from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import Need, Page, Plan, Raster
from cloudindex.images.readers.boxes import Span, boxes
from cloudindex.images.readers.quiet import quieten
from cloudindex.images.samples import Meaning, array_raster, usual_meaning

SAMPLE_BYTES = 6  # OpenJPEG holds each sample in four bytes, beside the result.
_EXIF_UUID, _XMP_UUID = b"JpgTiffExif->JP2", bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CMYK = b"\x01\0\0\0\0\0\x0c"  # the content of a `colr` box
# The steps across of the first three components, and their steps down: 4:4:4, 4:2:2 and 4:2:0.
_SUBSAMPLINGS = (1, 1, 1, 1, 1, 1), (1, 2, 2, 1, 1, 1), (1, 2, 2, 1, 2, 2)

quieten("imagecodecs")


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    is_bare = read_at(file, 0, 2) == b"\xff\x4f"
    found = [(b"jp2c", Span(0, length_of(file)))] if is_bare else list(boxes(file))
    places = dict(reversed(found))
    if b"jp2c" not in places:
        raise ImageError(CUT_SHORT)
    right, bottom, left, top, bands, depth = struct.unpack(
        ">8x4I16xHB", read_at(file, places[b"jp2c"].start, 43)
    )
    size, bits = (right - left, bottom - top), (depth & 0x7F) + 1  # The top bit says that it is signed.
    check_size(*size)
    components = read_at(file, places[b"jp2c"].start + 42, 9)  # each one's depth, and steps across and down
    steps = *components[1::3], *components[2::3]
    if bands >= 3 and steps not in _SUBSAMPLINGS:  # OpenJPEG would print a complaint, and then fail.
        raise ValueError("its colours are subsampled in a rare way")
    header = dict(reversed(list(boxes(file, places[b"jp2h"])))) if b"jp2h" in places else {}
    colour = read_at(file, *header[b"colr"]) if b"colr" in header else b""
    extras = {
        read_at(file, span.start, 16): Span(span.start + 16, max(span.length - 16, 0))
        for name, span in found
        if name == b"uuid"
    }
    exif, xmp = (read_at(file, *extras[uuid]) if uuid in extras else None for uuid in (_EXIF_UUID, _XMP_UUID))
    notes = read_notes(exif_tags(exif), xmp, colour[3:] if colour[:1] in (b"\x02", b"\x03") else None)
    has_palette = b"pclr" in header
    cost = SAMPLE_BYTES * (4 if has_palette else bands) * size[0] * size[1] + 2 * length_of(file)
    load = partial(_load, file, 8 if has_palette else bits, colour == _CMYK)
    return [Page(format, size, notes, lambda need: Plan(cost, partial(load, need)), deep=bits > 8)]


def _load(file: IO[bytes], bits: int, is_cmyk: bool, need: Need) -> Raster:
    values = jpeg2k_decode(read_at(file, 0), planar=False, numthreads=1)
    if is_cmyk:
        return array_raster(values[..., :4], need.value_range, Meaning("CMYK"))
    if values.ndim == 3 and values.shape[2] > 4:
        values = values[..., :3]
    white = 2**bits - 1 if bits % 8 and values.dtype.kind == "u" else None
    return array_raster(values, need.value_range, usual_meaning(values, white, exact=bits < 8))
