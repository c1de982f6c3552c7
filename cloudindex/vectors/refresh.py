"""Keeping the inverted files in step with the store."""

import logging
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from cloudindex.store import folder
from cloudindex.store.edit import Edit
from cloudindex.store.records import IMAGE_SPACE, SPACES, Space
from cloudindex.store.staging import new_derived
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.vectors import inverted_file
from cloudindex.vectors.extras import write_extras

# The share of entries that may have come or gone since the files were made: after a write, and partway
# through one. Queries scan the newcomers exactly, so this bounds what they cost.
LAG, LAG_WHILE_BUILDING = 0.02, 0.5

log = logging.getLogger(__name__)


def make_inverted_files(store: Store, cosine: bool, generation: int) -> dict[str, dict[str, Any]]:
    """Write one for each large space of a generation. Returns what the store must remember of them."""

    def export(space: Space, target: Path, view: View) -> int:
        inverted_file.write_vectors(target, view.blocks(space, generation=generation), cosine or space.cosine)
        if space == IMAGE_SPACE:
            write_extras(target, view, generation)
        return view.state.next_row

    saved = {}
    for space in store.read(_large_spaces):
        log.info("making the inverted file of the %s space of %s", space.name, store.path)
        name = os.urandom(8).hex()
        with new_derived(store.path, name) as target:
            next_row = store.read(partial(export, space, target))
            saved[space.name] = {
                "name": name,
                "next_row": next_row,
                **inverted_file.build(target, space.far_queries),
            }
    return saved


def refresh_inverted_files(
    store: Store, cosine: bool, building: bool = False, thorough: bool = False
) -> None:
    """Make them again if they lag, or if one is lost or damaged, or was copied and so is slow to open.

    Only a `thorough` refresh reads them through to see whether they are damaged.
    """
    is_sound = inverted_file.is_whole if thorough else inverted_file.is_untouched

    def due(view: View) -> bool:
        state = view.state
        if {space.name for space in _large_spaces(view)} != state.inverted_files.keys():
            return True
        removed = len(view.removed())
        for name, saved in state.inverted_files.items():
            lag = state.next_row - saved["next_row"] + removed
            always_allowed = inverted_file.EXACT_LIMIT / 4 / SPACES[name].per_entry
            if lag > max(always_allowed, (LAG_WHILE_BUILDING if building else LAG) * state.count):
                return True
            if not is_sound(store.path / folder.DERIVED / saved["name"], saved):
                return True
        return False

    if store.read(due):
        saved = make_inverted_files(store, cosine, store.read(lambda view: view.state.generation))
        store.write(partial(Edit.use_inverted_files, saved=saved))
        discard_unused(store)


def discard_unused(store: Store) -> None:
    """Delete the folders of inverted files that the store no longer names."""
    used = store.read(lambda view: {saved["name"] for saved in view.state.inverted_files.values()})
    for path in (store.path / folder.DERIVED).glob("[0-9a-f]" * 16):
        if path.name not in used:
            try:
                shutil.rmtree(path)
            except OSError as error:  # On Windows, a reader may still have it mapped.
                log.info("leaving %s for a later write to delete: %s", path, error)


def _large_spaces(view: View) -> list[Space]:
    return [space for space in view.spaces if view.state.count * space.per_entry > inverted_file.EXACT_LIMIT]
