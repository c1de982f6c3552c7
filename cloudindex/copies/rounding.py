"""Whether a JPEG holds anything that compressing another picture would not give it.

A JPEG rounds each cosine coefficient of each block of brightness to a step that its header names. So every
coefficient of a true copy lies within half a step of its source's, however coarse the copy looks. What lies
further off is *unexplained*: a changed stroke leaves it in one block, and another shot's noise in all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.copies.cells import CELL, among_peers, blocks_of
from cloudindex.copies.compression import Compression, faded_grey

BLOCK = 8  # pixels a side
# A block has changed if what it leaves unexplained is longer than this, and so many times the usual.
# One stroke of grey 7-pixel type leaves 8 or more at quality 75.
CHANGED, TIMES_USUAL = 3.5, 6
_USUAL = 0.95  # Little is unexplained in most blocks, so the usual is a high quantile.
# Levels. Saving at quality 70 before shrinking leaves about 0.8, and a second shot of a grainy scene 2.
NOISE_LIMIT = 1.2
_SAMPLE, _TOO_FEW = 512, 32  # blocks, which measure noise to a few percent; and coefficients, which can't
# Whole levels move a coefficient this far. They move all pixels of a flat block alike, and so its mean more.
_SLACK, _MEAN_SLACK = np.float32(1), np.float32(4)
_FINEST_STEP = 4  # Under finer steps, converting colours moves a coefficient further than rounding does.
# Halving a block weakens each frequency, and folds a fine one onto it, with what rounding did to that.
_ANGLES = np.arange(BLOCK, dtype=np.float32) * np.pi / (2 * BLOCK)
_HALVING = np.diag(np.cos(_ANGLES)) + np.roll(np.diag(np.sin(_ANGLES))[:, ::-1], 1, axis=1)
_STRIP = 1 << 17  # pixels, whose floats stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Jpeg:
    """A JPEG that was decoded as it is stored, whole or at half its size."""

    image: Any  # its file
    compression: Compression
    steps: Array  # those of brightness
    side: int  # of its blocks, in decoded pixels
    pixels: Pixels


@cache
def cosines(side: int = BLOCK) -> Array:
    """From a block's pixels to JPEG's coefficients: (pixels, coefficients). A halved block has the lowest."""
    waves = cv2.dct(np.eye(side, dtype=np.float32), flags=cv2.DCT_ROWS)
    return np.kron(waves, waves) * np.float32(BLOCK / side)


def unexplained(sources: list[Array], grey: Array, jpeg: Jpeg) -> Array:
    """The length of what is unexplained in each whole block, as a share of what a change leaves.

    `sources` are guesses at the grey picture that was compressed, and `grey` is the JPEG's own.
    """
    side = jpeg.side
    # Finer cosines have coarse steps, and depend most on the filter that a picture was shrunk with.
    basis, band = _between(side, 0, side * 5 // BLOCK)
    allowed = _allowed(jpeg)[band]
    lengths = np.concatenate([_beyond(strip @ basis, allowed) for strip in _strips(sources[0], grey, side)])
    suspects = np.flatnonzero(lengths > CHANGED)
    if not len(suspects):
        return lengths / CHANGED
    # Another guess may explain a block; and so may ringing that was clipped at black or white.
    places = np.flatnonzero(lengths)
    found = [centred_blocks(grey, places, side) @ basis]
    if _is_clipped(jpeg, suspects).any():
        faded, gains = faded_grey(jpeg.image, BLOCK // side)
        found.append(centred_blocks(faded, places, side) @ basis * gains[band])
    wanted = [centred_blocks(source, places, side) @ basis for source in sources]
    lengths[places] = np.min([_beyond(one - other, allowed) for one in wanted for other in found], axis=0)
    return lengths / CHANGED


def changed_block(shares: Array, contrast: Array, jpeg: Jpeg) -> float:
    """The largest of those shares, less what is usual among blocks of like `contrast`, given for each cell.

    A copy that was sharpened, or saved twice, has something unexplained at every edge.
    """
    if shares.max() <= 1:
        return float(shares.max())
    peers, usual = among_peers(shares, _of_blocks(contrast, jpeg), _USUAL)
    return float((shares[peers] / np.maximum(TIMES_USUAL * usual, 1)).max())


def new_noise(sources: list[Array], grey: Array, contrast: Array, jpeg: Jpeg, source: Jpeg | None) -> float:
    """The noise that each picture has where the other is smooth, as a share of its limit.

    A copy only loses detail, so one of a true pair has none; unless the `source` is itself a coarse copy.
    """
    contrast = _of_blocks(contrast, jpeg)
    places = np.arange(0, contrast.size, contrast.size // _SAMPLE | 1)
    places = places[~_is_clipped(jpeg, places)]
    quiet = places[np.argsort(contrast.take(places), kind="stable")[: len(places) // 2]]
    basis, band = _between(jpeg.side, 1, 2)
    steps, found = jpeg.steps[band], centred_blocks(grey, quiet, jpeg.side) @ basis

    def noise(guess: Array) -> float:
        wanted = centred_blocks(guess, quiet, jpeg.side) @ basis
        # Noise of variance v puts a coefficient beyond its half step by v / step / 2, on average.
        variances = 2 * steps * np.maximum(np.abs(found - wanted) - (steps + _SLACK) / 2, 0)
        smooth = np.abs(wanted) < steps / 4, np.abs(found) < steps / 4
        return float(math.prod(variances[each].sum() / (each.sum() + _TOO_FEW) for each in smooth) ** 0.25)

    limit = NOISE_LIMIT
    if source:  # Rounding to a step adds a twelfth of its square, which shrinking averages away.
        shrinking = grey.size / jpeg.side**2 / (source.pixels.size / 3 / source.side**2)
        limit = max(limit, float(source.steps[band].mean()) * math.sqrt(shrinking / 12))
    return min(map(noise, sources)) / limit


def centred_blocks(grey: Array, places: Array, side: int = BLOCK) -> Array:
    """The blocks at these places as JPEG takes them, with mid-grey as 0."""
    return blocks_of(grey, places, side) - np.float32(128)


def _allowed(jpeg: Jpeg) -> Array:
    """How far each of a true copy's 64 coefficients may lie from its source's."""
    steps = np.maximum(jpeg.steps, _FINEST_STEP).reshape(BLOCK, BLOCK)
    if jpeg.side < BLOCK:
        steps = _HALVING @ steps @ _HALVING.T
    return steps.ravel() / 2 + np.where(np.arange(steps.size), _SLACK, _MEAN_SLACK)


@cache
def _between(side: int, least: int, most: int) -> tuple[Array, Array]:
    """The cosines whose two frequencies add up to so much, and their places among JPEG's 64."""
    down, across = np.divmod(np.arange(side * side), side)
    chosen = (down + across >= least) & (down + across <= most)
    return np.ascontiguousarray(cosines(side)[:, chosen]), (down * BLOCK + across)[chosen]


