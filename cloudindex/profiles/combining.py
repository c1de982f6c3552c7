"""Dissimilarities to the prototypes, combined into the vector that is stored and searched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from cloudindex.arrays import Array

NEIGHBOURS = 8


class Combiner(Protocol):
    @property
    def sample_size(self) -> int:
        """How many images `fit` wants, if there are fewer prototypes than that."""

    def fit(self, profiles: Array) -> dict[str, Array]:
        """Learn from profiles (n, p) whose first p rows are the prototypes' own."""

    def combine(self, profiles: Array, fitted: dict[str, Array]) -> Array: ...


@dataclass(frozen=True)
class AsIs:
    """The profile itself, as Lai et al. compare it (eqs. 12 and 13)."""

    sample_size: ClassVar[int] = 0

    def fit(self, profiles: Array) -> dict[str, Array]:
        return {}

    def combine(self, profiles: Array, fitted: dict[str, Array]) -> Array:
        return profiles


@dataclass(frozen=True)
class NeighbourWhitening:
    """Squared distances to unit vectors, with the directions in which neighbours differ played down.

    Landmark MDS turns a profile into `span` coordinates. Mutual neighbours mostly show the same
    thing, so the scatter of their differences stands in for a within-class scatter, and
    discriminant analysis against it picks `dimensions` directions with no labels.
    """

    dimensions: int = 64
    span: int = 160
    sample_size: ClassVar[int] = 2048

    def fit(self, profiles: Array) -> dict[str, Array]:
        among = profiles[: profiles.shape[1]]
        centre = among.mean(axis=0)
        products = -0.5 * (among - centre - among.mean(axis=1, keepdims=True) + among.mean())
        values, vectors = _principal((products + products.T) / 2, self.span)
        kept = values > 1e-4 * max(values[0], 1e-9)  # The rest is the rounding of the prototypes.
        values, projection = values[kept], -0.5 * vectors[:, kept] / np.sqrt(values[kept])
        if len(values) <= self.dimensions - 2:
            return {"centre": centre, "projection": projection, "spread": np.array(among.mean() / 2)}
        centre = profiles.mean(axis=0)
        coordinates = unit((profiles - centre) @ projection)
        directions, total = np.diag(values**-0.175), np.cov(coordinates.T)
        for _ in range(2):
            directions = self._discriminants(coordinates, total, unit(coordinates @ directions))
        return {"centre": centre, "projection": (projection @ directions).astype(np.float32)}

    def _discriminants(self, coordinates: Array, total: Array, current: Array) -> Array:
        count, span = coordinates.shape
        first, second = _mutual_neighbours(current, min(NEIGHBOURS, count // 16))
        differences = coordinates[first] - coordinates[second]
        within = differences.T @ differences
        shrinkage = (0.1 + span / count) * max(within.trace() / span, 1e-9)  # more for a small sample
        whitening = np.linalg.inv(np.linalg.cholesky(within + shrinkage * np.eye(span))).T
        values, vectors = _principal(whitening.T @ total @ whitening, self.dimensions)
        return whitening @ (vectors * values**0.05)

    def combine(self, profiles: Array, fitted: dict[str, Array]) -> Array:
        coordinates = (profiles - fitted["centre"]) @ fitted["projection"]
        combined = np.zeros((len(profiles), self.dimensions))
        combined[:, : coordinates.shape[1]] = coordinates
        if "spread" in fitted:
            # Few prototypes span little. The distance from their span tells a stranger from a
            # member, and a constant keeps distances from the centre through the normalising.
            outside = profiles.mean(axis=1) - fitted["spread"] - np.vecdot(coordinates, coordinates)
            radius = np.sqrt(fitted["spread"]) if coordinates.size else 1.0
            combined[:, -2] = np.hypot(np.sqrt(outside.clip(0)), radius / 100)
            combined[:, -1] = radius
        return unit(combined)


def joining_weights(profiles: Sequence[Array], nominal: Sequence[float]) -> list[float]:
    """A further channel counts for more where its neighbours agree with the first's, as texture's do
    with a network's on surfaces and not on objects. The squares of the weights sum to 1."""
    weights = np.array(nominal)
    if len(profiles) > 1 and len(profiles[0]) > 4 * NEIGHBOURS:
        first, *others = (_neighbours(each, NEIGHBOURS) for each in profiles)
        agreements = [(each[:, None] == first[..., None]).sum() / first.size for each in others]
        weights[1:] *= np.clip(2 * np.array(agreements), 0.6, 1.4)
    return unit(weights).tolist()


def join(profiles: Sequence[Array], weights: Sequence[float]) -> Array:
    return np.hstack(
        [part * weight for part, weight in zip(profiles, weights, strict=True)], dtype=np.float32
    )


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)[..., None]


def _principal(symmetric: Array, count: int) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1][:count].clip(0), vectors[:, ::-1][:, :count]


def _neighbours(vectors: Array, count: int) -> Array:
    """Of unit vectors. Copies are passed over, since they show nothing of how a class varies."""
    similarities = (single := vectors.astype(np.float32)) @ single.T
    similarities[similarities > 0.9999] = -2
    return np.argpartition(similarities, -count, axis=1)[:, -count:]


def _mutual_neighbours(vectors: Array, count: int) -> tuple[Array, Array]:
    nearest = _neighbours(vectors, count)
    first, second = np.repeat(np.arange(len(vectors)), count), nearest.ravel()
    mutual = (first < second) & (nearest[second] == first[:, None]).any(axis=1)
    return first[mutual], second[mutual]
