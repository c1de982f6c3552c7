"""Quick tests by which a search passes over the thumbnails that can't be those of copies."""

from collections.abc import Iterable

import numpy as np

from cloudindex.arrays import Array
from cloudindex.copies.nominate import CONTRAST_SHARE, NOISE, WIDER, key_reach, keys_of, patterns
from cloudindex.copies.orientation import oriented_places
from cloudindex.copies.signature import GREY, LAYOUT, SIDE

KEY_BYTES = 56  # of a row of `screening_keys`

_REACH = WIDER * 1.05  # a little further than nominating goes, so that rounding loses no nominee
_NO_SIGNATURE = np.array((np.nan, np.nan, 0, 0), LAYOUT).tobytes()  # It is near no other.
_AVERAGING = np.full((GREY, 1), 1 / GREY, np.float32)


def joined(signatures: Iterable[bytes | None]) -> bytes:
    """Signatures end to end, with a stand-in for each that is missing."""
    return b"".join([signature or _NO_SIGNATURE for signature in signatures])


def screening_keys(signatures: bytes) -> Array:
    """Each signature's key, and then how far a nominee's can be from it: half floats, viewed as int8."""
    rows = patterns(signatures)
    return np.column_stack([keys_of(rows), _REACH * key_reach(rows)]).astype("<f2").view(np.int8)


def near_by_keys(keys: Array) -> Array:
    """As `may_be_nominated`, but coarser, from screening keys shaped (groups, 1 + others, KEY_BYTES)."""
    values = keys.view("<f2").astype(np.float32)
    gaps = values[:, 1:, :-1] - values[:, :1, :-1]
    return np.vecdot(gaps, gaps) <= np.square(values[:, :1, -1])


def may_be_nominated(signatures: bytes, groups: int) -> Array:
    """Whether each signature may be within `WIDER` of its group's first, shaped (groups, others).

    `signatures` holds groups of equal length. Only the grey pattern is compared, and not colour or
    brightness, so this is a lower bound on `nominate.distances` that takes a third of its time.
    """
    fields = np.frombuffer(signatures, LAYOUT).reshape(groups, -1)
    grey: Array = fields["grey"].astype(np.float32)
    grey -= grey @ _AVERAGING
    grey *= fields["step"][..., None]
    turned = grey[:, 0].take(oriented_places(SIDE), axis=1)
    products = (turned @ grey.mT).max(axis=1)
    energies = np.vecdot(grey, grey)
    first = energies[:, :1]
    allowed = first * ((_REACH * CONTRAST_SHARE) ** 2 - 1) + GREY * (_REACH * NOISE) ** 2
    return (energies - 2 * products < allowed)[:, 1:]
