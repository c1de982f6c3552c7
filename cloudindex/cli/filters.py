"""The options that narrow a command to some images: --where, --folder and --within."""

import argparse
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudindex
from cloudindex.cli.arguments import AddArgument
from cloudindex.cli.output import say
from cloudindex.errors import shown

_OPERATORS = {"=": "$in", "!=": "$nin", ">=": "$gte", "<=": "$lte", ">": "$gt", "<": "$lt"}


def add_filters(add: AddArgument) -> None:
    hint = "as in 'tag=a,b' or 'date>=2020', or the API's filter as JSON"
    add("--where", action="append", type=_condition, default=[], metavar="CONDITION", help=hint)
    add("--folder", help="only images under this folder or source")
    add("--within", metavar="FILE", help="only the ids that this file lists, one a line")


def filters_of(options: argparse.Namespace, index: "cloudindex.Index") -> dict[str, Any]:
    """The `where`, `folder` and `within` that were given, as arguments for the API."""
    filters: dict[str, Any] = {}
    if options.where:
        filters["where"] = {"$and": _joined(options.where)}
    if options.folder is not None:
        filters["folder"] = _folder(options.folder, index)
    if options.within:
        filters["within"] = _listed_ids(options.within, index)
    return filters


def _folder(name: str, index: "cloudindex.Index") -> str:
    """A folder as ids spell it. If no id does, it may be a path that the shell completed."""
    return os.path.abspath(name) if os.path.isdir(name) and not index.ids(folder=name) else name


def _listed_ids(file: str, index: "cloudindex.Index") -> list[str]:
    """The ids in a file. Other lines are passed over, as the API does, but not in silence."""
    ids, others = [], []
    for line in Path(file).read_text("utf-8-sig", "surrogateescape").split("\n"):
        # Spaces around an id are mostly an editor's, though a file's name may have them.
        if found := [id for id in {line, line.strip()} if id and id in index]:
            ids.append(max(found, key=len))
        elif line.strip():
            others.append(line)
    if others:
        say(
            f"cloudindex: passed over {len(others)} of the lines of {file}, such as {shown(others[0])}: "
            "each should be an id as `query` prints it, in UTF-8"
        )
    return ids


def _joined(conditions: list[tuple[str, str, Any] | dict[str, Any]]) -> list[dict[str, Any]]:
    """Filters that must all hold. A field's bounds stay together, so that one value of a list meets both."""
    filters: list[dict[str, Any]] = []
    by_field: dict[str, dict[str, Any]] = {}
    for condition in conditions:
        if isinstance(condition, dict):
            filters.append(condition)
            continue
        field, operator, value = condition
        if operator in by_field.setdefault(field, {}):
            filters.append({field: {operator: value}})
        else:
            by_field[field][operator] = value
    return [*filters, by_field]


def _condition(text: str) -> tuple[str, str, Any] | dict[str, Any]:
    """A shell has no types, so `year=2024` matches the number and the string."""
    if text.lstrip().startswith("{"):
        return json.loads(text)
    found = re.fullmatch(r"\s*([^!<>=]+?)\s*(!=|>=|<=|==?|>|<)\s*(.*)", text, re.DOTALL)
    if not found:
        raise argparse.ArgumentTypeError(
            f"expected a field, one of {' '.join(_OPERATORS)} and a value: {text!r}"
        )
    field, operator, value = found[1], _OPERATORS[found[2].replace("==", "=")], found[3]
    if operator in ("$in", "$nin"):
        parts = {value, *map(str.strip, value.split(","))}
        return field, operator, [*parts, *map(_typed, parts)]
    return field, operator, value if field == "date" else _typed(value)


def _typed(text: str) -> Any:
    with suppress(ValueError):
        value = json.loads(text, parse_constant=str)
        if not isinstance(value, list | dict) and value not in (float("inf"), -float("inf")):
            return value
    return text
