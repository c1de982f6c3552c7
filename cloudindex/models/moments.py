"""A cloud's mean and covariance, packed small at any scale of the features."""

import math
from functools import cache

import numpy as np

from cloudindex.arrays import Array
from cloudindex.errors import ArgumentError
from cloudindex.models.model import Batch
from cloudindex.models.outliers import tame

MAX_FEATURES = 256
_UNIT = 32767  # 1 in the packed correlations
# Flat images have no covariance, so a little of how far their means lie apart is counted as one.
_OFFSET_SHARE = 1e-3
_LEAST_VARIANCE = 1e-4  # of a direction, among standardised features: less is rounding, and is not magnified


@cache
def _layout(features: int) -> np.dtype:
    """The correlations are kept as their Cholesky factor: it lies in [-1, 1], and rounding it
    can't make the covariance indefinite."""
    triangle = features * (features + 1) // 2
    return np.dtype(
        [("mean", "<f4", (features,)), ("std", "<f4", (features,)), ("factor", "<i2", (triangle,))]
    )


@cache
def lower_triangle(features: int) -> Array:
    """Indices into a flattened square matrix."""
    return np.flatnonzero(np.tri(features))


def moments_of(points: Array) -> tuple[Array, Array]:
    """The mean and covariance of a cloud, or of each in a stack."""
    count, features = points.shape[-2:]
    if features > MAX_FEATURES:
        raise ArgumentError(
            f"a Gaussian model takes up to {MAX_FEATURES} features, got {features}: "
            "reduce them, or create the index with preset='centroid'"
        )
    centred = points.astype(np.float64)
    mean = centred.sum(axis=-2) / count
    centred -= mean[..., None, :]
    return mean, centred.mT @ centred / count


def pack_moments(mean: Array, covariance: Array) -> Array:
    """The record of a mean and covariance, or of each in a stack."""
    *stack, features = mean.shape
    std = np.sqrt(covariance.diagonal(0, -2, -1))
    correlation = (covariance / (std[..., None] * std[..., None, :] + 1e-300)).reshape(*stack, -1)
    correlation[..., :: features + 1] = 1 + 1e-9
    factor = np.linalg.cholesky(correlation.reshape(covariance.shape)).reshape(*stack, -1)
    packed = np.empty((*stack, 1), _layout(features))
    fields = packed[..., 0]
    fields["mean"], fields["std"] = mean, std
    fields["factor"] = np.rint(factor.take(lower_triangle(features), axis=-1) * _UNIT)
    return packed.view(np.uint8)


def unpack_moments(descriptions: Batch) -> tuple[Array, Array]:
    """Means (n, d), and factors F (n, d, d) of the covariances F F'."""
    packed = np.ascontiguousarray(descriptions)
    features = (math.isqrt(81 + 4 * packed.shape[1]) - 9) // 2  # A record takes d * d + 9 * d bytes.
    fields = packed.view(_layout(features))[:, 0]
    factors = np.zeros((len(fields), features, features))
    factors.reshape(len(fields), -1)[:, lower_triangle(features)] = fields["factor"]
    factors *= fields["std"][:, :, None].astype(np.float64) / _UNIT
    return fields["mean"].astype(np.float64), factors


def whitening(descriptions: Batch) -> Array:
    """The collection's centre, stacked on a matrix that whitens its mean covariance: (d + 1, d).

    Wild clouds are left out. A feature that is constant over the collection, such as colour among grey
    pictures, is ignored.
    """
    means, factors = unpack_moments(descriptions)
    centre = np.median(means, axis=0)
    covariances = factors @ factors.mT
    diagonal = np.arange(len(centre))
    covariances[:, diagonal, diagonal] += _OFFSET_SHARE * (means - centre) ** 2
    variances = covariances[:, diagonal, diagonal]
    # Extremes of single features go first, since they would hide the rest in the test of all together.
    kept = tame(variances.sum(axis=1))
    matrix = _whitening_matrix(covariances[kept].mean(axis=0), centre)
    kept &= tame(np.linalg.norm(matrix.T @ covariances @ matrix, axis=(1, 2)))
    covariance = covariances[kept].mean(axis=0)
    # What varies only among the wild is scaled by them, so that they can still be told apart.
    borrowed = np.minimum(variances.mean(axis=0), covariance.diagonal().max() or np.inf)
    covariance[diagonal, diagonal] += borrowed * ~_varies(covariance.diagonal(), centre)
    return np.vstack([centre, _whitening_matrix(covariance, centre)])


def _varies(variances: Array, centre: Array) -> Array:
    """Which features vary by more than the rounding of single precision."""
    return variances > 1e-10 * variances.max() + 1e-14 * centre**2


def _whitening_matrix(covariance: Array, centre: Array) -> Array:
    varies = _varies(covariance.diagonal(), centre)
    scale = varies / np.sqrt(np.where(varies, covariance.diagonal(), 1))
    values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
    return scale[:, None] * (vectors / np.sqrt(values.clip(0) + _LEAST_VARIANCE)) @ vectors.T


def whiten(descriptions: Batch, scaling: Array) -> tuple[Array, Array]:
    """Means (n, d) and covariances (n, d, d) in the space that `whitening` gave."""
    means, factors = unpack_moments(descriptions)
    factors = scaling[1:].T @ factors
    return (means - scaling[0]) @ scaling[1:], factors @ factors.transpose(0, 2, 1)
