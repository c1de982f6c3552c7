"""Which folders a sync is about, from its arguments and the sources that the index remembers."""

import os
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

from cloudindex.checks import check_id, check_list, check_path
from cloudindex.errors import ArgumentError, FolderError, shown
from cloudindex.sources.walk import LITTER, excluder, is_within
from cloudindex.store import columns
from cloudindex.store.records import Source
from cloudindex.store.view import View

MAX_NAME_LENGTH = 255


def sources_to_sync(folder: Any, name: Any, exclude: Iterable[str] | None, view: View) -> list[Source]:
    """The sources as they are to be after `sync(folder, name=name, exclude=exclude)`."""
    remembered = view.state.sources
    if folder is None and name is None:
        if not remembered or exclude is not None:
            cause = "exclude= belongs to one source" if remembered else "this index follows no folder yet"
            raise ArgumentError(f"{cause}: give sync a folder")
        return list(remembered.values())
    if folder is None:
        source = named_source(name, view)
    else:
        name, root = _checked_name(name), str(check_path("folder", folder))
        if name not in remembered:
            _check_unused(name, view)
        source = remembered.get(name, Source(name, root))._replace(root=root)
    if exclude is not None:
        source = source._replace(exclude=[check_id(glob) for glob in check_list("exclude", exclude)])
    for other in remembered.values():
        if other.name != source.name and (_covers(other, source) or _covers(source, other)):
            raise FolderError(
                f"{source.root} overlaps {other.root}, which is {title(other)}, so some files would be "
                "indexed twice and pass for copies: sync that source, or exclude the inner folder from it"
            )
    return [source]


def named_source(name: Any, view: View) -> Source:
    """The remembered source that has this name."""
    sources = view.state.sources
    if not isinstance(name, str) or name not in sources:
        names = ", ".join(map(repr, sources)) or "none"
        raise ArgumentError(f"there is no source named {shown(name)}; this index has {names}")
    return sources[name]


def title(source: Source) -> str:
    """How messages speak of a source."""
    return f"the source {source.name!r}" if source.name else "this index's unnamed source"


def _checked_name(name: Any) -> str:
    if name is None:
        return ""
    if (
        not isinstance(name, str)
        or len(name) > MAX_NAME_LENGTH
        or name in (".", "..")
        or {*name} & {*"/\\\0"}
    ):
        raise ArgumentError(f"a source's name is a word such as 'backup', with no slash; got {shown(name)}")
    return name


def _check_unused(name: str, view: View) -> None:
    if name and any(id.startswith(name + "/") for id in view.column(columns.IDS)[1]):
        raise ArgumentError(f"some ids start with {name}/ already: give this source another name")


def _covers(outer: Source, inner: Source) -> bool:
    """Whether walking one source would come to the other's folder."""
    outer_root, inner_root = os.path.realpath(outer.root), os.path.realpath(inner.root)
    if not is_within(inner_root, outer_root):
        return False
    names = Path(inner_root).relative_to(outer_root).parts
    steps = accumulate(names, lambda path, name: f"{path}/{name}")
    hidden = any(name.startswith(".") or name in LITTER for name in names)
    return not hidden and not any(map(excluder(outer.exclude), steps))
