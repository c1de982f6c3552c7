"""Weighted multiple discriminant analysis: the D-step of Wu et al., section 3."""

import numpy as np

from cloudindex.arrays import Array


def discriminants(points: Array, weights: Array, shrinkage: float) -> Array:
    """The directions (d, classes - 1) that best part the classes, each point weighted in each class.

    `shrinkage` adds that share of the mean within-class variance to every direction.
    """
    totals = weights.sum(axis=0)
    means = weights.T @ points / totals[:, None]
    centre = totals @ means / totals.sum()
    between = (means - centre) * np.sqrt(totals)[:, None]
    centred = points - centre
    total = (centred.T * weights.sum(axis=1)) @ centred
    within = total - between.T @ between
    floor = max(shrinkage * np.trace(within), 1e-9 * np.trace(total), 1e-30) / len(within)
    # The between-class scatter has rank classes - 1, so the eigenproblem can be that small.
    solved = np.linalg.solve(within + floor * np.eye(len(within)), between.T)
    directions = solved @ np.linalg.eigh(between @ solved)[1][:, ::-1][:, : min(len(means) - 1, len(within))]
    return directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-30)
