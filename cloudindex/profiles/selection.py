"""Choosing prototypes with labels (Lai et al., section 4.1.3).

Each method drops the prototypes whose loss leaves the best precision (eq. 14) of the combined
profiles, until one is left. Inner products are updated as prototypes go, and never recomputed.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from cloudindex.arrays import Array

Selection: TypeAlias = Literal["systematic", "class", "random"]

_BUDGET = 2_000_000  # distances in one step


def selection_order(
    profiles: Array,
    labels: Array,
    method: Selection = "systematic",
    cosine: bool = True,
    subsets: int = 100,
    seed: int = 0,
    keep: int = 1,
) -> Array:
    """Prototypes, the last to be dropped first, so that `order[:n]` is the choice of n >= `keep`.

    `profiles[i, j]` is image i's dissimilarity to image j as a prototype. "systematic" tries each
    prototype. "class" tries `subsets` draws of one from each class, and "random" as many from any.
    """
    criterion, random = _Criterion(profiles, labels, cosine), np.random.default_rng(seed)
    kept = random.permutation(len(labels))  # Ties then favour no class.
    dropped: list[int] = []
    while len(kept) > keep:
        if method == "systematic":
            options = kept[:, None]
        else:
            size = min(len(np.unique(labels)), len(kept) - keep)
            groups = labels[kept] if method == "class" else np.arange(len(kept))
            options = np.array([kept[_one_of_each(groups, random)[:size]] for _ in range(subsets)])
        best = options[np.argmax(criterion.precision_without(options))]
        criterion.drop(best)
        kept = kept[~np.isin(kept, best)]
        dropped = [*best, *dropped]
    return np.array([*kept, *dropped])


def _one_of_each(groups: Array, random: "np.random.Generator") -> Array:
    shuffled = random.permutation(len(groups))
    return shuffled[np.sort(np.unique(groups[shuffled], return_index=True)[1])]


class _Criterion:
    def __init__(self, profiles: Array, labels: Array, cosine: bool) -> None:
        self.profiles, self.cosine = profiles.astype(np.float64), cosine
        self.products = self.profiles @ self.profiles.T
        self.same = labels[:, None] == labels
        self.k = int(np.median(self.same.sum(axis=1)))

    def drop(self, prototypes: Array) -> None:
        self.products -= self.profiles[:, prototypes] @ self.profiles[:, prototypes].T

    def precision_without(self, options: Array) -> Array:
        """For each row of prototypes. One step moves distances little, so when there are many
        options, only each query's nearest images are ranked again."""
        count, lengths = len(self.same), self.products.diagonal()
        width = min(max(_BUDGET // (len(options) * count), 2 * self.k), count)
        near = np.argsort(self._distances(self.products, lengths), axis=1)[:, :width]
        products, same = np.take_along_axis(self.products, near, 1), np.take_along_axis(self.same, near, 1)

        def precisions() -> Iterator[float]:
            for option in options:
                lost = self.profiles[:, option]
                overlap = (
                    lost * lost[near, 0] if len(option) == 1 else np.take_along_axis(lost @ lost.T, near, 1)
                )
                distances = self._distances(products - overlap, (lengths - np.vecdot(lost, lost))[near])
                first = distances <= np.sort(distances, axis=1)[:, self.k - 1, None]
                yield np.count_nonzero(first & same) / np.count_nonzero(first)

        return np.fromiter(precisions(), float)

    def _distances(self, products: Array, lengths: Array) -> Array:
        """Eq. 12 or 13, but for terms that are the same along a query's row."""
        return -products / np.sqrt(lengths.clip(1e-30)) if self.cosine else lengths - 2 * products
