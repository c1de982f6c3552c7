"""HEIC, through the `heic` extra."""

from functools import partial
from typing import IO, Any

import numpy as np

from cloudindex.errors import ImageError, UnavailableError
from cloudindex.images.files import length_of
from cloudindex.images.formats import check_size
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import ImageRaster, Need, Page, Plan, Raster, image_bytes
from cloudindex.images.samples import Meaning, array_raster

# The peak memory, in bytes for each pixel, as `python -m tools.reading memory` measures it.
# By whether the chroma is 4:2:0, which libheif converts in one step, and whether there are over 8 bits.
PIXEL_BYTES = {(True, False): 5, (True, True): 8, (False, False): 9, (False, True): 15}
ALPHA_SHARE = 0.7  # what alpha adds to those, at most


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


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    header = open_heic(file)
    profile = header.info.get("nclx_profile")
    codes = (profile["color_primaries"], profile["transfer_characteristics"]) if profile else None
    info = header.info
    notes = read_notes(exif_tags(info.get("exif")), info.get("xmp"), info.get("icc_profile"), codes)
    return [Page(format, header.size, notes, partial(_plan, file), header.n_frames)]


def _plan(file: IO[bytes], need: Need) -> Plan:
    image = open_heic(file)
    if image.draft(None, need.size):  # An embedded thumbnail is large enough.
        return Plan(3 * image_bytes(image.mode, image.size), partial(_load_thumbnail, image))
    pixel: float = PIXEL_BYTES[image.info.get("chroma") == 420, image.info["bit_depth"] > 8]
    pixel *= 1 + ALPHA_SHARE * image.has_transparency_data
    return Plan(int(pixel * image.width * image.height) + 2 * length_of(file), partial(_load, file))


def _load_thumbnail(image: Any) -> Raster:
    image.load()
    return ImageRaster(image.copy())


def _load(file: IO[bytes]) -> Raster:
    """Decode it whole, without the plugin. That copies the pixels, and may give black for a cut file."""
    from pillow_heif import open_heif

    file.seek(0)
    heif = open_heif(file)
    mode = heif.mode.partition(";")[0]
    meaning = Meaning(
        "RGB" if mode.startswith("RGB") else "L", alpha=heif.has_alpha, premultiplied=mode.endswith("a")
    )
    return array_raster(np.asarray(heif), None, meaning)
