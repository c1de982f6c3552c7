"""A tiny thumbnail that no fit changes, for nominating copies."""

import math
import struct
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from cloudindex.arrays import Array
from cloudindex.images.resample import shrunk_if_large

SIDE = 16
GREY = SIDE * SIDE
# Grey levels are stored across the thumbnail's own range, so that faint textures keep their detail.
LAYOUT = np.dtype([("low", "<f4"), ("step", "<f4"), ("colour", "<f2", 8), ("grey", "u1", GREY)])

_HEADER = struct.Struct("<2f8e")  # the layout's fields before the grey levels
_TONE_LEVELS, _TONE_SHARE = (
    3,
    0.04,
)  # Copying moves one level of a thumbnail by less, with a share of its range.
_LUMA_AND_CHROMA = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


def signature(pixels: Array) -> bytes:
    return signatures_of([pixels])[0]


def signatures_of(pictures: Sequence[Array]) -> list[bytes]:
    """The `signature` of each picture. Many at once share the small steps, which cost the most."""
    stack = np.array([_thumbnail(pixels) for pixels in pictures])
    grey = stack[..., 0].reshape(-1, GREY)
    quarters = cv2.resize(stack.reshape(-1, SIDE, 3), (2, 2 * len(stack)), interpolation=cv2.INTER_AREA)
    fields = np.empty(len(pictures), LAYOUT)
    low = fields["low"] = grey.min(axis=1)
    step = fields["step"] = np.maximum((grey.max(axis=1) - low) / 255, 1e-6)
    fields["colour"] = quarters[..., 1:].reshape(len(stack), -1)
    fields["grey"] = (grey - low[:, None]) / step[:, None] + 0.5
    return [each.tobytes() for each in fields]


def _thumbnail(pixels: Array) -> Array:
    values = shrunk_if_large(pixels, 8 * SIDE, 8 * SIDE)
    return cv2.transform(cv2.resize(values, (SIDE, SIDE), interpolation=cv2.INTER_AREA), _LUMA_AND_CHROMA)


def thumbnails(signatures: bytes) -> Array:
    """Joined signatures as vectors whose Euclidean distance is an RMS difference in grey levels."""
    fields = np.frombuffer(signatures, LAYOUT)
    grey = fields["grey"] * fields["step"][:, None] + fields["low"][:, None]
    return np.concatenate([grey, fields["colour"]], axis=1, dtype=np.float32) / SIDE


def any_of_like_tone(signature: bytes, others: Iterable[bytes | None]) -> bool:
    """Whether any has about its darkest and lightest level and its mean colour, as every near copy does.

    For the few candidates of a query, this is several times quicker than any call to numpy.
    """
    low, step, *colour = _HEADER.unpack_from(signature)
    reach = _TONE_LEVELS + _TONE_SHARE * 255 * step
    for other in filter(None, others):
        its_low, its_step, *its_colour = _HEADER.unpack_from(other)
        darker, wider = its_low - low, 255 * (its_step - step)
        if abs(darker) <= reach and abs(darker + wider) <= reach:
            tints = (sum(its_colour[at::2]) - sum(colour[at::2]) for at in (0, 1))
            if max(map(abs, tints)) / 4 <= _TONE_LEVELS:
                return True
    return False


def joined_signature(size: Sequence[int], tiles: Sequence[tuple[Sequence[int], bytes]]) -> bytes:
    """The signature of a page of this size, put together from its tiles' boxes and signatures."""
    left, top, right, bottom = tiles[0][0]
    # Few tiles are drawn large, so that rounding their places costs little.
    scale = (4 * SIDE if len(tiles) < 1000 else SIDE / 4) / max(right - left, bottom - top)
    page = np.zeros((math.ceil(size[1] * scale), math.ceil(size[0] * scale), 3), np.float32)
    for box, tile in tiles:
        left, top, right, bottom = (math.ceil(edge * scale) for edge in box)
        grey, colour = np.split(thumbnails(tile)[0] * SIDE, [GREY])
        values = np.dstack([grey.reshape(SIDE, SIDE), colour.reshape(2, 2, 2).repeat(8, 0).repeat(8, 1)])
        if right > left and bottom > top:
            drawn = cv2.resize(values, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
            page[top:bottom, left:right] = drawn
    return signature(cv2.transform(page, np.linalg.inv(_LUMA_AND_CHROMA)))
