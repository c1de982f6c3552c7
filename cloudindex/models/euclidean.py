"""Distances for models that are vectors, and the plainest such model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cloudindex.arrays import Array
from cloudindex.models.model import Batch


def squared_distances_to(references: Batch) -> Callable[[Batch], Array]:
    vectors = np.asarray(references, dtype=np.float64)
    lengths = np.vecdot(vectors, vectors)

    def distances(queries: Batch) -> Array:
        queries = np.asarray(queries, dtype=np.float64)
        return (np.vecdot(queries, queries)[:, None] + lengths - 2 * (queries @ vectors.T)).clip(0)

    return distances


def soft_acceptance(squared_distances: Array, limit: float) -> Array:
    """Falls from 1 to 0, through a half at the limit."""
    return 1 / (1 + (squared_distances.astype(np.float64) / limit) ** 8)


@dataclass(frozen=True)
class Centroid:
    """The mean of a cloud, under the squared distance. It suits clouds of hundreds of features."""

    stores_references: ClassVar[bool] = False

    def describe(self, points: Array) -> Array:
        return points.mean(axis=-2, dtype=np.float64).astype(np.float32)

    def scaling(self, descriptions: Batch) -> Array:
        return np.mean(descriptions, axis=0)

    def as_queries(self, descriptions: Batch, scaling: Array) -> Array:
        return np.asarray(descriptions) - scaling

    as_references = as_queries

    def against(self, references: Batch) -> Callable[[Batch], Array]:
        return squared_distances_to(references)

    def acceptance(self, cloud: Array, scaling: Array, points: Array) -> Array:
        varies = np.ptp(cloud, axis=0) > 0  # What a cloud's points all share says nothing about where.
        mean, variance = cloud[:, varies].mean(axis=0), cloud[:, varies].var(axis=0)
        return soft_acceptance(
            ((points[:, varies] - mean) ** 2).sum(axis=1), 1.25 * float(variance.sum()) or 1.0
        )
