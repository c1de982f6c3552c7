"""Prototypes chosen with the caller's labels."""

from collections.abc import Hashable, Mapping
from typing import get_args

import numpy as np

from cloudindex.cache import Cache
from cloudindex.checks import check_choice, check_integer
from cloudindex.errors import ArgumentError, shown
from cloudindex.profiles.selection import Selection, selection_order
from cloudindex.search.direct import dissimilarities
from cloudindex.store.view import View

MAX_CANDIDATES = 600  # Systematic selection is cubic in them, so a larger set of labels is sampled.


def select(
    cache: Cache, labels: Mapping[str, Hashable], count: int, method: Selection, subsets: int, view: View
) -> list[str]:
    """The ids of the `count` labelled images that best retrieve their classes as prototypes."""
    count, subsets = check_integer("count", count, 2), check_integer("subsets", subsets, 1)
    check_choice("method", method, get_args(Selection))
    if not isinstance(labels, Mapping):
        raise ArgumentError(f"labels must be a dict from id to class; got {type(labels).__name__}")
    if odd := [label for label in labels.values() if not isinstance(label, Hashable)]:
        raise ArgumentError(f"a class is a string, a number or a boolean; got {shown(odd[0])}")
    rows = {id: view.row(id) for id in labels}
    ids = sorted(rows, key=view.name_hash)[:MAX_CANDIDATES]
    codes: dict[Hashable, int] = {}
    classes = np.array([codes.setdefault(labels[id], len(codes)) for id in ids])
    if len(codes) < 2 or count > len(ids):
        raise ArgumentError(
            f"selection needs 2 or more classes, and a count within the {len(ids)} candidates; "
            f"got {len(codes)} and {count}"
        )
    candidates = np.array([rows[id] for id in ids])
    models = [view.models(row) for row in candidates.tolist()]
    profiles = np.hstack(list(dissimilarities(view, cache.fit(view), models, candidates)))
    cosine = cache.pipeline.preset.cosine
    order = selection_order(profiles, classes, method, cosine, subsets, view.state.recipe["seed"], keep=count)
    return [ids[at] for at in order[:count]]
