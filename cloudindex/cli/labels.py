"""The commands that work with class labels."""

import csv
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import cloudindex
from cloudindex.cli.arguments import AddArgument, Commands
from cloudindex.cli.filters import add_filters, filters_of
from cloudindex.cli.inputs import files_named, images_in, results_for, suggest_option
from cloudindex.cli.output import print_json, print_table, printable, progress_bar, say
from cloudindex.errors import ArgumentError

AT_ONCE = 256  # pictures whose answers are printed together, so that a long run shows them as it goes
ANSWER_FIELDS = "label", "confidence", "novelty", "unknown", "runner_up", "given", "evidence"
SUSPECT_FIELDS = "id", "label", "suggested", "confidence", "doubt", "path", "evidence"

# What a spreadsheet would run as a formula. Some also take the full-width signs for these.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def declare(commands: Commands) -> None:
    add = commands.add(classify, "index", shared=["--weights"])
    add(
        "images",
        nargs="*",
        metavar="IMAGE",
        help="a file, a folder of them, or -; default: all stored images",
    )
    add("--id", action="append", default=[], help="classify a stored image, by the labels of the others")
    _add_shared(add)
    add_filters(add)
    add = commands.add(suspects, "index")
    add("-k", type=int, metavar="N", help="only the first N")
    _add_shared(add)


def _add_shared(add: AddArgument) -> None:
    add("--field", metavar="F", help="the metadata field that holds the labels; default: each top folder")
    add("--json", dest="format", action="store_const", const="json", help="one object per image per line")
    add("--csv", dest="format", action="store_const", const="csv", help="a table for a spreadsheet")


def classify(options: Namespace) -> int:
    """Say which class each picture is of, or that it is unknown."""
    files, failed = files_named(options.images), []

    def records(index: "cloudindex.Index", ids: list[str]) -> Iterator[dict[str, Any]]:
        with progress_bar("classifying") as progress:
            for done, (name, answer) in enumerate(_answers(index, files, ids, options.field), 1):
                if answer:
                    yield {"query": name} | _record(answer, ANSWER_FIELDS)
                else:
                    failed.append(name)
                    suggest_option(index, name)
                if progress:
                    progress(done, len(files) + len(ids))

    with cloudindex.Index.open(options.index, weights=options.weights) as index:
        filters = filters_of(options, index)
        if filters and (files or options.id):
            raise ArgumentError("a filter chooses among all stored images: give it without an IMAGE or --id")
        ids = options.id if files or options.id else index.ids(**filters)
        fields = "query", *ANSWER_FIELDS
        _print_records(records(index, ids), fields, options.format, "no image was classified")
    return int(bool(failed))


def suspects(options: Namespace) -> None:
    """List the images whose labels are probably wrong, the likeliest first."""
    if options.k is not None and options.k < 1:
        raise ArgumentError(f"-k must be at least 1; got {options.k}")
    with cloudindex.Index.open(options.index) as index, progress_bar("checking") as progress:
        found = index.suspects(field=options.field, progress=progress)[: options.k]
    records = (_record(each, SUSPECT_FIELDS) for each in found)
    _print_records(records, SUSPECT_FIELDS, options.format, "no label looks wrong")


def _answers(
    index: "cloudindex.Index", files: list[str], ids: list[str], field: str | None
) -> "Iterator[tuple[str, cloudindex.Answer | None]]":
    """Each file and id with its answer. A file that can't be read is reported, and has none."""
    for start in range(0, len(files), AT_ONCE):
        names = files[start : start + AT_ONCE]
        yield from zip(names, results_for(index.classify_many, images_in(names), field=field), strict=True)
    for start in range(0, len(ids), AT_ONCE):
        names = ids[start : start + AT_ONCE]
        yield from zip(names, index.classify_many(ids=names, field=field), strict=True)


def _record(result: Any, fields: Iterable[str]) -> dict[str, Any]:
    evidence = [{"id": hit.id, "score": hit.score, "distance": hit.distance} for hit in result.evidence]
    return {name: evidence if name == "evidence" else getattr(result, name) for name in fields}


def _print_records(
    records: Iterable[dict[str, Any]], fields: tuple[str, ...], format: str | None, if_none: str
) -> None:
    if format == "json":
        for record in records:
            print_json(record)
    elif format == "csv":
        # All text is quoted, since some spreadsheets also split a line at its semicolons.
        writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(fields)
        writer.writerows([_csv_cell(name, record[name]) for name in fields] for record in records)
    elif listed := list(records):
        columns = [[name, *(_table_cell(name, each[name]) for each in listed)] for name in fields]
        print_table(
            list(zip(*(each for each in columns if each[0] != "path" and any(each[1:])), strict=True))
        )
    else:
        say(if_none)


def _csv_cell(name: str, value: Any) -> Any:
    """A value that a spreadsheet shows, and does not run. Of the evidence, it is the first image."""
    if name == "evidence":
        value = value[0]["id"] if value else None
    if isinstance(value, int | float):
        return round(value, 4) if name in ("confidence", "novelty", "doubt") else value
    text = "" if value is None else printable(value)
    return "'" + text if _FORMULA.match(text) else text


def _table_cell(name: str, value: Any) -> str:
    if name == "evidence":
        return value[0]["id"] if value else ""
    if name == "unknown":
        return "unknown" if value else ""
    if name in ("confidence", "novelty", "doubt"):
        return f"{value:.3f}"
    return "" if value is None else str(value)
