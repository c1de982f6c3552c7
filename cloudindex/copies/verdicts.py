"""Verdicts on pairs of contents, kept under derived/ so that a second run decodes only what is new.

The file holds digests and numbers, and no id or metadata. Losing it costs only time.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from cloudindex.store.access import copy_access
from cloudindex.store.folder import DERIVED, MARKER
from cloudindex.store.packing import pack, unpack

T = TypeVar("T")

NAME = "copies"
EDITION = 6  # Raise it when any comparison changes.
_CHECK = 8  # bytes

log = logging.getLogger(__name__)


class Verdicts:
    """Answers by question. A question is a tuple that starts with its kind; an answer is plain values."""

    def __init__(self, earlier: dict[tuple[Any, ...], Any] | None = None) -> None:
        self.earlier = earlier or {}
        self.asked: dict[tuple[Any, ...], Any] = {}

    def answer(self, question: tuple[Any, ...], work: Callable[[], T]) -> T:
        """What `work` gives, or gave before. If it raises, nothing is remembered."""
        if question not in self.asked:
            self.asked[question] = self.earlier[question] if question in self.earlier else work()
        return self.asked[question]


@contextmanager
def saved_verdicts(index: Path, settings: object) -> Iterator[Verdicts]:
    """The verdicts that were reached under these settings. New ones are saved, even after an interruption."""
    path, seed = index / DERIVED / NAME, xxhash.xxh3_64_intdigest(repr((EDITION, settings)).encode())
    verdicts, stale = Verdicts(_load(path, seed)), set()
    try:
        yield verdicts
        # All questions of these kinds that still matter were asked.
        stale = {question[0] for question in verdicts.asked}
    finally:
        if verdicts.asked.keys() - verdicts.earlier.keys():
            kept = {
                question: answer for question, answer in verdicts.earlier.items() if question[0] not in stale
            }
            try:
                _save(path, pack(list((kept | verdicts.asked).items())), seed)
            except OSError as error:
                log.info("the verdicts on copies can't be kept in %s: %s", path, error.strerror)


def _load(path: Path, seed: int) -> dict[tuple[Any, ...], Any]:
    try:
        saved = path.read_bytes()
    except OSError as error:
        log.debug("no verdicts on copies in %s: %s", path, error.strerror)
        return {}
    if saved[:_CHECK] != xxhash.xxh3_64_digest(saved[_CHECK:], seed):
        log.info("%s is damaged or out of date, so the copies are compared again", path)
        return {}
    return dict(unpack(saved[_CHECK:], lists=False))


def _save(path: Path, payload: bytes, seed: int) -> None:
    index = path.parent.parent
    if not path.parent.exists():
        path.parent.mkdir(0o700)
        copy_access(index, path.parent)
    fresh = path.with_name(f"{NAME}.{os.urandom(4).hex()}")
    try:
        fresh.touch(0o600, exist_ok=False)
        fresh.write_bytes(xxhash.xxh3_64_digest(payload, seed) + payload)
        copy_access(index / MARKER, fresh)
        fresh.replace(path)
    finally:
        fresh.unlink(missing_ok=True)
