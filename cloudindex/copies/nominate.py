"""Nominating near copies by their thumbnails, in any orientation. Only their pixels can confirm them."""

from functools import cache

import numpy as np

from cloudindex.arrays import Array
from cloudindex.copies.orientation import oriented_places
from cloudindex.copies.signature import GREY, LAYOUT, SIDE
from cloudindex.threads import parallel_faiss
from cloudindex.vectors import inverted_file

# Resizing and recompressing move a thumbnail by about 0.7 grey levels plus a share of its contrast.
# Its brightness moves by a larger share, where a sharp filter's overshoot is clipped at black or white.
NOISE, CONTRAST_SHARE, BRIGHTNESS_SHARE = 0.68, 0.14, 0.4
WIDER = 1.3  # Pairs that pixels can judge are nominated this much further out: a wrong one costs only time.
NEIGHBOURS = 6  # that are looked up for each thumbnail
_FREQUENCIES = 5
_ALL_PAIRS = 3000  # Beyond this many thumbnails, an inverted file is quicker than comparing them all.
_PROBES = 4
_CHUNK = 4096
_AVERAGING = np.full(GREY, 1 / GREY, np.float32)


def patterns(signatures: bytes) -> Array:
    """Joined signatures as rows: the thumbnail less its mean, its colours, and its mean.

    They are scaled so that a Euclidean distance is a root mean square, in levels.
    """
    fields = np.frombuffer(signatures, LAYOUT)
    rows = np.empty((len(fields), GREY + 9), np.float32)
    grey: Array = fields["grey"].astype(np.float32)
    means = grey @ _AVERAGING
    grey -= means[:, None]
    np.multiply(grey, fields["step"][:, None] / SIDE, out=rows[:, :GREY])
    np.divide(fields["colour"], SIDE, out=rows[:, GREY:-1], dtype=np.float32)
    rows[:, -1] = fields["low"] + fields["step"] * means
    return rows


def distances(pattern: Array, others: Array) -> Array:
    """From a pattern in each orientation to each of the others: (others, 8). Copying moves one by under 1.

    For many patterns at once, shaped (n, 1, width), `others` is (n, others, width).
    """
    contrast = np.minimum(_energy(pattern[..., :GREY]), _energy(others[..., :GREY]))
    turned = pattern.take(_oriented_places(), axis=-1).reshape(*others.shape[:-2], 8, -1)
    apart = (_energy(pattern[..., :-1]) + _energy(others[..., :-1]))[..., None]
    apart = np.maximum(apart - 2 * (others[..., :-1] @ turned.mT), 0)
    brighter = (pattern[..., -1] - others[..., -1]) ** 2 / (NOISE**2 + BRIGHTNESS_SHARE**2 * contrast)
    return np.sqrt(apart / (NOISE**2 + CONTRAST_SHARE**2 * contrast)[..., None] + brighter[..., None])


def keys_of(patterns: Array) -> Array:
    """Short vectors that no orientation changes: the lowest frequencies' sizes, then colour and mean."""
    sizes = np.abs(patterns[:, :GREY] @ _cosines()).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    rows, columns = np.triu_indices(_FREQUENCIES, 1)
    upper, lower = sizes[:, rows, columns], sizes[:, columns, rows]
    diagonal = np.diagonal(sizes, axis1=1, axis2=2)[:, 1:]
    colour = patterns[:, GREY:-1].reshape(-1, 4, 2).sum(axis=1) / 2
    brightness = (patterns[:, -1:] - 128) * (CONTRAST_SHARE / BRIGHTNESS_SHARE)
    parts = [(upper + lower) / 2**0.5, np.abs(upper - lower) / 2**0.5, diagonal, colour, brightness]
    return np.hstack(parts, dtype=np.float32)


def key_reach(patterns: Array) -> Array:
    """How far another pattern's key can be from that of each of these, if their distance is under 1."""
    return np.sqrt(NOISE**2 + CONTRAST_SHARE**2 * _energy(patterns[..., :GREY]))


def shapes_of(keys: Array) -> Array:
    """Keys without colour, brightness or contrast, at unit length."""
    return keys[:, :-3] / np.sqrt(_energy(keys[:, :-3]) + NOISE**2)[:, None]


def clusters(signatures: Array, threshold: float) -> Array:
    """A number for each row of signatures, shared by those that a chain of nominations joins."""
    count = len(signatures)
    if count < 2:
        return np.arange(count)
    pairs = _nominated_pairs(signatures, threshold)
    numbers = _connected(pairs, count)
    if np.bincount(pairs[:, 0], minlength=1).max() < NEIGHBOURS:
        return numbers
    # A crowd filled its members' lists of neighbours, so look again with one of each cluster.
    return clusters(signatures[np.unique(numbers, return_index=True)[1]], threshold)[numbers]


def _connected(pairs: Array, count: int) -> Array:
    """Number the connected components from 0. SciPy takes longer to import than most indexes take."""
    roots = np.arange(count)
    while len(apart := roots[pairs][roots[pairs[:, 0]] != roots[pairs[:, 1]]]):
        roots[apart.max(axis=1)] = apart.min(axis=1)
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]


def _nominated_pairs(signatures: Array, threshold: float) -> Array:
    keys, reaches = [], []
    for start in range(0, len(signatures), _CHUNK):
        chunk = patterns(signatures[start : start + _CHUNK].tobytes())
        keys.append(keys_of(chunk))
        reaches.append(key_reach(chunk))
    squares, neighbours = _neighbours(np.vstack(keys))
    within = np.sqrt(squares.clip(0)) / np.concatenate(reaches)[:, None] < threshold
    ours, which = np.nonzero(within & (neighbours >= 0) & (neighbours != np.arange(len(signatures))[:, None]))
    pairs = np.column_stack([ours, neighbours[ours, which]])
    nominated = [pairs[:0]]
    for some in np.split(pairs, range(_CHUNK, len(pairs), _CHUNK)) if len(pairs) else ():
        one, other = (patterns(signatures[places].tobytes())[:, None] for places in some.T)
        nominated.append(some[distances(one, other).min(axis=(1, 2)) < threshold])
    return np.vstack(nominated)


def _neighbours(keys: Array) -> tuple[Array, Array]:
    """The squared distances and places of each key's nearest, itself among them."""
    import faiss

    count, width = keys.shape
    if count <= _ALL_PAIRS:
        return parallel_faiss(faiss.knn, keys, keys, min(NEIGHBOURS + 1, count))
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(width), width, round(count**0.5))
    inverted_file.fill(index, keys)
    index.nprobe = _PROBES
    return parallel_faiss(index.search, keys, NEIGHBOURS + 1)


def _energy(values: Array) -> Array:
    return np.vecdot(values, values)


@cache
def _oriented_places() -> Array:
    """Where each value of a pattern but its mean comes from, in each orientation."""
    colours = (2 * oriented_places(2)[:, :, None] + np.arange(2)).reshape(8, -1)
    return np.hstack([oriented_places(SIDE), GREY + colours])


@cache
def _cosines() -> Array:
    waves = np.cos(np.pi / SIDE * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves).T.astype(np.float32)
