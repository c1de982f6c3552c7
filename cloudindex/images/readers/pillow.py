"""The formats that Pillow's own plugins read: BMP, GIF, PPM, TGA and DDS."""

import importlib
import logging
import math
import struct
from functools import partial
from typing import IO, Any

import numpy as np

from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import Notes
from cloudindex.images.page import Need, Page, Plan, Raster, image_bytes, made_by_pillow
from cloudindex.images.readers.memory import image_raster
from cloudindex.images.samples import array_raster, usual_meaning

logger = logging.getLogger(__name__)

_IN_PLACE = ("raw", "gif", "bcn", "tga_rle")  # decoders in C. Those in Python build the pixels apart first.


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    image = open_plugin(file, format)
    notes = Notes(icc_profile=image.info.get("icc_profile"))
    if format == "PPM" and (white := _ppm_white(image)) > 255:
        return [Page(format, image.size, notes, partial(_plan_deep_ppm, file, image, white), deep=True)]
    count = _frames(file) if format == "GIF" else 1
    return [Page(format, image.size, notes, partial(_plan, file, format), count, deep=image.mode == "F")]


def open_plugin(file: IO[bytes], format: str) -> Any:
    """An image that is not yet decoded. `Image.open` would apply Pillow's process-wide pixel limit."""
    name = format.title()
    module = importlib.import_module(f"PIL.{'Bmp' if format == 'DIB' else name}ImagePlugin")
    file.seek(0)
    image = getattr(module, f"{name}ImageFile")(file)
    check_size(*image.size)
    return image


def load_whole(image: Any) -> None:
    """Decode an image, and refuse a cut file even if the host has set Pillow's LOAD_TRUNCATED_IMAGES."""
    read = getattr(image, "load_read", lambda size: image.fp.read(size))

    def read_or_refuse(size: int) -> bytes:
        try:
            if content := read(size):
                return content
        except (IndexError, struct.error):
            pass
        raise ImageError(CUT_SHORT)

    image.load_read = read_or_refuse
    # Pillow gathers a row by adding block to block, which is quadratic in a very long one.
    image.decodermaxblock = max(image.decodermaxblock, 4 * image.width)
    try:
        made_by_pillow(image.size, image.load)
    finally:
        del image.load_read  # It refers to the image, whose memory would wait for the garbage collector.


def _plan(file: IO[bytes], format: str, need: Need) -> Plan:
    header = open_plugin(file, format)
    in_place = header.mode != "F" and header.tile[0].codec_name in _IN_PLACE  # Floats are copied.

    def load() -> Raster:
        image = open_plugin(file, format)
        load_whole(image)
        return image_raster(image, need.value_range)

    return Plan(image_bytes(header.mode, header.size) * (1 if in_place else 3), load)


def _frames(file: IO[bytes]) -> int:
    try:
        return int(open_plugin(file, "GIF").n_frames)
    except Exception as error:  # The first frame may still be whole.
        logger.debug("the frames of a GIF can't be counted: %s", error)
        return 1


def _ppm_white(image: Any) -> int:
    tile = image.tile[0]
    if image.mode in ("I", "RGB") and tile.codec_name != "raw":
        return int(tile.args[1])
    return 65535 if image.mode == "I" else 255


def _plan_deep_ppm(file: IO[bytes], image: Any, white: int, need: Need) -> Plan:
    """Read the values ourselves. Pillow scales colour to 8 bits by the header alone, one at a time."""
    tile, shape = image.tile[0], (image.height, image.width, len(image.getbands()))
    count, is_text = math.prod(shape), tile.codec_name == "ppm_plain"

    def load() -> Raster:
        if is_text:
            values = np.fromstring(read_at(file, tile.offset), np.uint16, sep=" ")
        else:
            content = read_at(file, tile.offset, 2 * count)
            values = np.frombuffer(content, ">u2", len(content) // 2)
        if len(values) < count:
            raise ImageError(CUT_SHORT)
        values = values[:count].reshape(shape)
        return array_raster(values, need.value_range, usual_meaning(values, white if white < 65535 else None))

    return Plan(2 * count + (2 * length_of(file) if is_text else 0), load)
