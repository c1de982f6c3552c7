"""PNG. Its decoder is given only the chunks that hold pixels, so that no text or profile can stop it."""

import io
import logging
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO

from imagecodecs import png_decode

from cloudindex.images.files import length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.hdr import is_hdr
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import ImageRaster, Need, Page, Plan, Raster, image_bytes
from cloudindex.images.readers.pillow import load_whole, open_plugin
from cloudindex.images.readers.quiet import quieten
from cloudindex.images.samples import array_raster, usual_meaning

logger = logging.getLogger(__name__)

MAX_NOTE_BYTES = 8 << 20  # The largest printers' profiles have about 4 MB, and XMP's dates come first.
LIBPNG_MAX_SIDE = 1_000_000  # It refuses more.
_PALETTE = 3  # a colour type
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_TEXT_KEYS = {b"XML:com.adobe.xmp": b"xmp", b"Raw profile type exif": b"eXIf", b"exif": b"eXIf"}
_END = b"\0\0\0\0IEND\xaeB`\x82"
_BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # for each colour type

quieten("imagecodecs")


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    width, height, bits, colour_type = struct.unpack(">IIBB", read_at(file, 16, 10))
    check_size(width, height)
    spans = [[0, 8]]  # the starts and ends of the runs of bytes that the decoder needs
    found: dict[bytes, bytes] = {}
    clear_colour = False
    for name, start, length in _chunks(file):
        if name in _PIXEL_CHUNKS:
            clear_colour |= name == b"tRNS"
            if spans[-1][1] != start - 8:
                spans.append([start - 8, 0])
            spans[-1][1] = start + length + 4
        elif name in (b"iCCP", b"eXIf", b"cICP", b"acTL", *_TEXT_CHUNKS):
            try:
                found.update(_note(name, read_at(file, start, min(length, MAX_NOTE_BYTES))))
            except (zlib.error, ValueError, IndexError) as error:
                logger.debug("a PNG's broken %s chunk is ignored: %s", name.decode(), error)
    codes = (found[b"cICP"][0], found[b"cICP"][1]) if len(found.get(b"cICP", b"")) == 4 else None
    notes = read_notes(exif_tags(found.get(b"eXIf")), found.get(b"xmp"), found.get(b"iCCP"), codes)
    cost = 2 * sum(end - start for start, end in spans)
    # libpng is twice as fast as Pillow, and keeps deep colour. Pillow keeps a palette's pixels in one byte.
    if bits == 16 or (bits == 8 and colour_type != _PALETTE and max(width, height) <= LIBPNG_MAX_SIDE):
        cost += bits // 8 * (_BANDS[colour_type] + clear_colour) * width * (height + 2) + 8 * height
        load = partial(_load_samples, file, spans, bits == 16 and bool(codes and is_hdr(codes[1])))
    else:
        cost += image_bytes("L" if _BANDS[colour_type] == 1 else "RGB", (width, height))
        load = partial(_load_image, file, spans)
    frames = max(int.from_bytes(found.get(b"acTL", b"")[:4]), 1)
    return [
        Page(format, (width, height), notes, lambda need: Plan(cost, partial(load, need)), frames, bits == 16)
    ]


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """The name of each chunk, and the start and length of its content."""
    position, end = 8, length_of(file)
    while len(head := read_at(file, position, 8)) == 8 and head[4:] != b"IEND" and head[4:].isalpha():
        length = min(int.from_bytes(head[:4]), end - position)
        yield head[4:], position + 8, length
        position += length + 12


def _note(name: bytes, content: bytes) -> dict[bytes, bytes]:
    if name in (b"eXIf", b"cICP", b"acTL"):
        return {name: content}
    key, _, text = content.partition(b"\0")
    if name == b"iCCP":
        return {name: _inflated(text[1:])}
    if key not in _TEXT_KEYS:
        return {}
    if name == b"zTXt":
        text = _inflated(text[1:])
    elif name == b"iTXt":  # a flag, a method, a language and a translated key, and then the text
        is_compressed, text = text[0], text[2:].split(b"\0", 2)[2]
        text = _inflated(text) if is_compressed else text
    if key.startswith(b"Raw"):  # ImageMagick writes three lines of heading, and then hexadecimal.
        text = bytes.fromhex(text.split(b"\n", 3)[3].decode())
    return {_TEXT_KEYS[key]: text}


def _inflated(content: bytes) -> bytes:
    return zlib.decompressobj().decompress(content, MAX_NOTE_BYTES)


def _pixel_chunks(file: IO[bytes], spans: list[list[int]]) -> bytes:
    return b"".join([*(read_at(file, start, end - start) for start, end in spans), _END])


def _load_samples(file: IO[bytes], spans: list[list[int]], deep_hdr: bool, need: Need) -> Raster:
    values = png_decode(_pixel_chunks(file, spans))
    return array_raster(
        values, need.value_range, usual_meaning(values, 65535 if deep_hdr else None, deep_hdr)
    )


def _load_image(file: IO[bytes], spans: list[list[int]], need: Need) -> Raster:
    image = open_plugin(io.BytesIO(_pixel_chunks(file, spans)), "PNG")
    load_whole(image)
    return ImageRaster(image)
