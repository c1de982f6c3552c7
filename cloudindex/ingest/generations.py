"""Fitting: when to draw new prototypes, and how a new generation replaces the old."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from cloudindex.arrays import Array
from cloudindex.cache import Cache
from cloudindex.profiles.fit import Encoded, Fit, sample_size
from cloudindex.recipe import Pipeline
from cloudindex.store import columns, keys
from cloudindex.store.edit import Edit
from cloudindex.store.records import IMAGE_SPACE, TEXT_SPACE, WINDOW_SPACE, Description, Encoding, State
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.threads import map_chunks, serial_blas
from cloudindex.vectors.refresh import discard_unused, make_inverted_files

# The share of the fitted entries that must have come or gone before the next fit: after a write, and
# partway through one. Shares keep the cost per image flat.
DRIFT, DRIFT_WHILE_BUILDING = 0.1, 7.0
STAGED_AT_ONCE = 2048  # entries in one commit of a re-fit, which bounds its memory
ENCODED_AT_ONCE = 64  # entries whose matrices stay in the cache together

Known = Mapping[int, Encoded]  # by row: what a fit made of the entries that it learnt from

log = logging.getLogger(__name__)


def fit_is_due(state: State, pipeline: Pipeline, building: bool) -> bool:
    if not any(channel.learns for channel in pipeline.channels):
        return False
    if state.frozen or not state.count or not state.changes:
        return False
    if building:
        return state.changes >= DRIFT_WHILE_BUILDING * state.fitted_count
    return state.provisional or state.changes >= DRIFT * state.fitted_count


def encode_new(
    edit: Edit, cache: Cache, added: Mapping[int, Description], founding: bool, provisional: bool
) -> None:
    """Give the entries of this commit their vectors. Those that found an index also give it its fit."""
    known: Known = {}
    if founding:
        fit, known = _learn(edit, cache.pipeline)
        edit.switch(edit.state.generation + 1, fit.save(), provisional)
    else:
        fit = cache.fit(edit)
    for row, encoding in _encode(cache.pipeline, fit, added, known).items():
        edit.encode(edit.state.generation, row, encoding)
        if cache.pipeline.preset.words:  # No fit changes this one.
            vector = cache.pipeline.text_vector(added[row].models)
            edit.encode(edit.state.generation, row, Encoding({TEXT_SPACE: vector[None]}))


def refit(
    store: Store, pipeline: Pipeline, provisional: bool = False, named: Sequence[str] | None = None
) -> None:
    """Stage a new generation beside the current one, and switch in one commit. Nothing is decoded.

    The prototypes are drawn, or else `named`, which also freezes them.
    """
    generation, rows = store.read(lambda view: (view.state.generation + 1, view.column(columns.IDS)[0]))
    log.info("fitting generation %d of %s to its %d entries", generation, store.path, len(rows))
    fit, known = store.read(partial(_learn, pipeline=pipeline, named=named))

    def stored(chunk: list[int], view: View) -> dict[int, Description]:
        return {row: Description(view.models(row), windows=view.windows(row)) for row in chunk}

    def stage(encodings: Mapping[int, Encoding], edit: Edit) -> None:
        for row, encoding in encodings.items():
            edit.encode(generation, row, encoding)

    for start in range(0, len(rows), STAGED_AT_ONCE):
        descriptions = store.read(partial(stored, rows[start : start + STAGED_AT_ONCE].tolist()))
        store.write(partial(stage, _encode(pipeline, fit, descriptions, known)))
    inverted_files = make_inverted_files(store, pipeline.preset.cosine, generation)

    def switch(edit: Edit) -> None:
        edit.switch(generation, fit.save(), provisional)
        edit.use_inverted_files(inverted_files)
        edit.state.frozen = bool(named)

    store.write(switch)
    clear_old_generations(store)


def clear_old_generations(store: Store) -> None:
    """Delete every generation but the current one, those that a killed writer staged included."""

    def stale(view: View) -> set[int]:
        current = view.state.generation
        starts = b"", keys.number(current + 1)
        found = [key for start in starts for key, _ in islice(view.scan(keys.GENERATIONS, start), 1)]
        return {int.from_bytes(key[:5]) for key in found} - {current}

    while generations := store.read(stale):
        store.write(partial(Edit.clear, prefix=keys.generation(generations.pop()), limit=STAGED_AT_ONCE))
    discard_unused(store)


def _learn(view: View, pipeline: Pipeline, named: Sequence[str] | None = None) -> tuple[Fit, Known]:
    count = len(named) if named else pipeline.recipe.prototypes
    chosen = [view.row(id) for id in named or ()]
    rows = list(dict.fromkeys(chosen + view.drawn(sample_size(pipeline.channels, count))))
    ids = [view.entry(row).id for row in rows[:count]]
    with serial_blas():
        fit, encoded = Fit.learn(pipeline.channels, ids, [view.models(row) for row in rows])
    return fit, _by_row(rows, encoded)


def _by_row(rows: Sequence[int], encoded: Encoded) -> dict[int, Encoded]:
    profiles, details = encoded
    return {
        row: Encoded(profiles[at], None if details is None else details[at]) for at, row in enumerate(rows)
    }


def _encode(
    pipeline: Pipeline, fit: Fit, descriptions: Mapping[int, Description], known: Known
) -> dict[int, Encoding]:
    def encode_chunk(rows: list[int]) -> list[Encoding]:
        fresh = [row for row in rows if row not in known]
        computed = _by_row(fresh, fit.encode([descriptions[row].models for row in fresh])) if fresh else {}
        encoded = [computed.get(row) or known[row] for row in rows]
        profiles = np.array([each.profiles for each in encoded])
        vectors = {IMAGE_SPACE: profiles[:, None]}
        if pipeline.windowed:
            windows = [each.models for row in rows if (each := descriptions[row].windows)]
            vectors[WINDOW_SPACE] = _window_profiles(fit, pipeline.windowed.name, profiles, windows)
        references = (
            fit.references([descriptions[row].models for row in rows]) if fit.stores_references else None
        )
        return [
            Encoding(
                {space: each[at] for space, each in vectors.items()},
                references[at] if references else None,
                encoded[at].details,
            )
            for at in range(len(rows))
        ]

    rows = list(descriptions)
    return dict(zip(rows, map_chunks(encode_chunk, rows, ENCODED_AT_ONCE), strict=True))


def _window_profiles(fit: Fit, channel: str, profiles: Array, windows: list[Array]) -> Array:
    """For each entry, the whole picture's profile in this channel, and then its windows'."""
    fitted = fit.channels[channel]
    parts = fitted.profiles(np.concatenate(windows)).reshape(len(windows), len(windows[0]), -1)
    return np.concatenate([profiles[:, None, fit.span(channel)] / fitted.weight, parts], axis=1)
