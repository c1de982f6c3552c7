"""The TIFF pages that libtiff decodes whole, since tifffile can't read them or is slower."""

import operator
from typing import IO, Any

import tifffile
from imagecodecs import tiff_decode
from tifffile import COMPRESSION, PHOTOMETRIC

from cloudindex.arrays import Array
from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, READ_WHOLE, length_of, read_at
from cloudindex.images.page import Need, Plan, Raster
from cloudindex.images.readers.quiet import quieten
from cloudindex.images.samples import Meaning, array_raster

MOST_AT_ONCE = 128 << 20  # bytes of samples, as in an A4 scan at 600 dpi. Larger pages are streamed.
OLD_ENCODING_BYTES = 8  # for each pixel: libtiff's RGBA, and our copy
_OLD_COMPRESSIONS = (COMPRESSION.OJPEG, COMPRESSION.NEXT, COMPRESSION.THUNDERSCAN)
_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)  # It converts the others.

quieten("imagecodecs")


def has_old_encoding(directory: Any) -> bool:
    """Whether it has an old scanner's encoding, which tifffile does not read."""
    is_plain_ycbcr = (
        directory.photometric == PHOTOMETRIC.YCBCR
        and directory.samplesperpixel == 3
        and directory.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
    )
    return is_plain_ycbcr or directory.compression in _OLD_COMPRESSIONS


def plan_old_encoding(file: IO[bytes], directory: Any, orientation: int) -> Plan:
    """Have libtiff convert a page to RGB."""

    def load() -> Raster:
        values = _decode(file, directory, asrgb=True)[..., :3]
        mirroring = (orientation - 1) % 4  # libtiff mirrors by it, but does not turn. The caller does both.
        down, across = -1 if mirroring in (2, 3) else 1, -1 if mirroring in (1, 2) else 1
        return array_raster(values[::down, ::across], None)

    return Plan(OLD_ENCODING_BYTES * directory.imagewidth * directory.imagelength + length_of(file), load)


def is_quicker(file: IO[bytes], directory: Any) -> bool:
    """Whether it is an ordinary page in LZW, which libtiff unpacks in about half of tifffile's time."""
    return bool(
        directory.compression == COMPRESSION.LZW
        and directory.photometric in _AS_STORED
        and directory.bitspersample in (8, 16)
        and directory.dtype.kind == "u"
        and directory.shaped[:2] == (1, 1)  # one plane, and no volume
        and directory.nbytes <= MOST_AT_ONCE
        and directory.offset == directory.parent.pages.first.offset
        and not directory.is_tiled
        and all(directory.databytecounts)
        and length_of(file) < 2 * sum(directory.databytecounts) + READ_WHOLE  # libtiff is given all of it.
    )


def plan_samples(file: IO[bytes], directory: Any, meaning: Meaning, bands: list[int], need: Need) -> Plan:
    """Have libtiff give a page's samples as they are stored. The picture is made of these `bands`."""

    def load() -> Raster:
        values = _decode(file, directory, asrgb=False).reshape(directory.shaped[2:])
        used = values if len(bands) == directory.samplesperpixel else values[..., bands]
        return array_raster(used, need.value_range, meaning)

    return Plan(2 * directory.nbytes + length_of(file), load)


def check_not_cut(file: IO[bytes], directory: Any) -> None:
    """Raise if a directory has strips or tiles beyond the end of its file."""
    if max(map(operator.add, directory.dataoffsets, directory.databytecounts), default=0) > length_of(file):
        raise ImageError(CUT_SHORT)


def _decode(file: IO[bytes], directory: Any, asrgb: bool) -> Array:
    check_not_cut(file, directory)
    return tiff_decode(read_at(file, 0), index=directory.index, asrgb=asrgb)
