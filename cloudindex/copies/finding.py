"""`Index.duplicates`: nominate by thumbnails, confirm on the pixels, and group."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cloudindex.cache import Cache
from cloudindex.copies import against, edits
from cloudindex.copies.catalogue import catalogue_of
from cloudindex.copies.content import Content, contents_of
from cloudindex.copies.finder import Finder
from cloudindex.copies.gathering import Copies, gather
from cloudindex.copies.groups import DuplicateGroup
from cloudindex.copies.judge import Judge
from cloudindex.copies.members import Relation, group_of, relations_in
from cloudindex.copies.nominate import WIDER, clusters
from cloudindex.copies.signature import LAYOUT
from cloudindex.copies.vectors import sets_by_vector
from cloudindex.copies.verdicts import saved_verdicts
from cloudindex.images.edition import edition
from cloudindex.ingest.workers import Progress
from cloudindex.sources.walk import image_files
from cloudindex.store.store import Store
from cloudindex.threads import cores, map_chunks, serial_blas

T = TypeVar("T")

# A larger cluster is gathered on the calling thread, which can report progress and be stopped.
_SMALL_CLUSTER = 16
_TASK = 4  # items in one thread's task
_TASKS_A_ROUND = 8  # for each core, between reports of progress


class _Counter:
    """Tells a caller's `progress` of the images that are done."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self.progress, self.done, self.total = progress, 0, total

    def tick(self, images: int) -> None:
        self.done += images
        if self.progress:
            self.progress(self.done, self.total)

    def spread(
        self, work: Callable[[list[Any]], Iterable[T]], items: list[Any], images: Callable[[Any], int]
    ) -> list[T]:
        """The results of `work` on slices of the items, from all cores."""
        results, size = [], _TASK * _TASKS_A_ROUND * cores()
        for start in range(0, len(items), size):
            results += map_chunks(work, items[start : start + size], _TASK)
            self.tick(sum(map(images, items[start : start + size])))
        return results


def duplicates(
    store: Store,
    cache: Cache,
    threshold: float,
    with_edits: bool,
    folder: Path | None,
    progress: Progress | None,
) -> list[DuplicateGroup]:
    """The groups of copies within the index, or between the index and a folder."""
    settings = edition(), cache.pipeline.reading.value_range
    with (
        saved_verdicts(store.path, settings) as verdicts,
        Judge(cache.pipeline, verdicts) as judge,
        serial_blas(),
    ):
        if folder is None:
            groups = _within(store, cache, judge, threshold, with_edits, progress)
        else:
            paths = list(map(str, image_files(folder)))
            finder, real = _finder(store, cache, judge), set(map(os.path.realpath, paths))
            work = partial(against.matches_of, finder, cache, threshold, with_edits, real)
            groups = against.groups_of(_Counter(progress, len(paths)).spread(work, paths, lambda _: 1))
    return sorted(groups, key=lambda group: group.copies)


def _within(
    store: Store, cache: Cache, judge: Judge, threshold: float, with_edits: bool, progress: Progress | None
) -> list[DuplicateGroup]:
    contents = store.read(partial(contents_of, read=store.read))
    if cache.pipeline.preset.takes_vectors and threshold:
        sets = sets_by_vector(contents, threshold, cache, store.read)
        return _groups([(copies.first, {}) for copies in sets], sets)
    alike = _clusters([content for content in contents if content.signature and threshold], threshold)
    counter = _Counter(progress, len(contents) * (2 if with_edits else 1))
    clustered = {content for cluster in alike for content in cluster}
    counter.tick(len(contents) - len(clustered))

    def gather_all(some: list[list[Content]]) -> list[Copies]:
        return [copies for cluster in some for copies in gather(cluster, threshold, judge, lambda _: None)]

    sets = counter.spread(gather_all, [each for each in alike if len(each) <= _SMALL_CLUSTER], len)
    for cluster in alike:
        sets += gather(cluster, threshold, judge, counter.tick) if len(cluster) > _SMALL_CLUSTER else []
    sets += [
        Copies(each) for each in contents if each not in clustered and (with_edits or len(each.holders) > 1)
    ]

    if with_edits:
        work = partial(edits.edited_keys, _finder(store, cache, judge), cache)
        found = counter.spread(work, sets, lambda copies: 1 + len(copies.near) + len(copies.unconfirmed))
        confirmed = edits.joined(sets, found, judge)
    else:
        confirmed = [(copies.first, relations_in(copies)) for copies in sets]
    return _groups(confirmed, sets)


def _groups(
    confirmed: list[tuple[Content, dict[Content, Relation]]], sets: list[Copies]
) -> list[DuplicateGroup]:
    """Unconfirmed copies get groups of their own, so that they cast no doubt on the others."""
    groups = [group_of(first, others) for first, others in confirmed if others or len(first.holders) > 1]
    for copies in sets:
        if copies.unconfirmed:
            others = dict.fromkeys(copies.unconfirmed, Relation("unconfirmed", copies.first))
            groups.append(group_of(copies.first, others))
            groups += [group_of(each, {}) for each in others if len(each.holders) > 1]
    return groups


def _clusters(signed: list[Content], threshold: float) -> list[list[Content]]:
    """The clusters of two or more."""
    signatures = np.frombuffer(b"".join(content.signature or b"" for content in signed), LAYOUT)
    numbers = clusters(signatures, WIDER * threshold)
    members = defaultdict(list)
    for at in np.flatnonzero(np.bincount(numbers)[numbers] > 1).tolist():
        members[numbers[at]].append(signed[at])
    return list(members.values())


def _finder(store: Store, cache: Cache, judge: Judge) -> Finder:
    return Finder(store.read(lambda view: catalogue_of(view, cache)), judge, store.read, whole=True)
