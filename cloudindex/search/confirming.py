"""Confirming, on the pixels, the copies that a search has nominated."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from cloudindex.arrays import Array
from cloudindex.copies.content import Content, outside_content, stored_content
from cloudindex.copies.judge import Judge
from cloudindex.copies.verdicts import Verdicts
from cloudindex.errors import ImageError
from cloudindex.search.query import Query, Scope, stored_row
from cloudindex.store.view import View
from cloudindex.threads import map_chunks

MISSES = 3  # Nominees are compared, the likeliest first, until this many are not copies.
KEPT_VERDICTS = 10_000  # by one handle

Nominees = dict[int, Array]  # by row, the likeliest first: a thumbnail's distance in each orientation

log = logging.getLogger(__name__)


class Confirming:
    """Compares pictures of one commit, on all cores."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._reading = threading.Lock()  # A transaction serves one thread at a time.

    def copies(self, asked: Sequence[tuple[Query, Nominees]]) -> list[dict[int, str]]:
        """For each query, the kind of each nominee that is its copy, as far as its page can show them."""
        options = self.scope.options
        shown = options.offset + options.k + len(options.exclude)
        wanted = None if options.distinct or options.group_by else shown

        def confirm(some: list[tuple[Query, Nominees]]) -> Iterator[dict[int, str]]:
            for query, nominees in some:
                yield dict(islice(self._among(self._of_query(query), nominees), wanted))

        return map_chunks(confirm, asked, 1)

    def has_copy(self, row: int, nominees: Nominees) -> bool:
        """Whether any of them is a copy of this entry."""
        return any(self._among(self._stored(row), nominees))

    def _among(self, content: Content | None, nominees: Nominees) -> Iterator[tuple[int, str]]:
        misses = 0
        for row, apart in nominees.items():
            if content is None or misses == MISSES:
                return
            if (other := self._stored(row)) is None:
                continue
            if other.key == content.key:
                yield row, "exact"
            elif self._is_near(content, other, apart):
                yield row, "near"
            else:
                misses += 1

    def _is_near(self, content: Content, other: Content, apart: Array) -> bool:
        cache = self.scope.cache
        verdicts = cache.lasting.get(Verdicts)
        if verdicts is None or len(verdicts.asked) > KEPT_VERDICTS:
            verdicts = cache.lasting[Verdicts] = Verdicts()
        try:
            with Judge(cache.pipeline, verdicts, ranks=False) as judge:
                return judge.near(content, other, apart) is not None
        except ImageError as error:
            log.debug("%r can't be compared: %s", other.holders[0].file.id, error)
            return False

    def _of_query(self, query: Query) -> Content | None:
        if query.outside is None:
            return self._stored(stored_row(query))
        if query.outside.image is None:
            return None
        try:
            return outside_content(query.outside.image, query.outside.description.signature)
        except ImageError as error:
            log.debug("the query can't be read again: %s", error)
            return None

    def _stored(self, row: int) -> Content | None:
        """An entry's content. A tile has none, since copies are of whole pictures."""
        with self._reading:
            entry = self.scope.view.entry(row)
            return None if entry.tile else stored_content(self.scope.view, entry.file, self._read, entry.page)

    def _read(self, work: Callable[[View], Any]) -> Any:
        with self._reading:
            return work(self.scope.view)
