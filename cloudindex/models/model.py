"""The seam between clouds and profiles."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from cloudindex.arrays import Array

Batch: TypeAlias = Sequence[Array] | Array  # one array for each image; shapes may differ


class Model(Protocol):
    """A way to describe clouds and to compare them. Implementations are frozen dataclasses.

    A dissimilarity may be directed, so an image has two roles: it is the query whose profile is
    wanted, or the reference (a prototype, or any stored image in direct ranking) it is set against.
    """

    @property
    def stores_references(self) -> bool:
        """Whether `as_references` is so slow that direct ranking needs its results stored."""

    def describe(self, points: Array) -> Array:
        """What is stored for a cloud. No fitted scaling touches it, so a re-fit decodes nothing.

        A model that is used for windows also takes a stack of clouds, shaped (windows, n, features).
        """

    def describe_all(self, clouds: Batch) -> Batch:
        """What `describe` gives for each cloud."""

    def scaling(self, descriptions: Batch) -> Array:
        """The feature scaling, fitted to a sample of the collection."""

    def as_queries(self, descriptions: Batch, scaling: Array) -> Batch:
        """Images in the role of queries."""

    def as_references(self, descriptions: Batch, scaling: Array, queries: Batch | None = None) -> Batch:
        """Images in the role of references. `queries` may give the same images as queries, to save work."""

    def against(self, references: Batch) -> Callable[[Batch], Array]:
        """A thread-safe function from queries to their dissimilarities, shaped (queries, references)."""

    def acceptance(self, cloud: Array, scaling: Array, points: Array) -> Array:
        """How far the model of `cloud` accepts each of `points`: 0 to 1, accepted above 0.5."""
