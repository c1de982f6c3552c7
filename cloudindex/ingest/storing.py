"""What each kind of result does to the index."""

import os

from cloudindex.describe import check_features
from cloudindex.errors import ArgumentError, CloudIndexError, ImageError
from cloudindex.ingest.inheritance import inherit, merged, retire
from cloudindex.ingest.jobs import Described, Job, Refused, Result, Unchanged
from cloudindex.ingest.report import Report
from cloudindex.sources.stamps import date_of
from cloudindex.store.edit import Edit
from cloudindex.store.records import Description, Failure, File, Kept, UserFields

PART_MARKS = "#page=", "#tile="


class Batch:
    """The results that one commit stores. It notes what they did, and the entries that need vectors."""

    def __init__(self, edit: Edit) -> None:
        self.edit, self.report = edit, Report()
        self.added: dict[int, Description] = {}  # by row
        self.last_error: CloudIndexError | None = None

    def store(self, job: Job, result: Result) -> None:
        held = self.edit.find_file(job.id)
        if isinstance(result, Described):
            try:
                self._check(job, result)
            except ArgumentError as error:
                result = Refused(error)
        if isinstance(result, Described):
            self._add(job, result, held)
        elif isinstance(result, Unchanged):
            self._refresh(job, result, held)
        else:
            self._refuse(job, result, held)

    def _check(self, job: Job, result: Described) -> None:
        check_features(result.features, self.edit.state.features)
        if self.edit.has_parts and any(mark in job.id for mark in PART_MARKS):
            raise ArgumentError(f"in this index, {' and '.join(PART_MARKS)} in an id are kept for parts")

    def _add(self, job: Job, result: Described, held: File | None) -> None:
        edit, file = self.edit, result.file
        before = job.earlier.file if job.earlier else held
        if job.source is not None and not job.earlier:
            fields, restored = inherit(edit, file, held)
            self.report.restored += restored
        else:
            fields = job.earlier_fields or {}
            if held:
                edit.remove(held)
        for row in held.rows if held else ():
            self.added.pop(row, None)  # A later job has replaced an earlier one.
        fields = merged(_date_set_by_user(before, file), fields, {"": job.fields})
        parts = [part._replace(fields=fields.get(part.suffix, {})) for part in result.parts]
        edit.state.features = result.features
        file = edit.add(file._replace(fields=fields.get("", {})), result.descriptions, parts)
        if before and fields.keys() - {"", *(part.suffix for part in parts)}:
            edit.keep(self._kept(before, fields))  # Some are of parts that it has no longer.
        elif job.earlier:
            edit.drop_kept(self._kept(job.earlier.file, fields))  # An earlier try may have failed.
        if result.evidence:
            edit.keep_evidence(file, result.evidence)
        edit.drop_failure(job.id)
        self.added.update(zip(file.rows, result.descriptions, strict=True))
        self.report.record("updated" if held else "added", job.id)
        self.report.pages_left_out += result.pages_left_out

    def _refresh(self, job: Job, result: Unchanged, held: File | None) -> None:
        """The same content was added again, so at most its path and metadata are new."""
        assert held
        path = job.image if isinstance(job.image, str) else None
        changed = held._replace(path=path, stamp=result.stamp)
        fields = merged({"": job.fields})
        if changed != held or fields != self.edit.user_fields(held):
            self.edit.change(held, changed, fields)
        self.report.unchanged += 1

    def _refuse(self, job: Job, result: Refused, held: File | None) -> None:
        """A synced file that can't be read for now keeps its entries. One that has gone bad loses them."""
        reason = str(result.error) if result.error else None
        if reason:
            self.report.skipped[job.id], self.last_error = reason, result.error
            if isinstance(result.error, ImageError) and isinstance(job.image, str | os.PathLike):
                self.last_error = ImageError(f"{job.image!s:.300}: {reason}", result.error.transient)
        else:
            self.report.ignored += 1
        if job.source is not None or job.earlier:
            self.edit.note_failure(Failure(job.id, job.source, reason, result.stamp))
        if job.earlier and job.earlier_fields:
            self.edit.keep(self._kept(job.earlier.file, job.earlier_fields))
        if held and job.source is not None and result.stamp:
            retire(self.edit, held)
            self.report.record("removed", job.id)

    def _kept(self, file: File, fields: UserFields) -> Kept:
        return Kept(file.id, self.edit.path_of(file), file.digest, file.row, fields)


def _date_set_by_user(before: File | None, now: File) -> UserFields:
    """The date that content had before it was read again, if it is neither the file's nor the picture's."""
    if before is None or now.source is None or before.digest != now.digest:
        return {}
    date = before.found.get("date")
    return {} if date in (None, now.found.get("date"), date_of(before.stamp)) else {"": {"date": date}}
