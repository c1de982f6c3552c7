"""Which files an index must read again, after an upgrade or the install of an extra."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import IO, Any

from cloudindex.errors import ImageError
from cloudindex.images.colour import is_applied, is_named_srgb, uses_colour_codes
from cloudindex.images.files import as_image_errors, length_of, open_bytes, read_at
from cloudindex.images.page import Page
from cloudindex.images.readers import file_pages, jpeg
from cloudindex.images.render import LONGEST

RULES = 1  # Raise this when any file comes to be read differently, and teach `was_misread` which files.
_EXTRAS = ("pillow_heif", "rawpy")  # Each has one of an edition's low bits.
_EXTRA_BITS = 4
_LEAST_SIDE = 80  # No preset reduces the short side of a strip to more pixels than this.


def edition() -> int:
    """A number that changes when files are read differently, or an optional reader is installed.

    Indexes of cloudindex 0.1 count as edition 0.
    """
    return RULES << _EXTRA_BITS | sum(1 << bit for bit, name in enumerate(_EXTRAS) if _installed(name))


def _installed(name: str) -> bool:
    """As `importlib.util.find_spec`, but without Python's import lock, which Ctrl-C can leave held."""
    if name in sys.modules:
        return sys.modules[name] is not None
    return _can_be_found(name)


@cache  # Looking takes a third of a millisecond, and every file that is read is stamped with the edition.
def _can_be_found(name: str) -> bool:
    return any(finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def was_misread(path: str, edition: int) -> bool:
    """Whether a file that this edition indexed may now give other pixels, another size or another date.

    Only headers are read. They can't tell whether deep data has stray values, so all deep files count.
    """
    if edition >> _EXTRA_BITS >= RULES:
        return False
    try:
        with open_bytes(path) as file, as_image_errors():
            return _misread_by_edition_0(file, file_pages(file))
    except ImageError:
        return True  # Reading it reports the reason, and keeps it in doubt if that may pass.


def _misread_by_edition_0(file: IO[bytes], pages: Sequence[Page]) -> bool:
    page = pages[0]
    notes, profile = page.notes, page.notes.icc_profile
    if (
        page.deep
        or (notes.taken and not notes.taken_is_original)
        or uses_colour_codes(notes)
        or (profile and is_named_srgb(profile) and is_applied(profile))
        or max(page.size) // LONGEST > max(min(page.size) // _LEAST_SIDE, 1)
    ):
        return True
    if page.format == "JPEG":  # A cut file of several scans was accepted, however little was left.
        return not jpeg.read_header(file).in_one_scan and jpeg.END not in read_at(
            file, max(length_of(file) - 64, 0)
        )
    if page.format == "HEIF":  # It was stored at the size of its thumbnail.
        from cloudindex.images.readers.heic import open_heic

        return bool(open_heic(file).info["thumbnails"])
    if page.format == "TIFF":
        return notes.orientation != 1 or not _is_ordinary_tiff(pages)
    if page.format == "WEBP":  # The canvas around a small first frame could be black, where it is clear.
        return page.count > 1
    return page.format == "RAW"


def _is_ordinary_tiff(pages: Any) -> bool:
    """Whether Pillow and tifffile are known to give the same pixels for this kind of 8-bit TIFF."""
    from cloudindex.images.readers.libtiff import has_old_encoding
    from cloudindex.images.readers.tiff_bands import meaning_of

    pyramid = pages.pyramid(0)
    base = pyramid.base
    meaning, bands = meaning_of(base)
    return bool(
        base.offset == base.parent.pages.first.offset
        and not pyramid.levels()
        and len(bands) == base.samplesperpixel
        and (base.samplesperpixel == 1 or base.planarconfig == 1)
        and (base.photometric > 1 or meaning.mode == "L")
        and not has_old_encoding(base)
        and (meaning.mode != "P" or base.colormap.max() > 255)
    )
