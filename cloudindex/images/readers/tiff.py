"""TIFF, through tifffile: which of a file's directories are pages, and how each is best read."""

import logging
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from cloudindex.errors import ImageError
from cloudindex.images.formats import MAX_STREAMED_PIXELS, check_size
from cloudindex.images.notes import (
    DATE_DIGITIZED,
    DATE_ORIGINAL,
    DATE_WRITTEN,
    EXIF_DIRECTORY,
    ORIENTATION,
    Notes,
    iso_date,
    read_notes,
)
from cloudindex.images.page import Need, Page, Plan, Raster
from cloudindex.images.readers import libtiff, raw
from cloudindex.images.readers.quiet import quieten
from cloudindex.images.readers.segments import Segments
from cloudindex.images.readers.tiff_bands import meaning_of
from cloudindex.images.samples import SampleRaster, array_raster

logger = logging.getLogger(__name__)

STACK = 256  # A file that starts with so many plain pages is a stack, and the rest are not examined.
MAX_LEVEL_SHARE = 0.75  # A pyramid's levels shrink by more than this at each step.

_XMP, _ICC, _DNG_VERSION = 700, 34675, 50706
_CFA_PATTERNS = (33421, 33422)
_SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_CAMERA_COMPRESSIONS = (32767, 32769, 32770, 32772, 32867, 34713, 65535)  # Sony's, Nikon's, Kodak's...

quieten("tifffile")


def pages(file: IO[bytes], format: str) -> Sequence[Page]:
    """The file's pages, or the one page of a camera's RAW file that is laid out as a TIFF."""
    # These two kinds would have all their directories read at once, in a lighter form that lacks tags.
    tiff = tifffile.TiffFile(file, name="picture.tif", is_scanimage=False, is_lsm=False)
    first = tiff.pages.first
    if _DNG_VERSION in first.tags or any(map(_is_sensor_data, [first, *_children(first)])):
        # LibRaw would print a complaint about a cut file. Makers' own formats may misstate their lengths.
        for directory in [first, *_children(first)] if _DNG_VERSION in first.tags else ():
            libtiff.check_not_cut(file, directory)
        return raw.pages(file, "RAW")
    return TiffPages(file, tiff)


def _children(directory: Any) -> list[Any]:
    try:
        return list(_readable(directory.pages or ())) if directory.subifds else []
    except (ValueError, struct.error) as error:
        logger.debug("a TIFF's broken subdirectory is ignored: %s", error)
        return []


def _readable(directories: Iterable[Any]) -> Iterator[Any]:
    """The directories up to one that is broken or comes again. The pages before it are still good."""
    seen = set()
    try:
        for directory in directories:
            if directory.offset in seen:
                return
            seen.add(directory.offset)
            yield directory
    except (ValueError, struct.error) as error:
        logger.warning("a TIFF is broken after its first %d directories: %s", len(seen), error)


def _is_slide(directory: Any) -> bool:
    """Whether it is from one of the slide scanners that don't mark their levels as reduced."""
    return any(getattr(directory, f"is_{maker}") for maker in ("svs", "ndpi", "scn", "bif", "philips", "qpi"))


def _is_sensor_data(directory: Any) -> bool:
    return (
        directory.photometric in _SENSOR_DATA
        or directory.compression in _CAMERA_COMPRESSIONS
        or any(tag in directory.tags for tag in _CFA_PATTERNS)
    )


@dataclass
class Pyramid:
    """A page's directory, and the directories after it that hold smaller pictures."""

    base: Any
    smaller: list[Any] = field(default_factory=list)

    def levels(self) -> list[Any]:
        """The reduced copies that can stand in for the page."""
        return [each for each in (*self.smaller, *_children(self.base)) if _is_copy(each, self.base)]


def _is_copy(small: Any, base: Any) -> bool:
    share = small.imagewidth / base.imagewidth
    # Rounding each side at each level leaves the shape off by a pixel or two.
    same_shape = abs(small.imagelength - share * base.imagelength) <= 2 * max(
        base.imagelength / base.imagewidth, 1
    )
    alike = (small.dtype, small.samplesperpixel) == (base.dtype, base.samplesperpixel)
    return bool(0 < share <= MAX_LEVEL_SHARE and same_shape and alike and not small.is_mask)


