"""The writes that name their images by id: adding, removing, and setting metadata."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cloudindex.checks import check_id, check_iterable, check_list, check_metadata
from cloudindex.errors import ArgumentError
from cloudindex.images.edition import edition
from cloudindex.ingest.inheritance import forget
from cloudindex.ingest.jobs import Job
from cloudindex.ingest.writer import Writer
from cloudindex.store.edit import Edit
from cloudindex.store.records import Fields
from cloudindex.store.view import View


def add_items(writer: Writer, items: Iterable[Any]) -> None:
    """Add (id, image) and (id, image, metadata) items.

    A list is checked whole before any of it is written. A stream that fails keeps what came before.
    """
    check_iterable("items", items)
    failures: list[Exception] = []

    def until_failure() -> Iterator[Job]:
        try:
            yield from map(_job, items)
        except Exception as error:
            failures.append(error)

    if isinstance(items, Sequence):
        writer.ingest(_with_held_digests(writer, [_job(item) for item in items]), len(items))
    else:
        writer.ingest(_with_held_digests(writer, until_failure()), None)
    writer.settle()
    if failures:
        raise failures[0]


def _job(item: Any) -> Job:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise ArgumentError(f"an item is (id, image) or (id, image, metadata); got {item!r:.80}")
    return Job(check_id(item[0]), item[1], check_metadata(item[2] if len(item) == 3 else None))


def _with_held_digests(writer: Writer, jobs: Iterable[Job]) -> Iterator[Job]:
    """Tell each job what `add` stored under its id before, so that the same content is not decoded again."""

    def held_digest(view: View) -> bytes | None:
        file = view.find_file(job.id)
        if file is None or file.source is not None:
            return None
        # An image that older readers saw, or of which no pixels were kept, gains by being read again.
        if file.size and not (view.evidence(file) or (file.stamp and file.stamp[3] == edition())):
            return None
        return file.digest if bool(file.path) == isinstance(job.image, str | os.PathLike) else None

    if not writer.store.read(lambda view: view.state.count):
        yield from jobs
        return
    changing: set[str] = set()  # The index may not yet show what an earlier job does to these ids.
    for job in jobs:
        digest = None if job.id in changing else writer.store.read(held_digest)
        changing.add(job.id)
        yield replace(job, held_digest=digest) if digest else job


def checked_updates(items: Any) -> list[tuple[str, Fields]]:
    pairs = check_list("items", items.items() if isinstance(items, Mapping) else items)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ArgumentError("each item is a pair (id, fields)")
    return [(id, check_metadata(fields)) for id, fields in pairs]


def update_metadata(updates: list[tuple[str, Fields]], edit: Edit) -> None:
    """Set fields on files, or on single parts. A value of None removes its field."""
    for id, fields in updates:
        entry = edit.named_entry(id)
        file, part = entry.file, entry.part
        if part:
            edit.change_part(entry, part._replace(fields=_updated(part.fields, fields)))
        else:
            found = {name: value for name, value in file.found.items() if fields.get(name, True) is not None}
            edit.change(file, file._replace(found=found, fields=_updated(file.fields, fields)))


def _updated(held: Fields, fields: Fields) -> Fields:
    dropped = {name for name, value in fields.items() if value is None}
    return check_metadata({name: value for name, value in (held | fields).items() if name not in dropped})


def remove_ids(ids: Sequence[str], missing_ok: bool, edit: Edit) -> None:
    """Remove files with their fields, and the fields that were kept under their ids."""
    if any(isinstance(id, list | tuple | set) for id in ids):
        raise ArgumentError("each id is an argument of its own: for a list of them, write remove(*ids)")
    for id in () if missing_ok else ids:
        edit.row(id)
    rows = {row for id in ids for row in edit.rows_named(check_id(id))}
    files = {(file := edit.entry(row).file).row: file for row in rows}
    for file in files.values():
        if not rows.issuperset(file.rows):
            raise ArgumentError(f"the parts of a file come and go together: remove {file.id!r:.200} itself")
        edit.remove(file)
    if remembered := [file.id for file in files.values() if edit.kept_at(file.id)]:
        forget(edit, remembered)


def freeze(edit: Edit) -> None:
    if not edit.state.generation:
        raise ArgumentError("there are no prototypes to freeze yet: add images first")
    edit.state.frozen = True
    edit.abandon_staged()


def thaw(edit: Edit) -> None:
    edit.state.frozen = False
