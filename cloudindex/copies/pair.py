"""Whether two contents are near copies, on every page; and which of them is the better to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cloudindex.arrays import Array
from cloudindex.copies.compression import Compression, compression_of, stored_grey
from cloudindex.copies.content import Content
from cloudindex.copies.decoding import Decoded, image_of, range_of
from cloudindex.copies.loss import earlier_saving, less_lossy
from cloudindex.copies.near import DOUBT, NEAR_AREA, is_saved_again, same_shape, unlikeness
from cloudindex.copies.orientation import followed_by, oriented, undoing
from cloudindex.copies.remarks import remarks_of
from cloudindex.copies.resizing import may_be_enlarged
from cloudindex.copies.rounding import BLOCK, Jpeg
from cloudindex.errors import ImageError
from cloudindex.images.page import ValueRange

_HEADROOM = 3  # The larger picture is decoded at this many times the smaller's area, for filters to act on.
# Decoding at a reduced size can cost a true copy these shares of a limit. It then gets a closer look.
_WORTH_A_CLOSER_LOOK = {"cell": 3, "noise": 2, "block": 5, DOUBT: math.inf}
_CLOSER_AREA = 3 * NEAR_AREA
_RETAGGED = 0.2  # Pictures that were taken at different times are near only if they are this alike.
_SAME_RANGE = 0.02  # the share by which the ranges of two deep pictures may differ
_WHOLE_AREA = 64_000_000  # pixels. Beyond them, which file has lost less is left to its header.
_MOST_ENLARGED = 70  # times the area. A picture that is over 8 times as wide is taken for the original.
_PLAINLY_COARSE = 45  # the mean step of JPEG's quality 60. Cameras never write so coarsely.
# These may hold bands, layers, depth maps or highlights that their picture doesn't show.
_MASTERS = ("RAW", "PSD", "TIFF", "HEIF")

Decode = Callable[[Content, float, int, bool, bool], Decoded]  # `decoded`, given its range of values


class Near(NamedTuple):
    """A pair that is the same picture."""

    share: float  # of its closest limit
    lead: int  # 1 if the first is the better to keep, -1 if the second is, and 0 if nothing tells
    holds_more: tuple[bool, bool]  # whether each may hold something that the other lacks


class _Compared(NamedTuple):
    share: float  # the largest of any limit
    is_doubtful: bool  # whether they are near, and may yet differ by a stroke
    ours: Decoded
    theirs: Decoded


@dataclass(frozen=True)
class _Side:
    """One of a pair. A JPEG is compared as it is stored, where its blocks line up with the pixels."""

    content: Content
    file: Compression
    srgb: bool  # Two JPEGs with one colour profile need no converting.
    decode: Decode

    def at(self, area: float, page: int = 0) -> Decoded:
        if 4 * area > self.content.area:  # It can't be halved. Asked for whole, it is decoded only once.
            area = self.content.area
        return self.decode(self.content, area, page, not self.file.upright, self.srgb)

    @property
    def is_large(self) -> bool:
        """Whether it is compared at a reduced size."""
        return self.content.area >= 4 * NEAR_AREA

    def whole_grey(self) -> Array:
        if self.is_large and self.file.steps is not None:
            return stored_grey(image_of(self.content))
        return cv2.cvtColor(self.at(self.content.area).picture.pixels, cv2.COLOR_RGB2GRAY)


def near_pair(
    one: Content,
    other: Content,
    orientation: int,
    decode: Decode,
    value_range: ValueRange | None,
    ranks: bool,
) -> Near | None:
    """The verdict on the first, in this orientation, and the second. None if they are different pictures.

    Only with `ranks` does it find out which has lost less, and all that either holds beyond the other.
    """
    files = compression_of(image_of(one)), compression_of(image_of(other))
    srgb = not files[0].profile or files[0].profile != files[1].profile
    ours, theirs = _Side(one, files[0], srgb, decode), _Side(other, files[1], srgb, decode)
    orientation = followed_by(files[0].upright, orientation, undoing(files[1].upright))
    if (one.area, -files[0].mean_step) >= (other.area, -files[1].mean_step):
        return _near_in_order(ours, theirs, orientation, value_range, ranks)
    found = _near_in_order(theirs, ours, undoing(orientation), value_range, ranks)
    return found and Near(found.share, -found.lead, found.holds_more[::-1])


def _near_in_order(
    one: _Side, other: _Side, orientation: int, value_range: ValueRange | None, ranks: bool
) -> Near | None:
    """The first is the larger, or else the more finely compressed."""
    share, is_doubtful, ours, theirs = _compare(one, other, orientation, 0, value_range)
    if share > 1:
        return None
    is_in_step = not orientation and ours.picture.size == theirs.picture.size
    is_saved_alike = is_in_step and one.file.has_steps_of(other.file)
    if is_saved_alike and not is_saved_again(ours.picture, theirs.picture, one.file):
        return None
    pages = _pages(one, ours)
    if pages != _pages(other, theirs):
        return None
    if pages > 1 and not (ours.can_turn_pages and theirs.can_turn_pages):
        raise ImageError("only the first frame of each can be compared")
    for page in range(1, pages):
        if (share := max(share, _compare(one, other, orientation, page, value_range).share)) > 1:
            return None
    masters = _is_master(ours), _is_master(theirs)
    is_larger = one.content.area > other.content.area
    lead = int(is_larger) or ours.is_deep - theirs.is_deep or masters[0] - masters[1]
    if not ranks:
        return Near(share, lead, masters)

    dated = bool(ours.picture.taken) - bool(theirs.picture.taken)  # Copying strips dates, and adds none.
    lead = lead or _less_lossy(one, other, orientation, dated) or dated
    remarks = [remarks_of(image_of(side.content)) for side in (one, other)]
    enlarged = is_larger and not dated and _may_be_enlarged(one, other, orientation)
    holds_more = (
        is_doubtful or masters[0] or dated > 0 or bool(remarks[0] - remarks[1]),
        is_doubtful or masters[1] or dated < 0 or bool(remarks[1] - remarks[0]) or enlarged,
    )
    return Near(share, lead, holds_more)


def _pages(side: _Side, first_page: Decoded) -> int:
    return 1 if side.content.page is not None else side.file.pages or first_page.picture.pages


def _is_master(decoded: Decoded) -> bool:
    return decoded.is_deep or decoded.picture.format in _MASTERS


def _compare(
    larger: _Side, smaller: _Side, orientation: int, page: int, value_range: ValueRange | None
) -> _Compared:
    """One page of each, and how they compare."""
    first_area = min(_HEADROOM * smaller.content.area, NEAR_AREA)
    for area, larger_area in ((NEAR_AREA, first_area), (_CLOSER_AREA, _CLOSER_AREA)):
        theirs = smaller.at(area, page)
        ours = larger.at(larger_area, page)
        if ours.picture.pixels.size < theirs.picture.pixels.size:  # Only the larger is shrunk to fit.
            ours = larger.at(theirs.picture.pixels.size / 3, page)
        if not same_shape(ours.picture.size, theirs.picture.size, orientation):
            return _Compared(math.inf, False, ours, theirs)
        jpegs = _jpeg_of(larger, ours), _jpeg_of(smaller, theirs)
        test, share = unlikeness(ours.picture, theirs.picture, orientation, jpegs)
        is_reduced = ours.picture.pixels.size / 3 < min(larger.content.area, _CLOSER_AREA)
        if not (is_reduced and 1 < share < _WORTH_A_CLOSER_LOOK.get(test, 0)):
            break
    is_doubtful = test == DOUBT and share > 1
    share = 1 if is_doubtful else share
    times = ours.picture.taken, theirs.picture.taken
    if all(times) and times[0] != times[1] and share > _RETAGGED:
        return _Compared(math.inf, False, ours, theirs)
    if share <= 1 and ours.is_deep and theirs.is_deep:
        # Each may be stretched to its own range, which hides that one is warmer all over.
        ranges = np.array([range_of(value_range, side.content, page) for side in (larger, smaller)])
        if np.abs(ranges[0] - ranges[1]).max() > _SAME_RANGE * np.ptp(ranges[0]):
            return _Compared(math.inf, False, ours, theirs)
    return _Compared(share, is_doubtful, ours, theirs)


def _jpeg_of(side: _Side, decoded: Decoded) -> Jpeg | None:
    """Its blocks, if it is a JPEG that was decoded whole or at half its size."""
    (width, height), pixels = decoded.picture.size, decoded.picture.pixels
    if side.file.steps is not None and min(width, height) >= BLOCK:
        for factor in (1, 2):
            if pixels.shape[:2] == (math.ceil(height / factor), math.ceil(width / factor)):
                return Jpeg(image_of(side.content), side.file, side.file.steps, BLOCK // factor, pixels)
    return None


def _less_lossy(one: _Side, other: _Side, orientation: int, dated: int) -> int:
    if one.is_large:  # They must be decoded again, whole, unless their headers tell.
        if other.file.mean_step > _PLAINLY_COARSE or one.content.area > _WHOLE_AREA:
            return int(one.file.mean_step < other.file.mean_step)
        if dated:
            return dated
    lead = less_lossy(one.whole_grey(), one.file, other.whole_grey(), other.file, orientation)
    if lead or dated or one.is_large or not one.file.has_steps_of(other.file):
        return lead or dated
    ours, theirs = (side.at(side.content.area).picture.pixels for side in (one, other))
    is_in_step = oriented(ours, orientation).shape == theirs.shape
    return earlier_saving(ours, theirs, one.file, orientation) if is_in_step else 0


def _may_be_enlarged(larger: _Side, smaller: _Side, orientation: int) -> bool:
    if larger.content.area > min(_WHOLE_AREA, _MOST_ENLARGED * smaller.content.area):
        return False
    laid = oriented(smaller.whole_grey(), undoing(orientation))
    return may_be_enlarged(larger.whole_grey(), laid, larger.file)
