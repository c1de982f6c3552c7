"""Details: a second vector for each image, which tells it from its look-alikes.

A combined profile keeps the few directions that set classes apart. Details keep every coordinate, and
play down only what varies between the closest pairs, such as two views of one object.
"""

from collections.abc import Sequence

import numpy as np

from cloudindex.arrays import Array
from cloudindex.profiles.combining import Fitted, distance_outside, join, project, unit

_LARGEST = np.iinfo(np.int8).max


def details_of(profiles: Sequence[Array], fitted: Sequence[Fitted], weights: Sequence[float]) -> Array:
    """One row of int8 for each image, from each channel's dissimilarities to the prototypes."""
    joined = join([_in_channel(*each) for each in zip(profiles, fitted, strict=True)], weights)
    peaks = np.abs(joined).max(axis=1, keepdims=True)  # Only directions count, so each row fills the range.
    return np.rint(joined * (_LARGEST / np.maximum(peaks, 1e-9))).astype(np.int8)


def _in_channel(profiles: Array, fitted: Fitted) -> Array:
    coordinates = project(profiles, fitted, fitted["details"])
    # Few prototypes span little, and a stranger's shadow on them may be like anything.
    if "spread" in fitted:
        coordinates = np.column_stack([coordinates, distance_outside(profiles, fitted)])
    return unit(coordinates)


def detail_similarities(queries: Array, details: Array) -> Array:
    """The cosines (b, r) between b queries' details (b, d) and those of r images each (b, r, d)."""
    queries, details = np.asarray(queries, np.float32)[:, None], np.asarray(details, np.float32)
    lengths = np.sqrt(np.vecdot(queries, queries) * np.vecdot(details, details))
    return np.vecdot(details, queries) / np.maximum(lengths, 1)
