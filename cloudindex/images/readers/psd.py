"""The merged picture of a Photoshop file. Pillow's plugin reads only 8 bits, and takes masks for alpha."""

import struct
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
from imagecodecs import packbits_decode

from cloudindex.arrays import Array
from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.formats import check_size
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import Need, Page, Plan, Raster
from cloudindex.images.readers.boxes import Span
from cloudindex.images.samples import Meaning, array_raster

_HEADER = struct.Struct(">12xHIIHH")  # channels, height, width, bits, colour mode
_ICC, _CHANNEL_IDS, _EXIF, _XMP = 1039, 1053, 1058, 1060  # the numbers of those resources
_RAW, _PACKBITS = 0, 1  # compressions
_TYPES = {1: "u1", 8: "u1", 16: ">u2", 32: ">f4"}  # by the bits of a sample
# For each colour mode, ours and its number of bands. Multichannel (7) and duotone (8) show as grey.
_MODES = {0: ("L", 1), 1: ("L", 1), 2: ("P", 1), 3: ("RGB", 3), 4: ("CMYK", 4), 7: ("L", 1), 8: ("L", 1)}
_MODES[9] = "LAB", 3


@dataclass(frozen=True)
class _Planes:
    """The merged picture as it is stored: each channel whole, one after another."""

    start: int
    channels: int
    used: int  # the first so many channels make the picture
    height: int
    width: int
    bits: int

    @property
    def size(self) -> int:
        """The bytes of the used channels, once they are unpacked."""
        return self.used * self.height * -(-self.width * self.bits // 8)


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    channels, height, width, bits, colour_mode = _HEADER.unpack(read_at(file, 0, _HEADER.size))
    check_size(width, height)
    if bits not in _TYPES or colour_mode not in _MODES or channels < _MODES[colour_mode][1]:
        raise ValueError(f"colour mode {colour_mode} with {channels} channels of {bits} bits")
    mode, colours = _MODES[colour_mode]
    palette = _section(file, _HEADER.size)
    resources = _section(file, sum(palette))
    layers = _section(file, sum(resources))
    found = _resources(file, resources)
    # Channels after the colours are saved selections or spot colours, unless the first has the id 0.
    alpha = channels > colours and bits > 1 and not any(found.get(_CHANNEL_IDS, b"")[:4])
    spans_its_type = bits == 16 and mode in ("CMYK", "LAB")
    meaning = Meaning(
        mode,
        alpha,
        inverted=bits == 1 or mode == "CMYK",
        white=65535 if spans_its_type else None,
        exact=spans_its_type,
        palette=np.frombuffer(read_at(file, *palette), np.uint8).reshape(3, -1).T if mode == "P" else None,
    )
    planes = _Planes(sum(layers), channels, colours + alpha, height, width, bits)
    cost = 2 * planes.size + (width * height if bits == 1 else 0)  # as packed, and as unpacked
    notes = read_notes(exif_tags(found.get(_EXIF)), found.get(_XMP), found.get(_ICC))
    load = partial(_load, file, planes, meaning)
    return [Page(format, (width, height), notes, lambda need: Plan(cost, partial(load, need)), deep=bits > 8)]


def _section(file: IO[bytes], start: int) -> Span:
    """The content of the section that starts here, with its length."""
    span = Span(start + 4, int.from_bytes(read_at(file, start, 4)))
    if sum(span) > length_of(file):
        raise ImageError(CUT_SHORT)
    return span


def _resources(file: IO[bytes], section: Span) -> dict[int, bytes]:
    """Those that we use, by number. Each has a signature, its number, a name and content, padded to even."""
    found, position = {}, section.start
    while position + 12 <= sum(section):
        number, name_length = struct.unpack(">4xHB", read_at(file, position, 7))
        content = _section(file, position + 7 + (name_length | 1))
        if number in (_ICC, _CHANNEL_IDS, _EXIF, _XMP):
            found[number] = read_at(file, *content)
        position = sum(content) + content.length % 2
    return found


def _load(file: IO[bytes], planes: _Planes, meaning: Meaning, need: Need) -> Raster:
    values = _unpacked(file, planes).view(_TYPES[planes.bits]).reshape(planes.used, planes.height, -1)
    if planes.bits == 1:
        values = np.unpackbits(values, axis=2, count=planes.width).view(np.bool_)
    elif not values.dtype.isnative:
        values = values.byteswap(inplace=True).view(values.dtype.newbyteorder())
    if meaning.mode == "LAB":  # Its a and b count from the middle of their type, and a TIFF's are signed.
        values[1:3] ^= 1 << (planes.bits - 1)
    return array_raster(values.transpose(1, 2, 0), need.value_range, meaning)


def _unpacked(file: IO[bytes], planes: _Planes) -> Array:
    compression, start = int.from_bytes(read_at(file, planes.start, 2)), planes.start + 2
    content = np.empty(planes.size, np.uint8)
    if compression == _RAW:
        length = file.readinto(content)  # type: ignore[attr-defined]
    elif compression == _PACKBITS:  # The packed length of each row of each channel comes first.
        packed = int(np.frombuffer(file.read(2 * planes.used * planes.height), ">u2").sum())
        start += 2 * planes.channels * planes.height
        if start + packed > length_of(file):
            raise ImageError(CUT_SHORT)
        length = len(packbits_decode(read_at(file, start, packed), out=content.data))
    else:
        raise ValueError(f"compression {compression}")
    if length < planes.size:
        raise ImageError(CUT_SHORT)
    return content
