"""Which of two near copies of one size has lost less to compression.

A file's quality setting doesn't tell: a JPEG that is saved again at quality 95, or as a PNG, only loses.
But a JPEG's header gives the steps that it was rounded to, so its making can be replayed. If rounding the
other picture in that way gives this one, then this one came later.
"""

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.copies.compression import LOSSLESS, Compression, compressed
from cloudindex.copies.orientation import oriented, undoing
from cloudindex.copies.rounding import BLOCK, centred_blocks, cosines

_BLOCKS = 96  # about how many are looked at
_FINE = np.add.outer(np.arange(BLOCK), np.arange(BLOCK)).ravel() >= 4  # what compression removes first
_REPLAYED = 0.7  # A true replay leaves under this share of the difference, and a false one about all of it.
_ROUNDING = 0.05  # levels a pixel, which converting colours adds to any replay
_CLEARLY_MORE = 1.03  # Turning a picture moves its blocks, which changes their fine detail by less.


def less_lossy(
    grey: Array, ours: Compression, other_grey: Array, theirs: Compression, orientation: int
) -> int:
    """1 if the first has lost less, -1 if the second has, and 0 if nothing tells.

    The grey pictures are whole and as they are stored, and `orientation` lays the first over the second.
    """
    finer = (ours.mean_step < theirs.mean_step) - (ours.mean_step > theirs.mean_step)
    laid = oriented(grey, orientation)
    # Evidence, which has `pages`, was compressed again. That hides the traces.
    if ours.pages or theirs.pages or laid.shape != other_grey.shape or min(grey.shape) < BLOCK:
        return finer
    we_follow, our_detail = _replay(grey, ours, oriented(other_grey, undoing(orientation)))
    they_follow, their_detail = _replay(other_grey, theirs, laid)
    if we_follow and they_follow:
        return -finer  # Rounding a finer copy coarsely gives back its source, but never the reverse.
    if we_follow or they_follow:
        return they_follow - we_follow
    coarser = max(ours, theirs, key=lambda each: each.mean_step)
    if LOSSLESS not in (ours, theirs) or (coarser is not LOSSLESS and coarser.steps is None):
        return finer
    # A lossless file may hold a picture that was compressed before.
    return (our_detail > _CLEARLY_MORE * their_detail) - (their_detail > _CLEARLY_MORE * our_detail)


def earlier_saving(one: Pixels, other: Pixels, compression: Compression, orientation: int) -> int:
    """The same for two JPEGs of one size and quality, from the little that saving again changes."""
    pairs = (oriented(one, orientation), other), (oriented(other, undoing(orientation)), one)
    forwards, backwards = (
        cv2.norm(compressed(source, compression), made, cv2.NORM_L1) for source, made in pairs
    )
    return (forwards < _REPLAYED * backwards) - (backwards < _REPLAYED * forwards)


def _replay(grey: Array, compression: Compression, source: Array) -> tuple[bool, float]:
    """Whether compressing `source` in this way gives `grey`; and how much fine detail `grey` has."""
    own, others = _blocks(grey, source)
    detail = float(np.abs(own @ cosines()[:, _FINE]).sum())
    before = np.abs(own - others).sum()
    if compression.steps is None:
        return bool(compression is LOSSLESS and before == 0), detail
    rounded = np.rint(others @ cosines() / compression.steps) * compression.steps
    after = np.abs(own - np.rint(rounded @ cosines().T).clip(-128, 127)).sum()
    return bool(after <= _REPLAYED * before + _ROUNDING * own.size), detail


def _blocks(*greys: Array) -> list[Array]:
    """The same blocks, spread over the pictures, of each: (blocks, 64), with mid-grey as 0."""
    blocks = (greys[0].shape[0] // BLOCK) * (greys[0].shape[1] // BLOCK)
    count = max(_BLOCKS, blocks // 16)  # A large page is mostly blank, so it gets more.
    places = np.arange(0, blocks, blocks // count | 1)
    return [centred_blocks(grey, places) for grey in greys]
