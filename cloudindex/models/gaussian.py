"""Gaussian models of a cloud, under two dissimilarities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cloudindex.arrays import Array
from cloudindex.models.euclidean import soft_acceptance, squared_distances_to
from cloudindex.models.logarithm import logarithms
from cloudindex.models.model import Batch
from cloudindex.models.moments import lower_triangle, moments_of, pack_moments, whiten, whitening

WHITENING_SAMPLE = 256  # images. Their mean covariance has settled by then.
_SOLVE_ENTRIES = 1 << 20  # of the covariances that one step of eq. 9 holds
_LARGEST_HALF = 6e4  # Half precision overflows just above it.
# A Gaussian's squared Mahalanobis distances average its number of features, d. Nearly all lie
# within 1.5 d, and with very few features, within 3 more.
ACCEPTED_SPREAD, ACCEPTED_MARGIN = 1.5, 3


@dataclass(frozen=True)
class _Gaussian:
    """A cloud's mean and covariance, whitened by the collection's mean covariance."""

    ridge: float  # added to each whitened covariance, so that flat images have finite distances
    stores_references: ClassVar[bool] = False

    def describe(self, points: Array) -> Array:
        return pack_moments(*moments_of(points))

    def describe_all(self, clouds: Batch) -> Batch:
        means, covariances = zip(*map(moments_of, clouds), strict=True)
        return pack_moments(np.array(means), np.array(covariances))

    def scaling(self, descriptions: Batch) -> Array:
        return whitening(descriptions[:WHITENING_SAMPLE])

    def acceptance(self, cloud: Array, scaling: Array, points: Array) -> Array:
        [mean], [covariance] = whiten([self.describe(cloud)], scaling)
        offsets = (points - scaling[0]) @ scaling[1:] - mean
        precision = np.linalg.inv(covariance + self.ridge * np.eye(len(mean)))
        return soft_acceptance(
            np.vecdot(offsets @ precision, offsets), ACCEPTED_SPREAD * len(mean) + ACCEPTED_MARGIN
        )


@dataclass(frozen=True)
class LogEuclidean(_Gaussian):
    """The squared distance between whitened means, plus that between the covariances' logarithms."""

    ridge: float = 0.02  # Fainter variation than this is noise. From 0.003 to 0.15 rank about alike.

    def as_queries(self, descriptions: Batch, scaling: Array) -> Array:
        """Each image as one vector: its mean, and the lower triangle of its covariance's logarithm."""
        means, covariances = whiten(descriptions, scaling)
        count, features = means.shape
        triangle = lower_triangle(features)
        entries = logarithms(covariances, self.ridge).reshape(count, -1).take(triangle, axis=1)
        entries *= np.sqrt(2 - np.eye(features)).take(triangle)  # One below the diagonal stands for two.
        return np.hstack([means, entries])

    def as_references(self, descriptions: Batch, scaling: Array, queries: Batch | None = None) -> Array:
        """The same vectors in half precision, since the prototypes are a sixth of a small index even so."""
        vectors = self.as_queries(descriptions, scaling) if queries is None else queries
        return np.clip(vectors, -_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)

    def against(self, references: Batch) -> Callable[[Batch], Array]:
        return squared_distances_to(references)


@dataclass(frozen=True)
class Mahalanobis(_Gaussian):
    """Lai et al., eq. 9, with the mean of the two covariances as their common one.

    No linear scaling changes it, so whitening stands in for the weights of eq. 1.
    """

    ridge: float = 1e-6  # too small to change the paper's distance

    def as_queries(self, descriptions: Batch, scaling: Array) -> Array:
        """Each mean stacked on its covariance: (n, d + 1, d)."""
        means, covariances = whiten(descriptions, scaling)
        return np.concatenate([means[:, None], covariances + self.ridge * np.eye(means.shape[1])], axis=1)

    def as_references(self, descriptions: Batch, scaling: Array, queries: Batch | None = None) -> Batch:
        return self.as_queries(descriptions, scaling) if queries is None else queries

    def against(self, references: Batch) -> Callable[[Batch], Array]:
        models = np.asarray(references)
        parts = np.array_split(models, min(models.size // _SOLVE_ENTRIES + 1, len(models)))

        def distances(query: Array, others: Array) -> Array:
            offsets = others[:, 0] - query[0]
            common = (others[:, 1:] + query[1:]) / 2
            return np.vecdot(offsets, np.linalg.solve(common, offsets[..., None])[..., 0])

        return lambda queries: np.array([np.hstack([distances(q, part) for part in parts]) for q in queries])
