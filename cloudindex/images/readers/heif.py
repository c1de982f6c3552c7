"""The two formats in the HEIF container: AVIF through Pillow, and HEIC through the `heic` extra."""

import struct
from functools import partial
from typing import IO, Any

import numpy as np

from cloudindex.errors import ImageError, UnavailableError
from cloudindex.images.files import length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import ImageRaster, Need, Page, Plan, Raster, Size, image_bytes
from cloudindex.images.readers.boxes import Span, boxes
from cloudindex.images.samples import Meaning, array_raster

AVIF_MAX_PIXELS = 16384**2  # libavif calls a larger picture damaged.
# The peak memory, in bytes for each pixel, as `python -m tools.reading memory` measures it.
AVIF_BAND_BYTES = 2.15  # beside the decoded planes: for each band of the result, which is copied once
# By whether the chroma is 4:2:0, which libheif converts in one step, and whether there are over 8 bits.
HEIC_BYTES = {(True, False): 5, (True, True): 8, (False, False): 9, (False, True): 15}
HEIC_ALPHA_SHARE = 0.7  # what alpha adds to those, at most
_DEEP, _MONOCHROME, _HALF_ACROSS, _HALF_DOWN = 0x40, 0x10, 0x08, 0x04  # flags in an `av1C` box


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    return [_avif_page(file) if format == "AVIF" else _heic_page(file)]


def _avif_page(file: IO[bytes]) -> Page:
    properties = _avif_properties(file)
    for name, span, is_main in properties:
        if name == b"ispe" and is_main:
            width, height = struct.unpack(">4xII", read_at(file, span.start, 12))
            check_size(width, height, AVIF_MAX_PIXELS)
    size, frames, mode, profile, exif, orientation, xmp = _open_avif(file).get_info()
    notes = read_notes(exif_tags(exif), xmp, profile, _avif_colour_codes(file, properties))
    planes = [_plane_bytes(read_at(file, *span), mode) for name, span, _ in properties if name == b"av1C"]
    pixel = max(planes, default=2 * len(mode)) + AVIF_BAND_BYTES * len(mode)
    plan = Plan(int(pixel * size[0] * size[1]) + 2 * length_of(file), partial(_load_avif, file, size))
    # The format says to ignore Exif's orientation.
    return Page("AVIF", size, notes._replace(orientation=orientation), lambda need: plan, frames)


def _open_avif(file: IO[bytes]) -> Any:
    """Pillow's decoder. Its plugin would copy the pixels again, use every core, and warn of broken Exif."""
    from PIL._avif import AvifDecoder

    return AvifDecoder(read_at(file, 0), "auto", 1)


def _load_avif(file: IO[bytes], size: Size) -> Raster:
    pixels = np.frombuffer(_open_avif(file).get_frame(0)[0], np.uint8)
    return array_raster(pixels.reshape(size[1], size[0], -1), None)


def _plane_bytes(configuration: bytes, mode: str) -> float:
    """What a pixel takes in the planes that an `av1C` box describes, with alpha if the mode has it."""
    flags = configuration[2]
    samples = 1 if flags & _MONOCHROME else 1.5 if flags & _HALF_DOWN else 2 if flags & _HALF_ACROSS else 3
    return (samples + mode.endswith("A")) * (2 if flags & _DEEP else 1)


def _avif_properties(file: IO[bytes]) -> list[tuple[bytes, Span, bool]]:
    """The name and place of each property, and whether the main picture has it."""
    meta = dict(boxes(file)).get(b"meta")
    parts = dict(boxes(file, Span(meta.start + 4, meta.length - 4))) if meta else {}
    if b"pitm" not in parts or b"iprp" not in parts:
        return []
    tables = dict(boxes(file, parts[b"iprp"]))
    main = int.from_bytes(read_at(file, *parts[b"pitm"])[4:])
    numbers = _property_numbers(read_at(file, *tables[b"ipma"]), main)
    return [(*box, number in numbers) for number, box in enumerate(boxes(file, tables[b"ipco"]), 1)]


def _avif_colour_codes(file: IO[bytes], properties: list[tuple[bytes, Span, bool]]) -> tuple[int, int] | None:
    """The primaries and transfer of the main picture, which Pillow does not pass on.

    A file with a gain map lists those of its HDR rendering too.
    """
    for name, span, is_main in properties:
        if name == b"colr" and is_main and read_at(file, span.start, 4) == b"nclx":
            return struct.unpack(">HH", file.read(4))
    return None


def _property_numbers(table: bytes, item: int) -> list[int]:
    """The properties that an `ipma` box gives to an item. The top bit of each is a flag."""
    item_bytes, number_bytes, position = 4 if table[0] else 2, 2 if table[3] & 1 else 1, 8
    while position + item_bytes < len(table):
        start = position + item_bytes + 1
        end = start + table[start - 1] * number_bytes
        if int.from_bytes(table[position : start - 1]) == item:
            flag = 1 << (8 * number_bytes - 1)
            return [
                int.from_bytes(table[at : at + number_bytes]) % flag for at in range(start, end, number_bytes)
            ]
        position = end
    return []


def open_heic(file: IO[bytes]) -> Any:
    """A HEIC image that is not yet decoded. libheif makes it upright, and its Exif is changed to say so."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError(str(UnavailableError.extra("heic", "HEIC")), transient=True) from None
    file.seek(0)
    image = HeifImageFile(file)
    check_size(*image.size)
    return image


def _heic_page(file: IO[bytes]) -> Page:
    header = open_heic(file)
    profile = header.info.get("nclx_profile")
    codes = (profile["color_primaries"], profile["transfer_characteristics"]) if profile else None
    info = header.info
    notes = read_notes(exif_tags(info.get("exif")), info.get("xmp"), info.get("icc_profile"), codes)
    return Page("HEIF", header.size, notes, partial(_plan_heic, file), header.n_frames)


def _plan_heic(file: IO[bytes], need: Need) -> Plan:
    image = open_heic(file)
    if image.draft(None, need.size):  # An embedded thumbnail is large enough.
        return Plan(3 * image_bytes(image.mode, image.size), partial(_load_thumbnail, image))
    pixel: float = HEIC_BYTES[image.info.get("chroma") == 420, image.info["bit_depth"] > 8]
    pixel *= 1 + HEIC_ALPHA_SHARE * image.has_transparency_data
    return Plan(int(pixel * image.width * image.height) + 2 * length_of(file), partial(_load_heic, file))


def _load_thumbnail(image: Any) -> Raster:
    image.load()
    return ImageRaster(image.copy())


def _load_heic(file: IO[bytes]) -> Raster:
    """Decode it whole, without the plugin. That copies the pixels, and may give black for a cut file."""
    from pillow_heif import open_heif

    file.seek(0)
    heif = open_heif(file)
    mode = heif.mode.partition(";")[0]
    meaning = Meaning(
        "RGB" if mode.startswith("RGB") else "L", alpha=heif.has_alpha, premultiplied=mode.endswith("a")
    )
    return array_raster(np.asarray(heif), None, meaning)
