"""Where each class lies as a whole: a Gaussian for each, all with one covariance.

Neighbours tell whether a label is odd. They are poor at telling how odd, where classes overlap, since a
class that is absent from a neighbourhood may lie just beyond it or far away. These Gaussians know which.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cloudindex.arrays import Array

SHRINKAGE = 0.2  # of the mean variance, added in every direction. From 0.1 to 0.5 did as well.
PRIOR_MEMBERS = 0.01  # A class's mean starts as that of all, which stands for it if it has no other member.


class Spread:
    """Sums over labelled profiles. They take no more memory as more profiles are added."""

    def __init__(self) -> None:
        self._counts: Counter[Hashable] = Counter()
        self._sums: dict[Hashable, Any] = {}
        self._products: Any = 0

    def add(self, keys: Sequence[Hashable], profiles: Array) -> None:
        """Count these profiles, each in the class that has its key."""
        profiles = profiles.astype(np.float64)
        self._counts.update(keys)
        self._products += profiles.T @ profiles
        for key, profile in zip(keys, profiles, strict=True):
            self._sums[key] = self._sums.get(key, 0) + profile

    def log_odds_against(self, keys: Sequence[Hashable], profiles: Array) -> list[float]:
        """For profiles that were added, how much likelier the best class is than their own. It is 0 or more.

        Each is left out of its own class's mean.
        """
        places = {key: place for place, key in enumerate(self._sums)}
        sums, counts = np.array([*self._sums.values()]), np.array([[self._counts[key]] for key in places])
        within = (self._products - sums.T @ (sums / counts)) / max(counts.sum() - len(counts), 1)
        floor = 1e-6 * np.trace(self._products) / counts.sum()  # Classes of copies have no variance.
        ridge = max(SHRINKAGE * np.trace(within), floor, 1e-30) / len(within)
        whitening = np.linalg.inv(np.linalg.cholesky(within + ridge * np.eye(len(within)))).T
        sums = (sums + PRIOR_MEMBERS * sums.sum(axis=0) / counts.sum()) @ whitening
        counts = counts + PRIOR_MEMBERS
        means, odds = sums / counts, []
        for key, profile in zip(keys, profiles @ whitening, strict=True):
            squared, own = np.square(means - profile).sum(axis=1), places[key]
            squared[own] = np.square((sums[own] - profile) / (counts[own] - 1) - profile).sum()
            odds.append(float(squared[own] - squared.min()) / 2)
        return odds
