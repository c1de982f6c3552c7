"""The logarithms of many small positive definite matrices, three times as fast as by their eigenvectors.

log x is the integral of (exp(-t) - exp(-x t)) / t over all t > 0, and a sum over values of t that double
gives it to six digits. Each exponential is then the square of the one before, so a matrix needs only a
product for each term. The powers of 1 - x / 2 stand in for them, with weights that are fitted to log x.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from cloudindex.arrays import Array

# The ratio of eigenvalues that the sum covers, and the terms that it needs for that. All but a few pictures
# in a thousand stay within it. Single precision would begin to show beyond.
SPAN, TERMS = 4096, 17
MAX_SIZE = 64  # rows. For larger matrices, eigenvectors are as quick.
_AT_ONCE = 64  # matrices, whose terms stay in the processor's cache
_FLOOR = 1e-12  # keeps fading terms from becoming subnormal numbers, which are slow on some processors


def logarithms(covariances: Array, ridge: float) -> Array:
    """log(C + ridge I) for each C of a stack of positive semidefinite matrices, to about 1e-5."""
    count, size, _ = covariances.shape
    entries = covariances.reshape(count, -1)
    bounds = np.sqrt(np.vecdot(entries, entries)) + ridge  # No eigenvalue is greater.
    covered = (bounds <= SPAN * ridge) & (size <= MAX_SIZE)
    result = np.empty_like(covariances)
    for start in range(0, covered.sum(), _AT_ONCE):
        some = np.flatnonzero(covered)[start : start + _AT_ONCE]
        result[some] = _by_squaring(covariances[some], ridge, bounds[some])
    if not covered.all():
        values, vectors = np.linalg.eigh(covariances[~covered])
        result[~covered] = (vectors * np.log(values.clip(0) + ridge)[:, None]) @ vectors.mT
    return result


def _by_squaring(covariances: Array, ridge: float, bounds: Array) -> Array:
    count, size, _ = covariances.shape
    diagonal = slice(None, None, size + 1)
    first = covariances.reshape(count, -1) * (-0.5 / bounds)[:, None]
    first[:, diagonal] += (1 - 0.5 * ridge / bounds)[:, None]
    terms = np.empty((TERMS, count, size, size), np.float32)
    terms[0] = first.reshape(covariances.shape)
    for before, term in pairwise(terms):
        np.matmul(before, before, out=term)
        term += _FLOOR
    weights, constant = _weights()
    sums = weights @ terms.reshape(TERMS, count, -1).swapaxes(0, 1)
    sums[:, diagonal] += (constant + np.log(bounds))[:, None]
    return sums.reshape(covariances.shape)


@cache
def _weights() -> tuple[Array, float]:
    """What multiplies each term, and what is added, to give log x from 1 / SPAN to 1."""
    x = np.geomspace(1 / SPAN, 1, 200)
    terms = (1 - x[:, None] / 2) ** 2.0 ** np.arange(TERMS)
    fitted = np.linalg.lstsq(np.column_stack([terms, np.ones_like(x)]), np.log(x))[0]
    return fitted[:-1].astype(np.float32), float(fitted[-1])
