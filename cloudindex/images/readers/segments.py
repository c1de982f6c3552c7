"""Reading any box of a TIFF page from only the segments, strips or tiles, that it touches."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np

from cloudindex.arrays import Array
from cloudindex.boxes import PixelBox
from cloudindex.errors import ImageError
from cloudindex.images.files import CUT_SHORT, length_of, read_at
from cloudindex.images.page import BLOCK_PIXELS
from cloudindex.images.samples import SURVEY_WHOLE

BAND_ROWS = 512  # No block of a wide page is higher, so the strips that cross one are decoded once.
TILE_ROWS = 4  # Blocks are so many tiles high. One row in as many is decoded twice, once the cache is full.
TILE_CACHE_BYTES = 128 << 20


class Segments:
    """The chosen bands of one directory. Segments that were decoded last are kept, for the next box."""

    def __init__(self, file: IO[bytes], directory: Any, bands: list[int], rows: int) -> None:
        self._file, self._directory, self._bands = file, directory, bands
        self.size = width, height = directory.imagewidth, directory.imagelength
        self.dtype = directory.dtype
        planes, depth, _, _, self._samples = directory.shaped
        self._planes = bands if planes > 1 else [0]
        tiled = directory.is_tiled
        self._width = directory.tilewidth if tiled else width
        self._height = directory.tilelength if tiled else directory.rowsperstrip or height
        self._across, down = math.ceil(width / self._width), math.ceil(height / self._height)
        self._in_plane = self._across * down * math.ceil(depth / directory.tiledepth)
        if min(len(directory.dataoffsets), len(directory.databytecounts)) < planes * self._in_plane:
            raise ValueError(f"too few strips or tiles for {width}x{height} pixels")
        self.rows = TILE_ROWS * self._height if tiled else 1
        self._is_plain = (
            (directory.compression, directory.predictor, directory.fillorder) == (1, 1, 1)
            and directory.bitspersample == 8 * self.dtype.itemsize
            and not (tiled or directory.is_subsampled)
        )
        self.streamed = self._is_plain or self._in_plane > 1
        pixel = self._samples * self.dtype.itemsize
        block = 2 * min(BLOCK_PIXELS, width * height) * pixel * len(self._planes)
        if self._is_plain:
            self.cost = block
            return
        segment = self._width * self._height * directory.tiledepth * pixel
        band = min(max(rows, self.rows, BAND_ROWS, SURVEY_WHOLE // width), height)
        kept = min(math.ceil(band / self._height) + 1, down) * self._across * len(self._planes)
        if tiled:
            kept = min(kept, max(TILE_CACHE_BYTES // segment, len(self._planes)))
        # Decoding one more takes its bytes, the decompressor's copy, and one in our byte order.
        self.cost = block + (kept + 2) * segment + min(max(directory.databytecounts), length_of(file))
        self._segment: Callable[[int], Array | None] = lru_cache(kept)(partial(_decode, file, directory))

    def read(self, box: PixelBox) -> Array:
        """The samples in a box, shaped (height, width, bands)."""
        read_plane = self._read_plain if self._is_plain else self._read_segments
        planes = [read_plane(plane, box) for plane in self._planes]
        if len(planes) > 1:
            return np.concatenate(planes, axis=2)
        return planes[0] if len(self._bands) == self._samples else planes[0][..., self._bands]

    def _read_segments(self, plane: int, box: PixelBox) -> Array:
        left, top, right, bottom = box
        values = np.empty((bottom - top, right - left, self._samples), self.dtype)
        for y in range(top - top % self._height, bottom, self._height):
            for x in range(left - left % self._width, right, self._width):
                segment = self._segment(
                    plane * self._in_plane + y // self._height * self._across + x // self._width
                )
                target = values[
                    max(y - top, 0) : y + self._height - top, max(x - left, 0) : x + self._width - left
                ]
                if segment is None:  # Sparse files leave out what is empty.
                    target[:] = self._directory.nodata
                else:
                    target[:] = segment[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
        return values

    def _read_plain(self, plane: int, box: PixelBox) -> Array:
        """Uncompressed rows are read in place, since one strip often holds the whole page."""
        left, top, right, bottom = box
        stored = self.dtype.newbyteorder(self._directory.parent.byteorder)
        values = np.empty((bottom - top, right - left, self._samples), stored)
        pixel, row = self._samples * stored.itemsize, top
        while row < bottom:
            strip, within = divmod(row, self._height)
            count = min(self._height - within, bottom - row) if right - left == self._width else 1
            target = values[row - top : row - top + count]
            if offset := self._directory.dataoffsets[plane * self._in_plane + strip]:
                content = read_at(self._file, offset + (within * self._width + left) * pixel, target.nbytes)
                if len(content) < target.nbytes:
                    raise ImageError(CUT_SHORT)
                target[:] = np.frombuffer(content, stored).reshape(target.shape)
            else:
                target[:] = self._directory.nodata
            row += count
        return values.astype(self.dtype, copy=False)


def _decode(file: IO[bytes], directory: Any, index: int) -> Array | None:
    offset, length = directory.dataoffsets[index], directory.databytecounts[index]
    if not offset or not length:
        return None
    if offset + length > length_of(file):
        raise ImageError(CUT_SHORT)
    content = read_at(file, offset, length)
    jpeg = {"jpegtables": directory.jpegtables, "jpegheader": directory.jpegheader}
    samples, _, _ = directory.decode(content, index, **jpeg)
    return samples[0]  # of a volume, the first slice