def _strips(one: Array, other: Array, side: int) -> Iterator[Array]:
    """The difference of all whole blocks, some rows at a time: (blocks, pixels)."""
    rows = max(_STRIP // one.shape[1] // side, 1) * side
    for top in range(0, len(one) - side + 1, rows):
        blocks = [blocks_of(grey[top : top + rows], None, side) for grey in (one, other)]
        yield cv2.subtract(blocks[0], blocks[1], dtype=cv2.CV_32F)


def _beyond(gaps: Array, allowed: Array) -> Array:
    """The length of what each row has beyond the allowed."""
    beyond = np.abs(gaps)
    beyond -= allowed
    np.maximum(beyond, 0, out=beyond)
    return np.sqrt(np.einsum("ij,ij->i", beyond, beyond))


def _of_blocks(contrast: Array, jpeg: Jpeg) -> Array:
    """The contrast of cells, for each whole block."""
    height, width = jpeg.pixels.shape[:2]
    repeated = contrast.repeat(CELL // jpeg.side, axis=0).repeat(CELL // jpeg.side, axis=1)
    return np.ascontiguousarray(repeated[: height // jpeg.side, : width // jpeg.side])


def _is_clipped(jpeg: Jpeg, places: Array) -> Array:
    values = blocks_of(jpeg.pixels, places, jpeg.side)
    return (values + np.uint8(1)).min(axis=1, initial=2) < 2  # 255 wraps round to 0, and 0 becomes 1.
