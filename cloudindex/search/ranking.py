"""Direct ranking (Lai et al., section 3.2): queries against the model of every image."""

from collections.abc import Iterator, Sequence

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.profiles.fit import Fit, Models
from cloudindex.store.view import View
from cloudindex.threads import map_chunks

_READ_AT_ONCE, _COMPARED_AT_ONCE = 2048, 256


def dissimilarities(view: View, fit: Fit, queries: Sequence[Models], rows: Rows) -> Iterator[Array]:
    """Blocks of columns of the matrix D, with a row for each query and a column for each of `rows`."""
    prepared = fit.queries(queries)
    stored = fit.stores_references

    def compare(chunk: Sequence[Models]) -> list[Array]:
        return [fit.dissimilarities(prepared, chunk if stored else fit.references(chunk))]

    for start in range(0, len(rows), _READ_AT_ONCE):
        chunk = rows[start : start + _READ_AT_ONCE].tolist()
        models = [view.references(row) if stored else view.description(row).models for row in chunk]
        yield np.hstack(map_chunks(compare, models, _COMPARED_AT_ONCE))


def rank(view: View, fit: Fit, queries: Sequence[Models], rows: Rows, count: int) -> tuple[Rows, Array]:
    """The `count` least dissimilar of `rows` for each query, and their dissimilarities."""
    best_rows, best, start = np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0)), 0
    for block in dissimilarities(view, fit, queries, rows):
        block_rows = np.broadcast_to(rows[start : start + block.shape[1]], block.shape)
        start += block.shape[1]
        best_rows, best = np.hstack([best_rows, block_rows]), np.hstack([best, block])
        order = np.argsort(best, axis=1, kind="stable")[:, :count]
        best_rows, best = np.take_along_axis(best_rows, order, 1), np.take_along_axis(best, order, 1)
    return best_rows, best
