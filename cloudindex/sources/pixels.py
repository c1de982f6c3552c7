"""The pixels of a stored entry: from its file while that is as it was indexed, or else from what was kept."""

import os
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cloudindex.boxes import PixelBox
from cloudindex.errors import ImageError
from cloudindex.images.decode import Picture, decode
from cloudindex.images.parts import read_region
from cloudindex.images.reading import Reading
from cloudindex.sources.stamps import digest_at, is_untouched, stamp_of
from cloudindex.store.records import Entry, File, Stamp
from cloudindex.store.view import View


@dataclass(frozen=True, eq=False)
class StoredPicture:
    """Where an entry's pixels are. It is made inside a transaction, and may be read after it."""

    entry: Entry
    path: str | None
    reading: Reading
    evidence: bytes | None  # of the first page, whole, for an image that came without a path
    preview: bytes | None  # of the entry, in an index with regions

    @classmethod
    def of(cls, view: View, entry: Entry, reading: Reading) -> "StoredPicture":
        windows = view.windows(entry.row) if entry.part or not entry.file.parts else None
        evidence = None if entry.page else view.evidence(entry.file)
        return cls(entry, view.path_of(entry.file), reading, evidence, windows.preview if windows else None)

    @property
    def file_is_as_indexed(self) -> bool:
        return self.path is not None and is_as_indexed(self.entry.file, self.path)

    def read(self, area: float, box: PixelBox | None = None) -> Picture:
        """The entry, or any `box` of its page, reduced towards `area` pixels. Its size is the page's."""
        entry, box = self.entry, box or self.entry.tile
        if self.path and self.file_is_as_indexed:
            if box is None and entry.page is None:
                return decode(self.path, area, self.reading)
            return read_region(self.path, entry.page, box, area, self.reading)
        if entry.size and (stand_in := self.evidence or self.preview):
            page = (0, 0, *entry.size)
            covered = page if self.evidence else entry.extent
            return replace(_cut(stand_in, covered, box or page, area), size=entry.size)
        if self.path:
            cause = f"{self.path} is missing or has changed: put it back, or sync"
        else:
            cause = "it was added without them"
        hint = ". An index with regions keeps previews" if entry.size else ""
        raise ImageError(f"this needs the pixels of {entry.id!r:.200}, but {cause}{hint}")


def is_as_indexed(file: File, path: str) -> bool:
    """Whether the content at a path is what was indexed. Only a file that was touched is read, and once."""
    try:
        now = stamp_of(os.stat(path), 0)
        return is_untouched(file.stamp, now) or _digest_while(path, now) == file.digest
    except (OSError, ImageError):
        return False


@lru_cache(maxsize=4096)
def _digest_while(path: str, stamp: Stamp) -> bytes:
    """A file's digest, remembered for as long as it has this stamp."""
    return digest_at(path)


def _cut(encoded: bytes, covered: PixelBox, box: PixelBox, area: float) -> Picture:
    """The part of a stand-in for the page's box `covered` that shows `box`."""
    corner, extent = np.array(covered[:2]), np.subtract(covered[2:], covered[:2])
    shares = ((np.reshape(box, (2, 2)) - corner) / extent).clip(0, 1)
    picture = decode(encoded, area / max(np.prod(shares[1] - shares[0]), 1e-6), Reading())
    size = np.array(picture.pixels.shape[1::-1])
    left, top = np.minimum(np.floor(shares[0] * size), size - 1).astype(int)
    right, bottom = np.maximum(np.ceil(shares[1] * size), (left + 1, top + 1)).astype(int)
    return replace(picture, pixels=np.ascontiguousarray(picture.pixels[top:bottom, left:right]))
