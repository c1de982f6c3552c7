"""Making the changes that a sync has found, or only reporting them."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from cloudindex.checks import check_metadata
from cloudindex.images.formats import passes_for_image
from cloudindex.ingest.inheritance import leave_at_path, merged, retire, retire_all
from cloudindex.ingest.jobs import Job
from cloudindex.ingest.report import Report
from cloudindex.ingest.writer import Writer
from cloudindex.sources.changes import Changes, Sighting
from cloudindex.sources.following import named_source
from cloudindex.sources.stamps import date_of
from cloudindex.store.edit import Edit
from cloudindex.store.packing import pack
from cloudindex.store.records import File
from cloudindex.store.view import View

MoreMetadata: TypeAlias = Callable[[Path], Mapping[str, Any] | None]


def apply_changes(writer: Writer, changes: Changes, more: MoreMetadata | None) -> None:
    """Move and remove files in one commit, and then describe the new and changed ones."""
    misread = {id for each in changes.surveys for id in each.misread}

    def job(file: Sighting) -> Job:
        # The caller's fields could overwrite later ones, so a file that is only read again is not asked for.
        asked = more and file.id not in misread and passes_for_image(file.path)
        fields = check_metadata(more(Path(file.path))) if more and asked else {}
        return Job(file.id, file.path, fields, file.source.name)

    remembered = writer.store.read(lambda view: view.state.sources)
    if (
        changes.restamp
        or changes.move
        or changes.remove
        or any(each.past_failures for each in changes.surveys)
        or any(pack(remembered.get(each.source.name)) != pack(each.source) for each in changes.surveys)
    ):
        writer.store.write(partial(_rearrange, changes))
    writer.report = _report(changes)
    writer.ingest(map(job, changes.describe), len(changes.describe))
    writer.settle(whole=True)


def preview_changes(changes: Changes, view: View) -> Report:
    """What a sync would do, if every new image can be read."""
    report = _report(changes)
    for file in changes.describe:
        if passes_for_image(file.path):
            stays = view.find_file(file.id) and file.id not in changes.move
            report.record("updated" if stays else "added", file.id)
        else:
            report.ignored += 1
    return report


def remove_source(name: str, edit: Edit) -> int:
    """Stop following a source, and retire its files. Returns their number."""
    source = named_source(name, edit)
    files = [_file(edit, id) for id in edit.stamps(source.name)]
    retire_all(edit, files)
    for failure in edit.failures().values():
        if failure.source == source.name:
            edit.drop_failure(failure.id)
    del edit.state.sources[source.name]
    return len(files)


def _report(changes: Changes) -> Report:
    """The report of all but the files that have yet to be described."""
    report = Report(unchanged=len(changes.restamp), skipped=dict(changes.refused))
    for each in changes.surveys:
        report.include(Report(unchanged=each.unchanged, ignored=each.ignored, skipped=each.skipped))
    for old, new in changes.move.items():
        report.record("moved", new.id)
        report.moves[old] = new.id
    for id in changes.remove:
        report.record("removed", id)
    return report


def _rearrange(changes: Changes, edit: Edit) -> None:
    for each in changes.surveys:
        edit.state.sources[each.source.name] = each.source
        for id in each.past_failures:
            edit.drop_failure(id)
    # Heirs get their fields before anything moves, while they are still under the ids that columns list.
    retire_all(edit, [_file(edit, id) for id in changes.remove])
    for sighting in changes.restamp:
        file = _file(edit, sighting.id)
        edit.change(file, _as_sighted(file, sighting))
        edit.drop_failure(sighting.id)
    # All are looked up before any moves, since files may have swapped their names.
    moving = [(_file(edit, old), new) for old, new in changes.move.items()]
    overwritten = {new.id: edit.find_file(new.id) for _, new in moving if new.id not in changes.move}
    refilled = {sighting.id for sighting in changes.describe}
    for file, new in moving:
        if file.id in refilled:
            leave_at_path(edit, file)
        fields = edit.user_fields(file)
        if beneath := overwritten.get(new.id):
            fields = merged(retire(edit, beneath), fields)
        edit.change(file, _as_sighted(file, new), fields)
        edit.drop_failure(new.id)


def _file(edit: Edit, id: str) -> File:
    return edit.entry(edit.row(id)).file


def _as_sighted(file: File, sighting: Sighting) -> File:
    """A stored file with the same content, where and as it now is. A date that was the file's follows it."""
    found = file.found
    if "date" in found and found["date"] == date_of(file.stamp):
        found = found | {"date": date_of(sighting.stamp)}
    return file._replace(id=sighting.id, source=sighting.source.name, stamp=sighting.stamp, found=found)
