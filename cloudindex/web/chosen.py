"""The list of chosen files, checked against the index and the disk each time it is shown or taken away.

The browser holds the list. A file that was chosen as a copy names its *family*: the files, of which one
must stay unchosen so that the picture is not lost. Any other file may have been chosen to be kept, so it
is never dropped for being the last copy, but the list says that it is.
"""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cloudindex import ArgumentError, Index, Item, UnknownIdError
from cloudindex.web.cards import file_state, find, id_of, key_of


@dataclass(frozen=True)
class Checked:
    """The choices that still hold, by key, and the reason for each that does not."""

    kept: dict[str, Item]
    last: set[str]  # the kept ones that leave no copy behind
    dropped: dict[str, str]


def check(index: Index, held: Any) -> Checked:
    """Check a list as the browser holds it.

    It is `{"choices": {key: {"version", "family"}}, "families": {name: {"versions", "confirmed"}}}`, where
    `versions` gives the version of each of a family's files by its key.
    """
    try:
        return _check(index, held["choices"], held["families"])
    except (AttributeError, KeyError, TypeError):
        raise ArgumentError("that is no list of chosen files: clear it, and choose again") from None


def _check(index: Index, choices: Mapping[str, Any], families: Mapping[str, Any]) -> Checked:
    kept, last, dropped = {}, set(), {}
    for key, choice in choices.items():
        found = _as_chosen(index, key, choice["version"])
        if isinstance(found, Item):
            kept[key] = found
        else:
            dropped[key] = found
    # A link to a chosen file is no second copy of it.
    listed = {os.path.realpath(item.path) for item in kept.values() if item.path}

    def stays(key: str, version: str) -> bool:
        if key in choices or isinstance(item := _as_chosen(index, key, version), str):
            return False
        return item.path is not None and os.path.realpath(item.path) not in listed

    safe = {name for name, each in families.items() if any(stays(*pair) for pair in each["versions"].items())}
    for key in list(kept):
        if (name := choices[key].get("family")) in safe:
            continue
        if name is None:
            if kept[key].path and not any(stays(*pair) for pair in _full_copies(index, kept[key]).items()):
                last.add(key)
        elif families[name]["confirmed"]:
            last.add(key)
        else:
            del kept[key]
            dropped[key] = "no other copy of it would be left"
    return Checked(kept, last, dropped)


def _full_copies(index: Index, item: Item) -> dict[str, str]:
    """The version of each file that could stand in for an item's, by key. A smaller picture could not."""
    versions = {}
    with suppress(UnknownIdError):  # A build may remove it meanwhile.
        for hit in index.copies(id=item.id, edits=False):
            copy = index[hit.id]
            # Where pages are indexed, a near copy may be of just one of them.
            is_full = (
                hit.copy == "near" and copy.page is None and item.page is None and _area(copy) >= _area(item)
            )
            if copy.file != item.file and (hit.copy == "exact" or is_full):
                versions[key_of(copy.file)] = copy.digest
    return versions


def _area(item: Item) -> int:
    return math.prod(item.size or (0,))


def _as_chosen(index: Index, key: str, version: str) -> Item | str:
    """The item, if it and its file are as they were in this version. Otherwise, what happened to it."""
    if (item := find(index, id_of(key))) is None:
        return "it is no longer in the index"
    state = file_state(index, item)
    if item.digest != version or state == "changed":
        return "its file has changed"
    return "its file is missing" if state == "missing" else item


def as_list(checked: Checked, form: str) -> bytes:
    """The kept files' exact paths as "lines", as UTF-8 "text" or ended by "nul"; or their "ids"."""
    if form == "ids":
        names = [item.id.encode("utf-8", "surrogatepass") for item in checked.kept.values()]
    else:
        names = [os.fsencode(item.path) for item in checked.kept.values() if item.path]
    if form == "nul":
        return b"".join(name + b"\0" for name in names)
    for name in names:
        text = name.decode(errors="replace")
        if text.splitlines() != [text]:
            raise ArgumentError(f"{text!r:.200} holds a line break: use “Save for xargs -0”")
        if form != "lines" and text.encode() != name:
            raise ArgumentError(
                f"{text!r:.200} is not UTF-8, which the clipboard needs: save the list instead"
            )
    return b"".join(name + b"\n" for name in names)
