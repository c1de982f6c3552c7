"""The labels that users gave: the values of a metadata field, or the names of top folders."""

from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from cloudindex.arrays import Array
from cloudindex.cache import Cache
from cloudindex.errors import ArgumentError, shown
from cloudindex.search.columns import no_such_field
from cloudindex.search.conditions import check_field
from cloudindex.search.filters import Filter, passing_rows
from cloudindex.store import columns
from cloudindex.store.records import Entry, Fields
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.threads import serial_blas

T = TypeVar("T")
Label: TypeAlias = str | int | float | bool

MOST_REMEMBERED = 100_000  # entries' labels, which take about 20 MB

_UNREAD: Any = object()
_NO_LABEL = None, "", columns.CONTAINER


class Given(NamedTuple):
    """An entry's label."""

    key: Any  # as columns hold it, so that True is not the class 1
    shared_by: range  # the rows that got it in one stroke: the entry's own, or those of all its file's parts


def label_of(key: Any) -> Label:
    """A label as the user gave it."""
    return bool(key[0]) if isinstance(key, bytes) else key


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one commit, in `field` or, if that is None, in the names of the top folders."""

    view: View
    cache: Cache
    field: str | None

    @property
    def name(self) -> Hashable:
        """What tells these labels from others in the cache."""
        return type(self).__name__, self.field

    def of(self, rows: list[int]) -> list[Given | None]:
        """These entries' labels. Only they are read, however many others there are."""
        known: dict[int, Given | None] = self.cache.get(self.view, ("labels", self.name), dict)
        if len(known) > MOST_REMEMBERED:
            known.clear()
        found = [known.get(row, _UNREAD) for row in rows]
        for place, row in enumerate(rows):
            if found[place] is _UNREAD:
                found[place] = known[row] = self.read(self.view.entry(row))
        return found

    def labelled(self) -> Array:
        """True at each row that has a label. It takes time in proportion to the number of labels."""
        return self.cache.get(self.view, ("labelled", self.name), self._find_labelled)

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is called once for each key while these labels stand."""
        known: dict[Hashable, Any] = self.cache.get(self.view, ("from labels", self.name), dict)
        if key not in known:
            known[key] = make()
        return known[key]

    def read(self, entry: Entry) -> Given | None:
        """An entry's label, if it has one."""
        if self.field is None:
            folder = _top_folder(entry.file.id, self.view.state.sources)
            return Given(folder, entry.file.rows) if folder else None
        own = _first_value(entry.part.fields, self.field) if entry.part else None
        key = _first_value(entry.metadata, self.field)
        rows = entry.file.rows if own is None else range(entry.row, entry.row + 1)
        return None if key is None else Given(key, rows)

    def _find_labelled(self) -> Array:
        view = self.view
        mask = np.zeros(view.state.next_row, bool)
        if self.field is None:
            rows, ids = view.column(columns.IDS)
            has_label = [bool(_top_folder(id, view.state.sources)) for id in ids]
        else:
            rows, values = view.field(self.field)
            has_label = [value not in _NO_LABEL for value in values]
        mask[rows[np.array(has_label, bool)]] = True
        if not mask.any():
            raise ArgumentError(self._none_found(len(rows)))
        return mask

    def _none_found(self, holders: int) -> str:
        if self.field is None:
            return "no image lies in a subfolder that could name its class: give the field that holds labels"
        if holders:
            return f"the field {shown(self.field)} holds no label: set it to a string, a number or a boolean"
        return (
            f"there are no labels to go by, since {no_such_field(self.view, self.field)} "
            "(field=None takes each image's top folder for its label)"
        )


class OneClass(Labels):
    """Every entry in one class, whatever its label."""

    def read(self, entry: Entry) -> Given:
        return Given("all", entry.file.rows)

    def labelled(self) -> Array:
        return passing_rows(self.view, self.cache, Filter())


def with_labels(store: Store, cache: Cache, field: Any, work: Callable[[Labels], T]) -> T:
    """Run `work` on the labels of the latest commit."""
    checked = None if field is None else check_field(field)

    def read(view: View) -> T:
        if not view.state.count:
            raise ArgumentError("the index is empty: add some labelled images first")
        return work(Labels(view, cache, checked))

    with serial_blas():
        return store.read(read)


def _top_folder(id: str, source_names: Container[str]) -> str:
    """The first folder of an id within its source, or "" if it lies in none."""
    folder, slash, rest = id.partition("/")
    if folder and folder in source_names:
        folder, slash, _ = rest.partition("/")
    return folder if slash else ""


def _first_value(metadata: Fields, field: str) -> Any:
    """The first value of a field that can be a label. The field may be a dotted path, and hold a list."""
    wanted = {name: value for name, value in metadata.items() if field.startswith(name)}
    values = columns.flatten(wanted).get(field, ()) if wanted else ()
    return next((value for value in values if value not in _NO_LABEL), None)
