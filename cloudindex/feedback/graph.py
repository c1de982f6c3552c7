"""The graph of nearest neighbours within a pool of profiles, and spreading marks over it."""

from dataclasses import dataclass

import numpy as np

from cloudindex.arrays import Array

ONE_SIDED = 0.1  # what a link is worth when only one of its ends chose it, as is common between classes
CARRY = 0.9  # the share of what it holds that a point passes on in each step
STEPS = 12  # More did not change the order of a pool.
NEAREST_SHARE = 4  # A point links to at most one in this many, lest a small pool be linked throughout.
SPACING_NEIGHBOURS = 10  # enough for a steady mean, and few enough to stay within a class


def squared_distances_among(points: Array) -> Array:
    """The squared distance between each two of n points, shaped (n, n), in single precision."""
    centred = (points - points[0]).astype(np.float32)  # Small numbers round less.
    squared = centred @ (-2 * centred.T)
    lengths = squared.diagonal() / -2
    squared += lengths
    squared += lengths[:, None]
    return np.maximum(squared, 0, out=squared)


@dataclass(frozen=True, eq=False)
class Graph:
    """Two or more points, each linked to its nearest."""

    squared: Array  # the squared distances between all of them
    spacings: Array  # each one's mean squared distance to its nearest, which is small in a crowd
    links: Array  # their symmetric weights

    @classmethod
    def of(cls, points: Array, neighbours: int) -> "Graph":
        """Link each point to this many of its nearest, or to fewer if the points are few."""
        squared = squared_distances_among(points)
        count = min(neighbours, max(len(points) // NEAREST_SHARE, 1))
        nearest = np.sort(np.partition(squared, count, axis=1)[:, : count + 1], axis=1)[:, 1:]
        chosen = squared <= nearest[:, -1:]
        np.fill_diagonal(chosen, False)
        chosen_by = chosen.T.copy()
        counts = (chosen & chosen_by).view(np.uint8) * np.uint8(1 / ONE_SIDED) + (chosen | chosen_by)
        spacings = nearest[:, :SPACING_NEIGHBOURS].mean(axis=1)
        floor = max(1e-3 * float(spacings.mean()), 1e-12)  # Copies of one picture have no spacing.
        return cls(squared, np.maximum(spacings, floor), counts.astype(np.float32))

    def spread(self, seeds: Array) -> Array:
        """How much of each column of `seeds` reaches each point (Zhou et al., 2004)."""
        degrees = np.maximum(self.links @ np.ones((len(seeds), 1), np.float32), 1)
        reach = start = seeds / np.sqrt(degrees)  # Scaled so, the links need no normalising.
        for _ in range(STEPS):
            reach = CARRY / degrees * (self.links @ reach) + start
        return reach * np.sqrt(degrees)
