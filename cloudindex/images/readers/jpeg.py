"""JPEG, decoded by Pillow's libjpeg at an eighth, a quarter or half of its size where that will do.

The markers are walked here. Pillow's plugin takes a good part of a small file's time over them, warns
about broken Exif, and treats a cut file as the host's LOAD_TRUNCATED_IMAGES says.
"""

import re
import struct
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import numpy as np
from PIL import Image

from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import ImageRaster, Need, Page, Plan, Raster, Size, image_bytes, made_by_pillow
from cloudindex.images.samples import array_raster, usual_meaning

MAX_MISSING = 0.1  # the share of a cut JPEG's rows that may be lost
END = b"\xff\xd9"

_START_OF_SCAN, _APP1, _APP2 = 0xDA, 0xE1, 0xE2
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE, _LOSSLESS = (0xC2, 0xC6, 0xCA, 0xCE), (0xC3, 0xC7, 0xCB, 0xCF)
_NO_LENGTH = frozenset((0x00, 0x01, *range(0xD0, 0xDA)))
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


@dataclass
class Header:
    """What the markers before the first scan say."""

    frame_marker: int = 0
    bits: int = 8
    size: Size = (0, 0)
    sampling: bytes = b""  # for each component, its samples across and down, in four bits each
    in_one_scan: bool = True
    scan_start: int = 0
    exif: bytes = b""
    xmp: bytes = b""
    icc_pieces: list[bytes] = field(default_factory=list)

    @property
    def progressive(self) -> bool:
        return self.frame_marker in _PROGRESSIVE


def page(file: IO[bytes]) -> Page:
    """The first picture in a JPEG. Any others are previews, depth maps or gain maps."""
    header = read_header(file)
    check_size(*header.size)
    icc_profile = b"".join(piece[2:] for piece in sorted(header.icc_pieces))
    notes = read_notes(exif_tags(header.exif), header.xmp, icc_profile)
    return Page("JPEG", header.size, notes, partial(_plan, file, header), deep=header.bits > 8)


def read_header(file: IO[bytes]) -> Header:
    """Walk the markers up to the first scan."""
    header, position = Header(), 2
    while len(start := read_at(file, position, 4)) == 4:
        marker = start[1]
        if start[0] != 0xFF or marker == 0xFF or marker in _NO_LENGTH:  # padding, or junk between markers
            ahead = read_at(file, position + 1, 4096)
            found = re.search(rb"\xff[^\xff\0]", ahead)
            position += 1 + (found.start() if found else max(len(ahead) - 1, 0))
            continue
        length = max(start[2] << 8 | start[3], 2)
        if marker == _START_OF_SCAN:
            if len(header.sampling) not in _MODES:
                raise ValueError("no frame of 1, 3 or 4 components")
            header.in_one_scan = not header.progressive and file.read(1) == bytes([len(header.sampling)])
            header.scan_start = position
            return header
        if marker in _FRAMES or marker in (_APP1, _APP2):
            _note_segment(header, marker, file.read(length - 2))
        position += 2 + length
    raise ImageError(CUT_SHORT)


def _note_segment(header: Header, marker: int, content: bytes) -> None:
    if marker in _FRAMES:
        header.bits, height, width = struct.unpack_from(">BHH", content)
        header.frame_marker, header.size, header.sampling = marker, (width, height), content[7::3]
    elif content.startswith(b"Exif\0\0"):
        header.exif += content[6:]
    elif content.startswith(_XMP):
        header.xmp = content
    elif content.startswith(b"ICC_PROFILE\0"):
        header.icc_pieces.append(content[12:])


def _plan(file: IO[bytes], header: Header, need: Need) -> Plan:
    width, height = header.size
    cost = 2 * length_of(file)  # A cut file is copied, to give it an end.
    if not header.in_one_scan:  # libjpeg then holds every coefficient, in two bytes.
        samples = [(each >> 4) * (each & 15) for each in header.sampling]
        cost += 2 * width * height * sum(samples) // max(*samples, 1)
    if header.bits != 8:
        return Plan(cost + 2 * width * height * len(header.sampling), partial(_load_deep, file, header, need))
    most = 1 if header.frame_marker in _LOSSLESS else min(width // need.size[0], height // need.size[1])
    scale = 8 if most >= 8 else 4 if most >= 4 else 2 if most >= 2 else 1
    size = -(-width // scale), -(-height // scale)
    return Plan(
        cost + image_bytes(_MODES[len(header.sampling)], size), partial(_load, file, header, size, scale)
    )


def _load(file: IO[bytes], header: Header, size: Size, scale: int) -> Raster:
    mode, content = _MODES[len(header.sampling)], read_at(file, 0)
    image = made_by_pillow(size, partial(Image.new, mode, size, None))
    options = ("CMYK;I" if mode == "CMYK" else mode, "", scale, 0)  # Adobe's inks are stored inverted.
    try:
        image.frombytes(content, "jpeg", *options)
    except ValueError:
        if not header.in_one_scan and not _reaches_last_scan(content, header):
            raise ImageError("the JPEG is cut short: it ends before its last scan") from None
        image.frombytes(content + END, "jpeg", *options)
        if (lost := _lost_share(image)) > MAX_MISSING:
            raise ImageError(f"the JPEG is cut short: {lost:.0%} of it is missing") from None
    return ImageRaster(image)


def _load_deep(file: IO[bytes], header: Header, need: Need) -> Raster:
    """Medical and scientific cameras write 12 bits, which Pillow's libjpeg does not read."""
    from imagecodecs import jpeg8_decode

    content = read_at(file, 0)
    if content.find(END, header.scan_start) < 0:
        raise ImageError(CUT_SHORT)
    values = jpeg8_decode(content)
    return array_raster(values, need.value_range, usual_meaning(values, 2**header.bits - 1))


def _lost_share(image: Image.Image) -> float:
    """libjpeg fills the rows that it has no data for with mid-grey."""
    for lost in range(image.height):
        row = np.asarray(image.crop((0, image.height - 1 - lost, image.width, image.height - lost)))
        if row.min() < 127 or row.max() > 128:
            return lost / image.height
    return 1.0


def _reaches_last_scan(content: bytes, header: Header) -> bool:
    """Whether the scans that have begun bring the last bit of every coefficient of every component."""
    finished: set[tuple[int, int]] = set()
    # Coded data never holds the bytes of a marker.
    for scan in re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e]").finditer(content, header.scan_start):
        fields = content[scan.end() : scan.end() + scan[0][3] - 2]
        if len(fields) == scan[0][3] - 2 and not fields[-1] & 15:
            first, last = fields[-3:-1]
            finished.update((each, index) for each in fields[1:-3:2] for index in range(first, last + 1))
    return len(finished) >= 64 * len(header.sampling)
