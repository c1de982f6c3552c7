"""What `duplicates` and `copies` give their callers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from cloudindex.boxes import PixelBox
from cloudindex.search.hits import Hit

Kind: TypeAlias = Literal["exact", "near", "edited", "unconfirmed"]
State: TypeAlias = Literal["unchanged", "changed", "missing", "no file"]
_SUREST_FIRST: tuple[Kind, ...] = ("exact", "near", "edited", "unconfirmed")


@dataclass(frozen=True, slots=True)
class GroupMember:
    """One file of a group.

    Attributes:
        id: Its id; or its path, if it lies in the folder that the index was held against.
        copy: What it is of the member `of`: "exact" (the same bytes), "near" (the same picture), "edited"
            (they share pixels) or "unconfirmed" (their thumbnails match). None for the group's first.
        of: The id of the member that it was compared with.
        redundant: Whether deleting its file loses nothing. It is an exact or near copy of a file that is
            not redundant, is no worse and has all its captions, and both are on disk as they were indexed.
        path: Its file, or None if it was added without one.
        state: Whether that file is "unchanged" since it was indexed, "changed" or "missing"; or "no file".
        size: Its upright width and height.
        bytes: The size of its file.
        format: Such as "JPEG", if its file is unchanged.
        date: When it was taken, or else when its file was last written, in ISO 8601.
        box: For an edited copy, the shared part as (left, top, right, bottom) in its own pixels.
        box_in_of: The same part, in the pixels of the member `of`.
    """

    id: str
    copy: Kind | None
    of: str | None
    redundant: bool
    path: Path | None
    state: State
    size: tuple[int, int] | None
    bytes: int | None
    format: str | None
    date: str | None
    box: PixelBox | None = None
    box_in_of: PixelBox | None = None


@dataclass(frozen=True)
class DuplicateGroup:
    """Files that show one picture. The first is the one to keep: the largest, and then the least compressed.

    Attributes:
        copies: A tuple of ids for each distinct content. Ids in one tuple are exact copies.
        members: The evidence for each id, in the same order.
    """

    copies: tuple[tuple[str, ...], ...]
    members: tuple[GroupMember, ...] = ()

    @property
    def ids(self) -> list[str]:
        """All the ids, the one to keep first."""
        return [id for identical in self.copies for id in identical]

    @property
    def kind(self) -> Kind:
        """The least sure of its members' kinds: "exact", "near", "edited" or "unconfirmed"."""
        kinds: list[Kind] = [member.copy for member in self.members if member.copy]
        return max(kinds or ["exact" if len(self.copies) == 1 else "near"], key=_SUREST_FIRST.index)


@dataclass(frozen=True, slots=True)
class CopyHit(Hit):
    """A hit of `Index.copies`. Its `box` is the shared part in the stored picture.

    Attributes:
        query_box: The same part, as (left, top, right, bottom) in the query's upright pixels.
    """

    query_box: PixelBox | None = None
