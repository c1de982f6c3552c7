"""Distances for models that are vectors, and the plainest such model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cloudindex.arrays import Array
from cloudindex.models.model import Batch

# In many dimensions, nearly all of a cloud's points lie within this many times their mean squared distance.
ACCEPTED_SPREAD = 1.25


def squared_distances_to(references: Batch) -> Callable[[Batch], Array]:
    """A function from vectors to their squared distances from these, shaped (queries, references)."""
    vectors = np.asarray(references, dtype=np.float64)
    lengths = np.vecdot(vectors, vectors)

    def distances(queries: Batch) -> Array:
        queries = np.asarray(queries, dtype=np.float64)
        squares = (-2 * queries) @ vectors.T
        squares += lengths
        squares += np.vecdot(queries, queries)[:, None]
        return squares.clip(0, out=squares)

    return distances


def soft_acceptance(squared_distances: Array, limit: float) -> Array:
    """Scores that fall from 1 to 0 as distances grow, steeply through a half at the limit."""
    return 1 / (1 + (squared_distances.astype(np.float64) / limit) ** 8)


@dataclass(frozen=True)
class Centroid:
    """The mean of a cloud, under the squared distance. It suits clouds of hundreds of features.

    `parts` divides the features into runs, each given as its length and its weight in the distance.
    It has no effect on clouds of another width.
    """

    parts: tuple[tuple[int, float], ...] = ()
    stores_references: ClassVar[bool] = False

    def describe(self, points: Array) -> Array:
        return points.mean(axis=-2, dtype=np.float64).astype(np.float32)

    def describe_all(self, clouds: Batch) -> Batch:
        return [self.describe(points) for points in clouds]

    def scaling(self, descriptions: Batch) -> Array:
        """The features' medians, which no wild cloud can move, stacked on their weights if there are any."""
        centre = np.sort(descriptions, axis=0)[len(descriptions) // 2]
        weights = np.repeat([weight for _, weight in self.parts], [length for length, _ in self.parts] or 0)
        return np.array([centre, weights], np.float32) if len(weights) == len(centre) else centre

    def as_queries(self, descriptions: Batch, scaling: Array) -> Array:
        centre, weights = scaling if scaling.ndim == 2 else (scaling, 1)
        return (np.asarray(descriptions) - centre) * weights

    def as_references(self, descriptions: Batch, scaling: Array, queries: Batch | None = None) -> Batch:
        return self.as_queries(descriptions, scaling) if queries is None else queries

    def against(self, references: Batch) -> Callable[[Batch], Array]:
        return squared_distances_to(references)

    def acceptance(self, cloud: Array, scaling: Array, points: Array) -> Array:
        varies = np.ptp(cloud, axis=0) > 0  # What a cloud's points all share says nothing about where.
        mean, variance = cloud[:, varies].mean(axis=0), cloud[:, varies].var(axis=0)
        squared_distances = ((points[:, varies] - mean) ** 2).sum(axis=1)
        return soft_acceptance(squared_distances, ACCEPTED_SPREAD * float(variance.sum()) or 1.0)
