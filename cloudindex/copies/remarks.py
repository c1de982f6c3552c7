"""What a file says beside its pixels that a person would miss: captions, keywords, ratings and a place.

Every format carries these as Exif, XMP or text near one end of the file, so they are found by their bytes.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from cloudindex.images.files import as_image_errors, length_of, open_bytes, read_at

_END = 1 << 18  # bytes at each end that are searched
_LONGEST = 4096  # bytes of a remark that are compared
_PLACE = b"a place"  # Programs round a position differently, so only having one counts.
_EXIF_STARTS = {b"II*\0": "<", b"MM\0*": ">"}
_EXIF_TEXTS = (0x010E, 0x9C9B, 0x9C9C, 0x9C9E)  # the description; and Windows' title, comment and keywords
_EXIF_PLACE, _LATITUDE = 0x8825, 2
_XMP_LISTS = re.compile(rb"<dc:(?:title|description|subject)\b(.{0,%d}?)</dc:" % _LONGEST, re.DOTALL)
_XMP_ITEMS = re.compile(rb">\s*([^<>\s][^<>]*?)\s*</rdf:li>")
_XMP_RATING = re.compile(rb"xmp:Rating\W{1,3}[1-5]")
_PNG_TEXTS = re.compile(rb"Xt(?:Title|Description|Comment|parameters|prompt)\0(?:\0{4})?")


def remarks_of(image: Any) -> set[bytes]:
    """Those of an image which `decode` reads."""
    if isinstance(image, np.ndarray | Image.Image):
        return set()
    with open_bytes(image) as file, as_image_errors():
        ends = read_at(file, 0, _END) + read_at(file, max(length_of(file) - _END, _END))
    remarks = {*_of_exif(ends), *_of_png(ends)}
    if b"<rdf:RDF" in ends:
        remarks.update(item for items in _XMP_LISTS.findall(ends) for item in _XMP_ITEMS.findall(items))
        remarks.update(b"rated " + rating[-1:] for rating in _XMP_RATING.findall(ends))
        remarks.update([_PLACE] * (b"exif:GPSLatitude" in ends))
    return remarks - {b""}


def _of_exif(ends: bytes) -> Iterator[bytes]:
    for signature, order in _EXIF_STARTS.items():
        if (start := ends.find(signature)) < 0:
            continue
        exif = ends[start:]
        with suppress(struct.error):  # Broken Exif says no more.
            tags = _directory(exif, order, struct.unpack_from(order + "4xI", exif)[0])
            for length, at in (tags[tag] for tag in _EXIF_TEXTS if tag in tags):
                text = exif[at : at + min(length, _LONGEST)] if length > 4 else struct.pack(order + "I", at)
                yield text.replace(b"\0", b"").strip()
            if _EXIF_PLACE in tags and _LATITUDE in _directory(exif, order, tags[_EXIF_PLACE][1]):
                yield _PLACE


def _directory(exif: bytes, order: str, start: int) -> dict[int, tuple[int, int]]:
    """Each tag's length, and its value or where that lies."""
    (count,) = struct.unpack_from(order + "H", exif, start)
    entries = struct.iter_unpack(order + "H2xII", exif[start + 2 : start + 2 + 12 * count])
    return {tag: (length, value) for tag, length, value in entries}


def _of_png(ends: bytes) -> Iterator[bytes]:
    for text in _PNG_TEXTS.finditer(ends) if ends.startswith(b"\x89PNG") else ():
        length = int.from_bytes(ends[text.start() - 6 : text.start() - 2])  # of the chunk, after its name
        yield ends[text.end() : text.start() + 2 + min(length, _LONGEST)]
