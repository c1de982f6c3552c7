"""Commands that look things up."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import cloudindex
from cloudindex.cli.output import print_json, print_table, printable, say
from cloudindex.errors import ArgumentError, UnavailableError


def query(options: Namespace) -> None:
    """Find the images most like a file, a stored id, or marked examples."""
    if options.why and not options.sheet:
        raise ArgumentError("--why draws on a contact sheet: add --sheet OUT.png")
    if not (options.images or options.id or options.like or options.unlike):
        raise ArgumentError("give an IMAGE, an --id, or marks with --like or --unlike")
    images = [sys.stdin.buffer.read() if image == "-" else image for image in options.images]
    queries = [{"image": image} for image in images] + [{"id": id} for id in options.id] or [{}]
    names = [*options.images, *options.id] or [None]
    shared = {
        name: getattr(options, name) for name in ("k", "folder", "max_distance", "method", "rerank", "exact")
    }
    shared["where"] = _where(options.where)
    if options.within:
        lines = Path(options.within).read_text("utf-8-sig", "surrogateescape").split("\n")
        shared["within"] = [line for line in lines if line]
    with cloudindex.Index.open(options.index, weights=options.weights) as index:
        if options.like or options.unlike or options.box:
            marks = {"relevant": options.like, "irrelevant": options.unlike, "feedback": options.feedback}
            pages = [index.search(box=options.box, **each, **marks, **shared) for each in queries]
        else:
            pages = index.search_many(images, **shared) + index.search_many(ids=options.id, **shared)
        if options.sheet:
            from cloudindex.cli.sheet import save_sheet

            save_sheet(options.sheet, index, queries, pages, options.box, options.why)
    for name, hits in zip(names, pages, strict=True):
        if len(names) > 1 and not options.format:
            print(f"\n{printable(name)}")
        _print_hits(name, hits, options.format)


def _where(conditions: list[tuple[str, str, Any]]) -> dict[str, Any] | None:
    where: dict[str, dict[str, Any]] = {}
    for field, operator, value in conditions:
        held = where.setdefault(field, {})
        if operator in held and operator != "$nin":
            raise ArgumentError(
                f"--where tests {field} twice in one way; for either value, write {field}=a,b"
            )
        held[operator] = held[operator] + value if operator in held else value
    return where or None


def _print_hits(name: str | None, hits: list["cloudindex.Hit"], format: str | None) -> None:
    if format == "json":
        for rank, hit in enumerate(hits, 1):
            print_json(hit, query=name, rank=rank)
    elif format:
        for path in (hit.path or hit.id for hit in hits):
            text = (
                printable(path) if sys.stdout.isatty() or (format == "paths" and "\n" in str(path)) else path
            )
            sys.stdout.buffer.write(os.fsencode(text) + (b"\0" if format == "null" else b"\n"))
    elif hits:
        boxes = any(hit.box for hit in hits)
        rows = [
            (rank, f"{hit.score:.3f}", f"{hit.distance:.3f}", hit.id, ",".join(map(str, hit.box or ())))
            for rank, hit in enumerate(hits, 1)
        ]
        print_table([("rank", "score", "distance", "id", "box" if boxes else ""), *rows])
    else:
        say("no image matches")


def duplicates(options: Namespace) -> None:
    """List groups of exact and near copies. Nothing is deleted."""
    with cloudindex.Index.open(options.index) as index:
        groups = index.duplicates(options.threshold)
    for group in groups:
        if options.json:
            print_json(group, kind=group.kind, ids=group.ids)
            continue
        for place, (first, *identical) in enumerate(group.copies):
            print(f"  near   {printable(first)}" if place else printable(first))
            for id in identical:
                print(f"{'    ' if place else '  '}exact  {printable(id)}")
    say(f"{len(groups)} groups, with {sum(len(group.ids) for group in groups)} images")


def serve(options: Namespace) -> None:
    """Browse and search the index in a web page, on this machine only."""
    try:
        from cloudindex.web.server import listen
    except ImportError:
        raise UnavailableError.extra("web", "serve") from None
    with cloudindex.Index.open(options.index, weights=options.weights) as index:
        server, address = listen(index, options.port)
        say("Open this address, and keep it to yourself. Ctrl-C stops the server.")
        print(address, flush=True)
        server.run()
