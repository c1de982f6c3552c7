"""A file as the parts that are indexed, pages and tiles, and any one region of it again."""

import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from cloudindex.boxes import PixelBox
from cloudindex.errors import ArgumentError, ImageError
from cloudindex.images.budget import Claim
from cloudindex.images.decode import decode_page
from cloudindex.images.files import as_image_errors
from cloudindex.images.page import Need, Page, Raster, ValueRange
from cloudindex.images.readers import ImageLike, open_pages
from cloudindex.images.reading import DEFAULT_READING, Reading
from cloudindex.images.render import Picture, need_of, render, rendering_bytes

MAX_PARTS = 100_000  # A file's parts are committed at once, at 2 to 6 KB each.
KEPT_PAGES = 2  # A page of hits mostly shows runs of tiles from one scan, or alternates between two.
KEPT_RANGES = 1024  # pages: far more than a page of hits shows, at 200 bytes each

# Each claim keeps a page and its raster. The latest is last.
_kept: OrderedDict[Hashable, Claim] = OrderedDict()
_ranges: dict[Hashable, ValueRange] = {}  # of streamed pages, whose survey costs more than a region
_loading: dict[Hashable, threading.Lock] = {}


class Location(NamedTuple):
    """Where in its file a picture lies."""

    page: int | None  # from 0; None if the file has one page, or only its first is read
    box: PixelBox | None  # left, top, right and bottom in the upright page; None for the whole page


def tile_boxes(width: int, height: int, tile: int) -> list[PixelBox]:
    """Tiles that cover a page and overlap by half, row by row. The last ones are flush with the edges."""
    return [
        (left, top, min(left + tile, width), min(top + tile, height))
        for top in _starts(height, tile)
        for left in _starts(width, tile)
    ]


def _starts(length: int, tile: int) -> list[int]:
    return [*_inner_starts(length, tile), max(length - tile, 0)]


def _inner_starts(length: int, tile: int) -> range:
    return range(0, length - tile, max(tile // 2, 1))


def _tile_count(page: Page, tile: int | None) -> int:
    return math.prod(len(_inner_starts(side, tile)) + 1 for side in page.size) if tile else 1


def read_parts(
    image: ImageLike, area: float, reading: Reading = DEFAULT_READING
) -> Iterator[tuple[Location, Picture]]:
    """Each part of an image, with its pixels reduced towards `area`.

    A file of more than MAX_PARTS is refused before any is decoded. The file stays open, and its page
    counts against the memory budget, until the iterator ends or is closed.
    """
    with open_pages(image) as pages:
        count = len(pages) if reading.pages else 1
        _check_parts(pages, count, reading.tile)
        for number in range(count):
            page, label = pages[number], number if count > 1 else None
            if reading.tile is None or max(page.size) <= reading.tile:
                yield Location(label, None), decode_page(page, area, reading.value_range)
                continue
            plan = page.plan(Need(page.size, reading.value_range, reading.tile, whole=False))
            with Claim() as claim:
                claim.take(plan.cost + rendering_bytes(_tile_size(page, reading.tile), area))
                raster = plan.load()
                for box in tile_boxes(*page.upright_size, reading.tile):
                    picture = render(page, raster, box, area)
                    claim.paused_at = time.monotonic()
                    yield Location(label, box), picture
                    claim.paused_at = None
                del raster


def _tile_size(page: Page, tile: int) -> tuple[int, int]:
    return min(page.size[0], tile), min(page.size[1], tile)


def _check_parts(pages: Sequence[Page], count: int, tile: int | None) -> None:
    parts = count
    if tile and count <= MAX_PARTS:
        parts = sum(_tile_count(pages[number], tile) for number in range(count))
    if parts > MAX_PARTS:
        raise ImageError(
            f"it would give {parts:,} pages and tiles, and the limit for one file is {MAX_PARTS:,}: "
            "use a larger tile, or split the file"
        )


def read_region(
    image: ImageLike, page: int | None, box: PixelBox | None, area: float, reading: Reading = DEFAULT_READING
) -> Picture:
    """A box of one upright page, or all of it, as bright as `read_parts` gives it.

    A box is clipped to the page. Only the pieces of a TIFF that it touches are read. Other files are
    decoded whole, and if they are given by path the last KEPT_PAGES are kept for the next call.
    """
    key = _key(image, page or 0, reading)
    if box is None or key is None:
        return _read_region(image, page or 0, box, area, reading, key)
    # Threads that want tiles of one page wait for the first to decode it.
    try:
        with _loading.setdefault(key, threading.Lock()):
            claim = _kept.get(key)
            if claim is None or (kept := claim.kept) is None:
                return _read_region(image, page or 0, box, area, reading, key)
            with suppress(KeyError):  # Another thread has just dropped it.
                _kept.move_to_end(key)
    finally:
        _loading.pop(key, None)
    with as_image_errors():
        return render(kept[0], kept[1], _clipped(box, kept[0]), area)


def _key(image: ImageLike, number: int, reading: Reading) -> Hashable | None:
    if not isinstance(image, str | os.PathLike):
        return None
    with as_image_errors():
        path = os.path.abspath(os.path.expanduser(image))
        status = os.stat(path)
    return (
        path,
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
        number,
        reading.value_range,
    )


def _read_region(
    image: ImageLike, number: int, box: PixelBox | None, area: float, reading: Reading, key: Hashable | None
) -> Picture:
    with open_pages(image) as pages:
        if not 0 <= number < len(pages):
            raise ImageError(f"it has no page {number}: its pages are 0 to {len(pages) - 1}")
        page = pages[number]
        box = box and _clipped(box, page)
        value_range = reading.value_range or _ranges.get(key)
        plan = page.plan(need_of(page, box, area, value_range)._replace(whole=box is None))
        keep = bool(box and key and not plan.streamed)
        if keep:  # The next box may be smaller, so only the full size will do.
            plan = page.plan(Need(page.size, value_range, whole=False))
        size = (box[2] - box[0], box[3] - box[1]) if box else page.size
        with Claim() as claim:
            claim.take(plan.cost + rendering_bytes(size, area))
            raster = plan.load()
            picture = render(page, raster, box, area)
            if keep:
                _keep(key, page, raster, plan.cost, claim)
        if key and plan.streamed and raster.value_range:
            if len(_ranges) >= KEPT_RANGES:
                _ranges.clear()
            _ranges[key] = raster.value_range
        return picture


def _keep(key: Hashable, page: Page, raster: Raster, cost: int, claim: Claim) -> None:
    _kept.pop(key, None)
    _kept[key] = claim.hand_over((page, raster), cost)
    for old in list(_kept)[:-KEPT_PAGES]:
        _kept.pop(old, None)


def _clipped(box: PixelBox, page: Page) -> PixelBox:
    width, height = page.upright_size
    left, top, right, bottom = (round(edge) for edge in box)
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    if left >= right or top >= bottom:
        raise ArgumentError(f"the box holds no pixel of the {width}x{height} picture")
    return left, top, right, bottom


def _start_afresh() -> None:
    """Forget the kept pages in a forked child, which may have inherited one of their locks held."""
    _loading.clear()
    _kept.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