class TiffPages(Sequence[Page]):
    """The pages of a TIFF, without its thumbnails, masks and pyramid levels."""

    def __init__(self, file: IO[bytes], tiff: Any) -> None:
        self._file, self._directories = file, tiff.pages
        self._pyramids: list[Pyramid] = []
        for number, directory in enumerate(_readable(tiff.pages)):
            if number == STACK == len(self._pyramids):
                self._count = len(tiff.pages)
                return
            last = self._pyramids[-1] if self._pyramids else None
            if (
                directory.is_reduced
                or directory.is_mask
                or (last and _is_slide(last.base) and _is_copy(directory, last.base))
            ):
                if last:
                    last.smaller.append(directory)
            else:
                self._pyramids.append(Pyramid(directory))
        if not self._pyramids:  # A thumbnail comes first, and the picture is among its children.
            candidates = [tiff.pages.first, *_children(tiff.pages.first)]
            self._pyramids.append(Pyramid(max(candidates, key=lambda each: each.imagewidth)))
        self._count = len(self._pyramids)

    def __len__(self) -> int:
        return self._count

    def pyramid(self, number: int) -> Pyramid:
        return self._pyramids[number] if number < len(self._pyramids) else Pyramid(self._directories[number])

    def __getitem__(self, number: Any) -> Any:
        pyramid = self.pyramid(number)
        base = pyramid.base
        size = base.imagewidth, base.imagelength
        check_size(*size, MAX_STREAMED_PIXELS)
        if base.dtype is None or base.dtype.kind not in "buif":
            raise ImageError("its samples are not real numbers of a known type: save it as 16-bit or float")
        deep = base.dtype not in (np.uint8, np.bool_)
        return Page("TIFF", size, _notes(base), partial(_plan, self._file, pyramid), self._count, deep)


def _notes(directory: Any) -> Notes:
    tags = directory.tags
    exif = tags.valueof(EXIF_DIRECTORY)
    exif = exif if isinstance(exif, dict) else {}
    found = {
        ORIENTATION: tags.valueof(ORIENTATION),
        DATE_ORIGINAL: exif.get("DateTimeOriginal") or tags.valueof(DATE_ORIGINAL),
        DATE_DIGITIZED: exif.get("DateTimeDigitized") or tags.valueof(DATE_DIGITIZED),
    }
    xmp, profile = tags.valueof(_XMP), tags.valueof(_ICC)
    notes = read_notes(
        found, xmp if isinstance(xmp, bytes | str) else None, profile if isinstance(profile, bytes) else None
    )
    # Scanners and instruments write only this date, which TIFF defines as that of the picture's creation.
    taken = notes.taken or iso_date(tags.valueof(DATE_WRITTEN))
    return notes._replace(taken=taken, taken_is_original=iso_date(exif.get("DateTimeOriginal")) is not None)


def _plan(file: IO[bytes], pyramid: Pyramid, need: Need) -> Plan:
    if libtiff.has_old_encoding(pyramid.base):
        return libtiff.plan_old_encoding(file, pyramid.base, _notes(pyramid.base).orientation)
    meaning, bands = meaning_of(pyramid.base)
    enough = [
        each
        for each in pyramid.levels()
        if each.imagewidth >= need.size[0]
        and each.imagelength >= need.size[1]
        and not libtiff.has_old_encoding(each)
    ]
    level = min(enough, key=lambda each: each.imagewidth, default=None)
    if level is None and need.whole and libtiff.is_quicker(file, pyramid.base):
        return libtiff.plan_samples(file, pyramid.base, meaning, bands, need)
    base = Segments(file, pyramid.base, bands, need.rows)

    def load_base() -> Raster:
        if not base.streamed:
            return array_raster(base.read((0, 0, *base.size)), need.value_range, meaning)
        return SampleRaster(base.read, base.size, base.dtype, meaning, need.value_range, base.rows)

    if level is None:
        return Plan(base.cost, load_base, base.streamed)
    level_meaning, level_bands = meaning_of(level)
    small = Segments(file, level, level_bands, need.rows)
    # Every level takes the range of the full size, so that a region is as bright as its tiles.
    surveyed = need.value_range is None and base.dtype != np.uint8

    def load_level() -> Raster:
        value_range = load_base().value_range if surveyed else need.value_range
        return SampleRaster(small.read, small.size, small.dtype, level_meaning, value_range, small.rows)

    return Plan(small.cost + (base.cost if surveyed else 0), load_level, streamed=True)
