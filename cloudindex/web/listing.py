"""Browsing: the files that pass the page's filters, in order, and the folders that they lie in."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from cloudindex import ArgumentError, Index
from cloudindex.web.cards import id_of, key_of

ORDERS = ("name", "newest", "oldest", "added")
MAX_FOLDERS = 1000  # listed at once. The others are reached by their names.
KEPT = 8  # listings in memory, so that scrolling and going back cost no new one

_DATE = re.compile(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?")
_PART = re.compile(r"(#page=\d+)?(#tile=\d+,\d+)?\Z")  # what a page's or tile's id adds to its file's
_DIGITS = re.compile(r"[0-9]+")


@dataclass(frozen=True)
class Filters:
    """What narrows every view. An empty string lets all through."""

    folder: str = ""  # as ids start, with its last slash
    file: str = ""  # the id of a file, to see its pages and tiles
    name: str = ""  # words that an id must all hold
    since: str = ""
    until: str = ""

    @classmethod
    def parse(cls, fields: Mapping[str, str]) -> "Filters":
        """The filters in a request's fields."""
        folder, file = (id_of(fields.get(name, "")) for name in ("folder", "file"))
        name, since, until = (fields.get(name, "").strip() for name in ("name", "since", "until"))
        for date in (since, until):
            if date and not _DATE.fullmatch(date):
                raise ArgumentError(f"{date!r:.40} is no date: write it as 2024, 2024-06 or 2024-06-30")
        return cls(folder, file, name, since, until)

    @property
    def arguments(self) -> dict[str, Any]:
        """All but the name, as arguments of `Index.ids` and `Index.search`."""
        bounds = {operator: date for operator, date in (("$gte", self.since), ("$lte", self.until)) if date}
        return {
            "where": {"date": bounds} if bounds else None,
            "folder": f"./{self.folder}" if self.folder else None,  # The dot keeps a folder called ~ as it is
            "within": [self.file] if self.file else None,
        }


@dataclass(frozen=True)
class Listing:
    """Ids in order. A file with pages or tiles is listed once, and `parts` says how many it has."""

    ids: list[str]
    parts: Mapping[str, int]


class Listings:
    """An index's listings, each kept until the index changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._listing = lru_cache(KEPT)(self._list)
        self._folders = lru_cache(KEPT)(self._count_folders)

    def listing(self, filters: Filters, order: str = "added") -> Listing:
        """What passes the filters, in one of ORDERS."""
        if order not in ORDERS:
            raise ArgumentError(f"the order is one of {', '.join(ORDERS)}; got {order!r:.40}")
        return self._listing(self._index.revision, filters, order)

    def folders(self, filters: Filters) -> dict[str, Any]:
        """The folders above and directly below the filters' own, with the number of files in the latter."""
        return self._folders(self._index.revision, replace(filters, file=""))

    def test(self, filters: Filters) -> Callable[[str], bool]:
        """A test of whether a file's id passes the filters."""
        if filters == Filters():
            return lambda id: True
        return set(self.listing(replace(filters, file="")).ids).__contains__

    def search_arguments(self, filters: Filters) -> dict[str, Any]:
        """The filters as arguments of `Index.search`."""
        return filters.arguments | ({"within": self.listing(filters).ids} if filters.name else {})

    def _list(self, revision: str, filters: Filters, order: str) -> Listing:
        index, parts = self._index, Counter[str]()
        ids = index.ids(**filters.arguments, order_by="date" if order in ("newest", "oldest") else None)
        if order == "newest":  # Those without a date stay last.
            undated = set(index.ids({"date": {"$exists": False}}))
            ids.reverse()
            ids.sort(key=undated.__contains__)
        if not filters.file and ((info := index.info()).tile or info.pages):
            parts.update(_PART.sub("", id, 1) for id in ids)
            ids = list(parts)
        for word in _folded(filters.name).split():
            ids = [id for id in ids if word in _folded(id)]
        if order == "name" and not filters.file:
            ids.sort(key=_natural_order)
        return Listing(ids, parts)

    def _count_folders(self, revision: str, filters: Filters) -> dict[str, Any]:
        above = filters.folder.split("/")[:-1]
        steps = (id.split("/", len(above) + 1) for id in self.listing(filters).ids)
        counts = Counter(each[-2] for each in steps if len(each) > len(above) + 1)
        below = sorted(counts.keys() - {"", ".", ".."}, key=_natural_order)
        return {
            "above": [
                {"name": name, "key": key_of("/".join(above[: depth + 1]) + "/")}
                for depth, name in enumerate(above)
            ],
            "below": [
                {"name": name, "key": key_of(f"{filters.folder}{name}/"), "files": counts[name]}
                for name in below[:MAX_FOLDERS]
            ],
            "unlisted": len(below[MAX_FOLDERS:]),
        }


def _folded(text: str) -> str:
    return normalize("NFC", text).casefold()


def _natural_order(name: str) -> str:
    """A key by which 2.jpg comes before 10.jpg, whatever the case of the letters."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.casefold())
