"""The pixels of a content, for a comparison. Each function raises ImageError if they can't be had."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2

from cloudindex.arrays import Array
from cloudindex.copies.content import Content
from cloudindex.errors import ImageError
from cloudindex.images.budget import Claim
from cloudindex.images.decode import Picture, decode_page
from cloudindex.images.page import Page, ValueRange
from cloudindex.images.readers import open_pages
from cloudindex.images.render import need_of

MINIATURE = 96  # pixels a side: enough to tell most pages of one template apart


class Decoded(NamedTuple):
    picture: Picture
    is_deep: bool
    can_turn_pages: bool


def image_of(content: Content) -> Any:
    """What its pixels are decoded from."""
    image = content.image() if content.size else None
    if image is None:
        raise ImageError("its file is missing or has changed, and no evidence was kept")
    return image


def decoded(
    value_range: ValueRange | None,
    content: Content,
    area: float,
    page: int = 0,
    upright: bool = True,
    srgb: bool = True,
) -> Decoded:
    """A page of it, reduced towards an area. It may be left as it is stored: not upright, or not in sRGB."""
    with open_pages(image_of(content)) as pages:
        opened = pages[content.page or page]
        size: Sequence[int] = opened.upright_size
        if not page:
            if content.on_disk and size != tuple(content.size or ()):
                raise ImageError("an earlier release misread its size: sync the index")
            size = content.size or size  # Evidence may be smaller than the image that it stands for.
        if opened.notes.sideways and not upright:
            size = size[::-1]
        picture = decode_page(_as_stored(opened, upright, srgb), area, value_range)
        return Decoded(replace(picture, size=(size[0], size[1])), opened.deep, len(pages) > 1)


def miniature_of(picture: Picture) -> Array:
    """Its grey levels, squashed to a square in a way that commutes with mirroring and turning."""
    grey = cv2.cvtColor(picture.pixels, cv2.COLOR_RGB2GRAY)
    square = cv2.resize(grey, (MINIATURE, MINIATURE), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(square, (3, 3), 0)  # since a copy's last row may be a part of a pixel off


def range_of(value_range: ValueRange | None, content: Content, page: int) -> ValueRange:
    """The values that a deep picture's black and white stand for."""
    with open_pages(image_of(content)) as pages, Claim() as claim:
        opened = pages[content.page or page]
        plan = opened.plan(need_of(opened, None, MINIATURE**2, value_range))
        claim.take(plan.cost)
        return plan.load().value_range or (0, 1)


def _as_stored(page: Page, upright: bool, srgb: bool) -> Page:
    notes = page.notes if upright else page.notes._replace(orientation=1)
    return replace(page, notes=notes if srgb else notes._replace(icc_profile=None))
