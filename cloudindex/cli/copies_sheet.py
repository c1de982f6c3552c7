"""A contact sheet of groups of copies."""

from contextlib import suppress

from PIL import Image

import cloudindex
from cloudindex import DuplicateGroup, GroupMember, ImageError, Index
from cloudindex.cli.output import say
from cloudindex.cli.sheet import COLUMNS, SIDE, save_tiles, tile_of

MAX_ROWS = 70  # A WebP is at most 16,383 pixels high.


def save_sheet(path: str, index: Index, groups: list[DuplicateGroup]) -> None:
    """Draw each group on rows of its own, the one to keep first."""
    rows = [
        group.members[at : at + COLUMNS] for group in groups for at in range(0, len(group.members), COLUMNS)
    ]
    if len(rows) > MAX_ROWS:
        say(f"the sheet shows the first {MAX_ROWS} rows of {len(rows)}; `cloudindex serve` shows all")
        del rows[MAX_ROWS:]
    save_tiles(path, [[_tile(index, member) for member in members] for members in rows])


def _tile(index: Index, member: GroupMember) -> Image.Image:
    title = "  ".join([member.copy or "first", "x".join(map(str, member.size or ())), member.format or ""])
    return tile_of(_picture(index, member), member.size, member.box, title, member.id)


def _picture(index: Index, member: GroupMember) -> Image.Image | None:
    with suppress(ImageError):  # The tile then says that there is no picture.
        if member.id in index:
            return index.thumbnail(member.id, SIDE)
        return cloudindex.thumbnail(member.id, SIDE)
    return None
