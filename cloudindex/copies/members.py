"""From verdicts to the groups that callers get, with the evidence for each member."""

import math
import os
from pathlib import Path
from typing import NamedTuple

from cloudindex.boxes import in_pixels
from cloudindex.copies.content import Content, Holder
from cloudindex.copies.edited import Shared
from cloudindex.copies.gathering import Copies
from cloudindex.copies.groups import DuplicateGroup, GroupMember, Kind, State
from cloudindex.copies.pair import Near
from cloudindex.errors import ImageError
from cloudindex.images.formats import HEAD_BYTES, format_of
from cloudindex.images.readers import open_pages
from cloudindex.sources.stamps import date_of


class Relation(NamedTuple):
    """What a content is to an earlier one of its group."""

    kind: Kind
    to: Content
    verdict: Near | Shared | None = None  # with this content as the first of the pair


def relations_in(copies: Copies) -> dict[Content, Relation]:
    """Those of a set's near copies, the largest first."""
    ordered = sorted(copies.near, key=lambda content: -content.area)
    return {content: Relation("near", copies.first, copies.near[content]) for content in ordered}


def group_of(first: Content, others: dict[Content, Relation], keep_first: bool = False) -> DuplicateGroup:
    """The group of these contents. With `keep_first`, none of the first one's files is called redundant."""
    holders = {
        content: sorted(
            content.holders, key=lambda holder: (holder not in content.on_disk, *_age_and_id(holder))
        )
        if len(content.holders) > 1
        else content.holders
        for content in (first, *others)
    }
    members = []
    for content, (leader, *twins) in holders.items():
        relation = others.get(content)
        reference = holders[relation.to][0] if relation else None
        is_spare = relation and _adds_nothing(relation) and relation.to.on_disk
        kept = reference if is_spare else leader
        kept = None if keep_first and content is first else kept
        members.append(_member(content, leader, kept, relation, reference))
        members += [_member(content, twin, kept, Relation("exact", content), leader) for twin in twins]
    ids = tuple(tuple(holder.file.id for holder in each) for each in holders.values())
    return DuplicateGroup(ids, tuple(members))


def _age_and_id(holder: Holder) -> tuple[float, str]:
    """The oldest first, to the second."""
    stamp = holder.file.stamp
    return stamp[1] // 10**9 if stamp else math.inf, holder.file.id


def _adds_nothing(relation: Relation) -> bool:
    verdict = relation.verdict
    if isinstance(verdict, Near):
        return verdict.lead <= 0 and not verdict.holds_more[0]
    return relation.kind == "exact"


def _member(
    content: Content, holder: Holder, kept: Holder | None, relation: Relation | None, reference: Holder | None
) -> GroupMember:
    file, path = holder
    state: State = "no file"
    if path:
        state = "unchanged" if holder.is_on_disk else "changed" if os.path.exists(path) else "missing"
    shared = relation.verdict if relation and isinstance(relation.verdict, Shared) else None
    return GroupMember(
        file.id,
        relation.kind if relation else None,
        reference.file.id if reference else None,
        state == "unchanged" and kept is not None and _are_two_files(holder, kept),
        Path(path) if path else None,
        state,
        (file.size[0], file.size[1]) if file.size else None,
        file.stamp[0] if file.stamp else None,
        _format_at(path) if path and state == "unchanged" else None,
        file.found.get("date") or date_of(file.stamp),
        in_pixels(shared.box, content.extent) if shared else None,
        in_pixels(shared.other_box, relation.to.extent) if shared and relation else None,
    )


def _are_two_files(holder: Holder, kept: Holder) -> bool:
    """Two ids may name one file, through a link or two sources, and deleting it would lose both."""
    if holder is kept or not (holder.path and kept.path and kept.is_on_disk):
        return False
    try:
        return not os.path.samefile(holder.path, kept.path)
    except OSError:  # It has just gone.
        return False


def _format_at(path: str) -> str | None:
    try:
        with open(path, "rb", buffering=0) as file:
            name = format_of(file.read(HEAD_BYTES))
        if name != "TIFF":
            return name
        with open_pages(path) as pages:  # Most RAW files start as TIFFs do.
            return pages[0].format
    except (OSError, ImageError):  # The evidence then shows none.
        return None
