"""Fitting: when to draw new prototypes, and how a new generation replaces the old.

The next generation is *staged* beside the current one, in the order of the rows, and one commit switches
to it. In a large index, small writes each stage a share, so that none of them has to wait for it all.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby, islice

from cloudindex.ingest.encoding import NOTHING_KNOWN, Known, encode, learn
from cloudindex.profiles.fit import Fit, sample_size
from cloudindex.recipe import Pipeline
from cloudindex.store import keys
from cloudindex.store.edit import Edit
from cloudindex.store.packing import unpack
from cloudindex.store.records import Description, Encoding, State
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.vectors.refresh import discard_unused, make_inverted_files

# The share of the fitted entries that must have come or gone before the next fit: after a write, and
# partway through one. Shares keep the cost per image flat.
DRIFT, DRIFT_WHILE_BUILDING = 0.1, 7.0
STAGED_AT_ONCE = 2048  # entries in one commit of a re-fit, which bounds its memory
CLEARED_AT_ONCE = 8192  # records of an old generation in one commit, which takes a few hundredths of a second

log = logging.getLogger(__name__)


def refresh_fit(store: Store, pipeline: Pipeline, written: int, building: bool, whole: bool) -> None:
    """Do a write's share of any re-fit that is due or under way, or else the `whole` of it.

    `written` is how many entries the write has added and removed. Its share is about as much work as
    learning a fit, and more in proportion, so that a re-fit always ends before the next is due.
    """
    state = store.read(lambda view: view.state)
    under_way = state.staged_until is not None and state.count and not building
    if not under_way and not _is_due(state, pipeline, building):
        return
    share = sample_size(pipeline.channels, pipeline.recipe.prototypes) + round(written / DRIFT)
    if building or state.provisional or share >= state.count or (whole and not under_way):
        refit(store, pipeline, provisional=building)
    elif under_way:
        _go_on(store, pipeline, state.count if whole else share)
    else:
        store.write(partial(Edit.stage, fit=_begin(store, pipeline)[0].save()))
    if whole:
        clear_old_generations(store, wholly=True)


def _is_due(state: State, pipeline: Pipeline, building: bool) -> bool:
    if not any(channel.learns for channel in pipeline.channels):
        return False
    if state.frozen or not state.count or not state.changes:
        return False
    if building:
        return state.changes >= DRIFT_WHILE_BUILDING * state.fitted_count
    return state.provisional or state.changes >= DRIFT * state.fitted_count


def refit(
    store: Store, pipeline: Pipeline, provisional: bool = False, named: Sequence[str] | None = None
) -> None:
    """Make a new generation now, in place of any that is under way. Nothing is decoded.

    The prototypes are drawn, or else `named`, which also freezes them.
    """
    fit, known = _begin(store, pipeline, named)
    _stage(store, pipeline, fit, known, store.read(lambda view: view.state.count))
    _switch(store, pipeline, fit, provisional, frozen=bool(named))
    clear_old_generations(store, wholly=True)


def _begin(store: Store, pipeline: Pipeline, named: Sequence[str] | None = None) -> tuple[Fit, Known]:
    """Learn the next generation's fit, and make room for it."""
    state = store.read(lambda view: view.state)
    log.info("fitting generation %d of %s to its %d entries", state.generation + 1, store.path, state.count)
    learnt = store.read(partial(learn, pipeline=pipeline, named=named))
    if state.staged_until is not None:
        store.write(Edit.abandon_staged)
    clear_old_generations(store, wholly=True)
    return learnt


def _go_on(store: Store, pipeline: Pipeline, count: int) -> None:
    """Stage `count` more entries of the generation that is under way, and switch if they were the last."""
    saved = store.read(
        lambda view: unpack(view.require(keys.generation(view.state.generation + 1, keys.FIT)))
    )
    fit = Fit.load(pipeline.channels, saved)
    _stage(store, pipeline, fit, NOTHING_KNOWN, count)
    if not store.read(lambda view: _rows_from(view, view.state.staged_until or 0, 1)):
        _switch(store, pipeline, fit, provisional=False, frozen=False)


def _stage(store: Store, pipeline: Pipeline, fit: Fit, known: Known, count: int) -> None:
    """Give the next generation the encodings of the first `count` entries that it lacks."""

    def stored(view: View) -> dict[int, Description]:
        rows = _rows_from(view, start, min(count, STAGED_AT_ONCE))
        return {row: Description(view.models(row), windows=view.windows(row)) for row in rows}

    def put(encodings: Mapping[int, Encoding], edit: Edit) -> None:
        for row, encoding in encodings.items():
            edit.encode(edit.state.generation + 1, row, encoding)
        if edit.state.staged_until is not None:  # Otherwise a kill abandons this generation.
            edit.state.staged_until = start

    start = store.read(lambda view: view.state.staged_until or 0)
    while count and (descriptions := store.read(stored)):
        start, count = max(descriptions) + 1, count - len(descriptions)
        store.write(partial(put, encode(pipeline, fit, descriptions, known)))


def _rows_from(view: View, start: int, count: int) -> list[int]:
    rows = (int.from_bytes(key[:5]) for key, _ in view.scan(keys.DESCRIPTIONS, keys.number(start)))
    return [row for row, _ in islice(groupby(rows), count)]


def _switch(store: Store, pipeline: Pipeline, fit: Fit, provisional: bool, frozen: bool) -> None:
    generation = store.read(lambda view: view.state.generation + 1)
    inverted_files = make_inverted_files(store, pipeline.preset.cosine, generation)

    def switch(edit: Edit) -> None:
        state = edit.state
        unseen = 0 if state.staged_until is None else state.changes - state.staged_changes
        edit.switch(generation, fit.save(), provisional)
        edit.use_inverted_files(inverted_files)
        state.frozen, state.changes = frozen, unseen

    store.write(switch)
    discard_unused(store)


def clear_old_generations(store: Store, wholly: bool = False) -> None:
    """Delete any generation that was abandoned or left by a killed writer, and a share of the past ones."""

    def first_from(start: int, view: View) -> int | None:
        found = view.scan(keys.GENERATIONS, keys.number(start))
        return next((int.from_bytes(key[:5]) for key, _ in found), None)

    def clear(generation: int) -> None:
        store.write(partial(Edit.clear, prefix=keys.generation(generation), limit=CLEARED_AT_ONCE))

    state = store.read(lambda view: view.state)
    unused = state.generation + (1 if state.staged_until is None else 2)
    while abandoned := store.read(partial(first_from, unused)):
        clear(abandoned)
    while (past := store.read(partial(first_from, 0))) and past < state.generation:
        clear(past)
        if not wholly:
            break
    discard_unused(store)
