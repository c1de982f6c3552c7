"""What a search or a look-up gives its caller."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloudindex.boxes import PixelBox
from cloudindex.store.records import Entry
from cloudindex.store.view import View


class _PathOnDemand:
    """A field that may be given as a string, and is read as a Path.

    Making ten Paths is a fifth of a search's time, and most callers read none of them.
    """

    def __get__(self, hit: Any, _: type | None = None) -> Path | None:
        if hit is None:
            raise AttributeError("path")  # This tells `dataclass` that the field has no default.
        return Path(path) if (path := hit.__dict__["path"]) else None

    def __set__(self, hit: Any, path: str | Path | None) -> None:
        hit.__dict__["path"] = path


@dataclass(frozen=True)
class Hit:
    """An entry that a search found.

    Attributes:
        id: Its id. That of a page or tile is its file's, with `#page=` or `#tile=` added.
        score: From 0 to 1. It orders the hits of one search, and means nothing beyond that.
        distance: From the query's profile. It holds for one `Index.generation`.
        metadata: As stored.
        path: Its file, or None if it was added without one.
        box: Where it matched, as (left, top, right, bottom) in the upright original's pixels. It is None
            in an index with neither regions nor tiles.
        page: Its page, from 0, if its file has several in the index.
        located: Whether the query's own pixels were found at `box`, and not just something like them.
        copy: "exact" or "near" if it is a confirmed copy of the query, and otherwise None.
        match: For a search by words, from 0 to 1, how well they describe it. Unlike the score, it can be
            compared between searches, so it tells when nothing matches.
    """

    id: str
    score: float
    distance: float
    metadata: dict[str, Any]
    path: _PathOnDemand = _PathOnDemand()
    box: PixelBox | None = None
    page: int | None = None
    located: bool = False
    copy: str | None = None
    match: float | None = None


def hit_of(fields: dict[str, Any]) -> Hit:
    """`Hit(**fields)` in a third of the time, which a frozen class spends setting one field after another."""
    hit = object.__new__(Hit)
    object.__setattr__(hit, "__dict__", fields)
    return hit


@dataclass(frozen=True, slots=True)
class Item:
    """A stored image, or a page or tile of one.

    Attributes:
        id: Its id.
        metadata: As stored.
        path: Its file, or None if it was added without one.
        size: The upright width and height of the whole picture or page. None for a cloud.
        box: A tile's (left, top, right, bottom) on its page.
        page: Its page, from 0, if its file has several in the index.
        file: The id of its file, which is its own unless it is a page or tile.
        source: The name of its source, which is "" for the unnamed one. None if it came from `add`.
        digest: A hash of its file's content, in hex.
    """

    id: str
    metadata: dict[str, Any]
    path: Path | None
    size: tuple[int, int] | None
    box: PixelBox | None = None
    page: int | None = None
    file: str = ""
    source: str | None = None
    digest: str = ""


def item_of(id: str, view: View) -> Item:
    entry = view.named_entry(id)
    file = entry.file
    return Item(
        entry.id,
        entry.metadata,
        path_of(view, entry),
        entry.size,
        entry.tile,
        entry.page,
        file.id,
        file.source,
        file.digest.hex(),
    )


def path_of(view: View, entry: Entry) -> Path | None:
    path = view.path_of(entry.file)
    return Path(path) if path else None
