"""Which class a picture is of, and whether it is of any."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from cloudindex.cache import Cache
from cloudindex.checks import check_list
from cloudindex.clouds.cloud import Cloud
from cloudindex.describe import unit_vectors
from cloudindex.errors import ArgumentError
from cloudindex.labels.given import Label, Labels, label_of, with_labels
from cloudindex.labels.novelty import judge
from cloudindex.labels.opinions import Opinion, mean_probabilities, opinions
from cloudindex.search.batch import search_images
from cloudindex.search.hits import Hit, path_of
from cloudindex.search.outside import describe_outside
from cloudindex.search.query import Example
from cloudindex.store.store import Store
from cloudindex.threads import map_chunks

EVIDENCE = 5  # images: as many as a person takes in at a glance
BATCH = 32  # pictures that share a scan and a commit


@dataclass(frozen=True, slots=True)
class Answer:
    """What `Index.classify` says of a picture.

    Attributes:
        label: The likeliest class, even if the picture is `unknown`. It is None only for a stored image
            whose own label is the only one.
        confidence: The probability that `label` is right, if the picture is of a class that has labels.
        novelty: From 0 to 1, how unlike the labelled images it is. It serves to sort pictures.
        unknown: Whether it lies further from the class than nearly all of the class's own members do.
        evidence: The images with that label which counted for most, as hits. Their `score` says how much.
        runner_up: The next likeliest class, if the neighbourhood holds another.
        given: The label that a stored image has, which had no part in this answer.
    """

    label: Label | None
    confidence: float
    novelty: float
    unknown: bool
    evidence: list[Hit]
    runner_up: Label | None = None
    given: Label | None = None


def classify(store: Store, cache: Cache, example: Example | None, field: str | None) -> Answer:
    """The answer for one example, by the labels in `field`, or in top folders if that is None."""
    if example is None:
        raise ArgumentError("give classify an image, an id= or a vector=")
    return _answers(store, cache, field, [example])[0]


def classify_many(
    store: Store, cache: Cache, images: Any, ids: Any, vectors: Any, field: str | None
) -> list[Answer]:
    """An answer for each of the images, ids or vectors, whichever is given, on all cores."""
    if sum(each is not None for each in (images, ids, vectors)) != 1:
        raise ArgumentError("give classify_many one of images, ids= and vectors=")
    answer, pipeline = partial(_answers, store, cache, field), cache.pipeline
    if images is not None:
        return search_images(pipeline, images, answer)
    if ids is not None:
        return map_chunks(answer, check_list("ids", ids), BATCH)
    rows = unit_vectors(pipeline, vectors, "vectors")
    return map_chunks(
        lambda chunk: answer([describe_outside(pipeline, Cloud(row[None])) for row in chunk]), rows, BATCH
    )


def evidence_for(labels: Labels, parts: Sequence[Opinion], key: Any) -> list[Hit]:
    """The entries with this label that were most like a picture, or like any of its parts."""
    found = [
        (float(part.vote.likeness[place]), int(part.around.rows[place]), float(part.around.distances[place]))
        for part in parts
        for place, given in enumerate(part.around.given)
        if given.key == key
    ]
    best = {row: (likeness, distance) for likeness, row, distance in sorted(found)}
    hits = []
    for row in sorted(best, key=lambda row: -best[row][0])[:EVIDENCE]:
        entry = labels.view.entry(row)
        path = path_of(labels.view, entry)
        hits.append(Hit(entry.id, *best[row], entry.metadata, path, entry.tile, entry.page))
    return hits


def _answers(store: Store, cache: Cache, field: str | None, examples: Sequence[Example]) -> list[Answer]:
    def work(labels: Labels) -> list[Answer]:
        return [_answer(labels, *each) for each in zip(examples, opinions(labels, examples), strict=True)]

    return with_labels(store, cache, field, work)


def _answer(labels: Labels, example: Example, parts: Sequence[Opinion]) -> Answer:
    """One answer from the opinions on a picture's parts. It is as novel as most of them are."""
    own = labels.read(labels.view.named_entry(example)) if isinstance(example, str) else None
    given = label_of(own.key) if own else None
    if not parts:
        return Answer(None, 0.0, 1.0, True, [], given=given)
    (key, confidence), *others = mean_probabilities(parts).items()
    judged = [judge(labels, part.subject, part.around, part.chosen) for part in parts]
    return Answer(
        label_of(key),
        confidence,
        median(each.score for each in judged),
        2 * sum(each.unknown for each in judged) > len(judged),
        evidence_for(labels, parts, key),
        label_of(others[0][0]) if others else None,
        given,
    )
