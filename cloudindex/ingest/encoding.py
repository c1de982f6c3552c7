"""Stored descriptions to a fit, and to the vectors that the fit gives them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.cache import Cache
from cloudindex.profiles.channel import Models
from cloudindex.profiles.fit import Encoded, Fit, sample_size
from cloudindex.recipe import Pipeline
from cloudindex.store.edit import Edit
from cloudindex.store.records import IMAGE_SPACE, TEXT_SPACE, WINDOW_SPACE, Description, Encoding
from cloudindex.store.view import View
from cloudindex.threads import cores, map_chunks, serial_blas

ENCODED_AT_ONCE = 16, 64  # entries: enough to be worth a thread, and few enough to stay in the cache


class Known(NamedTuple):
    """What learning a fit has computed already, by row."""

    encoded: Mapping[int, Encoded]  # of the sample
    references: Mapping[int, Models]  # of the prototypes


NOTHING_KNOWN = Known({}, {})


def encode_new(
    edit: Edit, cache: Cache, added: Mapping[int, Description], founding: bool, provisional: bool
) -> None:
    """Give the entries of this commit their vectors. Those that found an index also give it its fit."""
    known = NOTHING_KNOWN
    if founding:
        fit, known = learn(edit, cache.pipeline)
        edit.switch(edit.state.generation + 1, fit.save(), provisional)
    else:
        fit = cache.fit(edit)
    for row, encoding in encode(cache.pipeline, fit, added, known).items():
        edit.encode(edit.state.generation, row, encoding)
        if cache.pipeline.preset.words:  # No fit changes this one.
            vector = cache.pipeline.text_vector(added[row].models)
            edit.encode(edit.state.generation, row, Encoding({TEXT_SPACE: vector[None]}))


def learn(view: View, pipeline: Pipeline, named: Sequence[str] | None = None) -> tuple[Fit, Known]:
    """Fit to a sample of the stored entries. The prototypes are drawn, or else `named`."""
    count = len(named) if named else pipeline.recipe.prototypes
    chosen = [view.row(id) for id in named or ()]
    rows = list(dict.fromkeys(chosen + view.drawn(sample_size(pipeline.channels, count))))
    ids = [view.entry(row).id for row in rows[:count]]
    with serial_blas():
        fit, encoded = Fit.learn(pipeline.channels, ids, [view.models(row) for row in rows])
    prototypes = rows[: len(ids)] if fit.stores_references else []
    references = {
        row: {name: each.prototypes[at] for name, each in fit.channels.items()}
        for at, row in enumerate(prototypes)
    }
    return fit, Known(_by_row(rows, encoded), references)


def _by_row(rows: Sequence[int], encoded: Encoded) -> dict[int, Encoded]:
    profiles, details = encoded
    return {
        row: Encoded(profiles[at], None if details is None else details[at]) for at, row in enumerate(rows)
    }


def encode(
    pipeline: Pipeline, fit: Fit, descriptions: Mapping[int, Description], known: Known
) -> dict[int, Encoding]:
    """What a fit derives from each description, by row."""

    def encode_chunk(rows: list[int]) -> list[Encoding]:
        fresh = [row for row in rows if row not in known.encoded]
        computed = _by_row(fresh, fit.encode([descriptions[row].models for row in fresh])) if fresh else {}
        encoded = [computed.get(row) or known.encoded[row] for row in rows]
        profiles = np.array([each.profiles for each in encoded])
        vectors = {IMAGE_SPACE: profiles[:, None]}
        if pipeline.windowed:
            windows = [each.models for row in rows if (each := descriptions[row].windows)]
            vectors[WINDOW_SPACE] = _window_profiles(fit, pipeline.windowed.name, profiles, windows)
        untrained = [row for row in rows if row not in known.references] if fit.stores_references else []
        trained = fit.references([descriptions[row].models for row in untrained]) if untrained else []
        references = dict(zip(untrained, trained, strict=True))
        return [
            Encoding(
                {space: each[at] for space, each in vectors.items()},
                references.get(row) or known.references.get(row),
                encoded[at].details,
            )
            for at, row in enumerate(rows)
        ]

    rows = list(descriptions)
    size = int(np.clip(len(rows) // (4 * cores()), *ENCODED_AT_ONCE))  # so that all threads end together
    return dict(zip(rows, map_chunks(encode_chunk, rows, size), strict=True))


def _window_profiles(fit: Fit, channel: str, profiles: Array, windows: list[Array]) -> Array:
    """For each entry, the whole picture's profile in this channel, and then its windows'."""
    fitted = fit.channels[channel]
    parts = fitted.profiles(np.concatenate(windows)).reshape(len(windows), len(windows[0]), -1)
    return np.concatenate([profiles[:, None, fit.span(channel)] / fitted.weight, parts], axis=1)
