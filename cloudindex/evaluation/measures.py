"""Measures of rankings. `relevant[q, r]` says whether query q's hit at rank r + 1 is of its class."""

import numpy as np

from cloudindex.arrays import Array


def precision(relevant: Array, k: int) -> float:
    """Lai et al., eq. 14: the percentage of the first k hits that are of the query's class."""
    return float(100 * relevant[:, :k].mean())


def mean_average_precision(relevant: Array) -> float:
    """In percent, over whole rankings."""
    precisions = relevant.cumsum(axis=1) / np.arange(1, relevant.shape[1] + 1)
    return float(100 * np.mean((precisions * relevant).sum(axis=1) / relevant.sum(axis=1)))


def averaged_median_rank(relevant: Array) -> float:
    """Lai et al., section 4.2.1: the median rank of a query's class, averaged over the queries."""
    return float(np.mean([np.median(np.flatnonzero(ranking)) + 1 for ranking in relevant]))


def relevance(distances: Array, query_labels: Array, labels: Array) -> Array:
    """`relevant` for the rankings that a matrix of distances (queries, images) gives."""
    return labels[np.argsort(distances, axis=1, kind="stable")] == query_labels[:, None]
