"""Which images a query may return: conditions on metadata, a subfolder, a list of ids."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudindex.arrays import Array, Rows
from cloudindex.checks import check_id, check_list, plain
from cloudindex.errors import ArgumentError
from cloudindex.store.records import ID_COLUMN, column_values, metadata_column
from cloudindex.store.view import View

SETS = {"$eq": "$in", "$in": "$in", "$ne": "$nin", "$nin": "$nin"}
RANGES = ("$gt", "$gte", "$lt", "$lte")


class Condition(NamedTuple):
    field: str
    operator: str  # "$in", "$nin" or one of RANGES
    operand: Any


@dataclass(frozen=True)
class Filter:
    """Hashable, so that what it selects can be kept for as long as the commit stands."""

    conditions: tuple[Condition, ...] = ()
    folder: str | None = None
    ids: frozenset[str] | None = None

    @classmethod
    def parse(cls, where: Any, folder: Any, within: Iterable[str] | None) -> "Filter | None":
        if where is None and folder is None and within is None:
            return None
        if not isinstance(where, Mapping | None) or not all(isinstance(field, str) for field in where or ()):
            raise ArgumentError(
                f"where must be a dict such as {{'year': {{'$gte': 2020}}}}; got {where!r:.80}"
            )
        if not isinstance(folder, str | os.PathLike | None):
            raise ArgumentError(f"folder must be a path within the indexed folder; got {folder!r:.80}")
        return cls(
            tuple(each for field, wanted in (where or {}).items() for each in _conditions(field, wanted)),
            None if folder is None else os.fspath(folder),
            None if within is None else frozenset(map(check_id, check_list("within", within))),
        )

    def rows(self, view: View, column: Callable[[str], "Column"]) -> Array:
        """True at each row that passes. Rows of removed images never do."""
        passing = np.zeros(view.state.next_row, bool)
        if self.ids is not None:
            passing[[view.row(id) for id in self.ids]] = True
        elif all(condition.operator == "$nin" for condition in self.conditions):
            passing[column(ID_COLUMN).rows] = True
        else:
            passing[:] = True  # Only present images have values, so the ids need not be read.
        if self.folder is not None and (prefix := _relative(self.folder, view.state.root)):
            ids = column(ID_COLUMN)
            passing &= ids.mask(np.fromiter((id.startswith(prefix) for id in ids.values), bool), len(passing))
        meeting: dict[Column, Array] = {}  # In a list, one value must meet all of a field's bounds.
        for field, operator, operand in self.conditions:
            values = column(metadata_column(field))
            if operator == "$nin":
                passing &= ~values.mask(values.matching("$in", operand), len(passing))
            else:
                meeting[values] = values.matching(operator, operand) & meeting.get(values, True)
        for values, chosen in meeting.items():
            passing &= values.mask(chosen, len(passing))
        return passing


def _relative(folder: str, root: str | None) -> str:
    path = Path(os.path.normpath(os.path.expanduser(folder)))
    if root and path.is_absolute():
        if not path.is_relative_to(root):
            raise ArgumentError(f"the folder {folder} is not within the indexed folder, {root}")
        path = path.relative_to(root)
    return "" if path == Path() else path.as_posix() + "/"


def _conditions(field: str, wanted: Any) -> list[Condition]:
    if field.startswith("$"):
        raise ArgumentError(f"where takes field names, not {field}: all its conditions must hold")
    if not isinstance(wanted, Mapping):
        wanted = {"$in" if _is_collection(wanted) else "$eq": wanted}
    if not wanted:
        raise ArgumentError(f"where[{field!r}] holds no condition")
    return [_condition(field, operator, operand) for operator, operand in wanted.items()]


def _condition(field: str, operator: str, operand: Any) -> Condition:
    name = f"where[{field!r}]"
    if operator not in SETS and operator not in RANGES:
        raise ArgumentError(
            f"{name} has the unknown operator {operator!r}: use {', '.join([*SETS, *RANGES])}"
        )
    many = operator in ("$in", "$nin")
    values = [
        plain(each, name) for each in (check_list(f"{name}[{operator!r}]", operand) if many else [operand])
    ]
    if any(isinstance(each, list | dict) for each in values):
        raise ArgumentError(f"{name} compares with strings, numbers, booleans and None; got {operand!r:.80}")
    if operator in SETS:
        return Condition(field, SETS[operator], frozenset(column_values(values)))
    if _kind(*column_values(values)) is None:
        raise ArgumentError(f"{name}[{operator!r}] needs a number or a string; got {operand!r}")
    return Condition(field, operator, values[0])


def _is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | range) or np.ndim(value) > 0


def _kind(value: Any) -> type | None:
    return str if isinstance(value, str) else float if isinstance(value, int | float) else None


@dataclass(frozen=True, eq=False)
class Column:
    """One field's values, with the row of each. A list gives its row several values."""

    rows: Rows
    values: list[Any]

    @cached_property
    def _codes(self) -> tuple[dict[Any, int], Array]:
        codes = {value: code for code, value in enumerate(dict.fromkeys(self.values))}
        return codes, np.fromiter(map(codes.__getitem__, self.values), np.int32, len(self.values))

    @cached_property
    def _sorted(self) -> dict[type | None, tuple[list[Any], Array]]:
        codes = self._codes[0]
        ordered = {kind: sorted(value for value in codes if _kind(value) is kind) for kind in (str, float)}
        return {
            kind: (values, np.array([codes[each] for each in values], int))
            for kind, values in ordered.items()
        }

    def matching(self, operator: str, operand: Any) -> Array:
        """True at each value that meets a condition."""
        codes, coded = self._codes
        chosen = np.zeros(len(codes), bool)
        if operator == "$in":
            chosen[[codes[value] for value in operand if value in codes]] = True
        else:
            values, their_codes = self._sorted[_kind(operand)]
            edge = (bisect_right if operator in ("$gt", "$lte") else bisect_left)(values, operand)
            chosen[their_codes[edge:] if operator in ("$gt", "$gte") else their_codes[:edge]] = True
        return chosen.take(coded)

    def mask(self, chosen: Array, size: int) -> Array:
        """True at each row that has a chosen value."""
        mask = np.zeros(size, bool)
        mask[self.rows[chosen]] = True
        return mask
