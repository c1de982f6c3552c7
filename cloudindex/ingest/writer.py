"""The single writer: the workers' results to commits, about one a second."""

import logging
import math
import time
import warnings
from collections.abc import Iterable
from contextlib import closing
from functools import partial

from cloudindex.cache import Cache
from cloudindex.errors import CloudIndexError
from cloudindex.ingest.encoding import encode_new
from cloudindex.ingest.generations import refresh_fit
from cloudindex.ingest.jobs import Job, Refused, Result
from cloudindex.ingest.report import Report
from cloudindex.ingest.storing import Batch
from cloudindex.ingest.waste import compact_if_wasteful
from cloudindex.ingest.workers import Workers, describe_all
from cloudindex.inspection import outgrown
from cloudindex.store.edit import Edit
from cloudindex.store.store import Store
from cloudindex.vectors.refresh import refresh_inverted_files

COMMIT_SECONDS = 1.0  # the work that a crash may cost, against the cost of a commit
LAST_COMMIT = 2  # The last may gather for this many times as long, which spares a short build a second fit.
MAX_COMMIT = 8192  # files, which bounds the memory of results that wait

log = logging.getLogger(__name__)


class Writer:
    """One write operation, made while the store's lock is held."""

    def __init__(self, store: Store, cache: Cache, workers: Workers) -> None:
        self.store, self.cache, self.pipeline = store, cache, cache.pipeline
        self.workers, self.report = workers, Report()
        self.last_error: CloudIndexError | None = None  # of the last job that was refused
        self._before = store.read(lambda view: view.state)

    def ingest(self, jobs: Iterable[Job], total: int | None) -> None:
        """Describe the jobs on the workers, and commit their results as they come."""
        pending: list[tuple[Job, Result]] = []
        done, start, gathering = 0, time.monotonic(), COMMIT_SECONDS
        with closing(describe_all(self.pipeline, jobs, self.workers)) as batches:
            for batch in batches:
                pending += batch
                done += len(batch)
                gathered = time.monotonic() - start
                until_end = math.inf if total is None else gathered * (total - done) / len(pending)
                overdue = gathered >= gathering and gathered + until_end >= LAST_COMMIT * gathering
                if done != total and (overdue or len(pending) >= MAX_COMMIT):
                    self.commit(pending, building=True)
                    # Where profiles are slow to compute, gather fewer images at a time.
                    gathering = COMMIT_SECONDS * gathered / max(time.monotonic() - start, 1e-6)
                    self.settle(building=True)
                    pending, start = [], time.monotonic()
                if self.workers.progress:
                    self.workers.progress(done, total)
        if pending:
            self.commit(pending, building=False)

    def commit(self, results: list[tuple[Job, Result]], building: bool) -> None:
        """Store some results, with their vectors, in one commit. `building` says that more will follow."""
        batch = self.store.write(partial(self._store, results, building))
        self.report.include(batch.report)
        self.last_error = batch.last_error or self.last_error

    def settle(self, building: bool = False, whole: bool = False) -> None:
        """Bring the fit and the inverted files up to date, where enough has changed.

        A small write to a large index does only its share of a re-fit, unless the `whole` is asked for.
        """
        before, now = self._before, self.store.read(lambda view: view.state)
        added = now.next_row - before.next_row
        removed = before.count + added - now.count
        refresh_fit(self.store, self.pipeline, added + removed, building, whole)
        refresh_inverted_files(self.store, self.pipeline.preset.cosine, building)
        if not building and 2 * added > now.count:  # Copying the index costs little beside such a write.
            compact_if_wasteful(self.store)
        if not building and (warning := self.store.read(lambda view: outgrown(view.state))):
            self.report.warnings.append(warning)
            log.warning("%s", warning)
            warnings.warn(warning, RuntimeWarning, stacklevel=2)  # Most programs show no log.

    def mend_inverted_files(self) -> None:
        """Read the inverted files through, and make them again if they are lost or damaged."""
        refresh_inverted_files(self.store, self.pipeline.preset.cosine, thorough=True)

    def _store(self, results: list[tuple[Job, Result]], building: bool, edit: Edit) -> Batch:
        founding = not edit.state.count and not edit.state.frozen
        if founding and not all(isinstance(result, Refused) for _, result in results):
            edit.state.features = {}
        batch = Batch(edit)
        for job, result in results:
            batch.store(job, result)
        if batch.added:
            encode_new(edit, self.cache, batch.added, founding, building)
        return batch
