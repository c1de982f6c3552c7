"""Labels that the neighbours disagree with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.cache import Cache
from cloudindex.ingest.workers import Progress
from cloudindex.labels.answers import BATCH, evidence_for
from cloudindex.labels.given import Label, Labels, label_of, with_labels
from cloudindex.labels.opinions import Opinion, mean_probabilities, opinions
from cloudindex.labels.residuals import TINY
from cloudindex.labels.spread import Spread
from cloudindex.search.hits import Hit, path_of
from cloudindex.store.store import Store
from cloudindex.threads import cores, map_chunks, serial_blas

# The say of the classes as a whole in a doubt. More gains nothing where classes overlap, and loses where
# each is several unlike groups, which one Gaussian can't fit.
CLASS_SHARE = 1 / 3


@dataclass(frozen=True, slots=True)
class Suspect:
    """An image whose label is probably wrong.

    Attributes:
        id: Of the image. It is a page's or a tile's only if the label was set on that part.
        label: The label that it has.
        suggested: The class that the other labels point to.
        confidence: The probability of that class.
        doubt: From 0.5 to 1, how strongly its neighbours and the classes as a whole speak against its label.
        evidence: The images with the suggested label which counted for most, as hits.
        path: Its file, or None if it was added without one.
    """

    id: str
    label: Label
    suggested: Label
    confidence: float
    doubt: float
    evidence: list[Hit]
    path: Path | None


class _Examined(NamedTuple):
    """A labelled image, and what its neighbours make of it."""

    key: Any  # of its label
    profile: Array  # the mean of its parts'
    suspect: Suspect | None = None
    log_odds: float = 0.0  # of the suggested class against its own


def suspects(
    store: Store, cache: Cache, field: str | None, progress: Progress | None = None
) -> list[Suspect]:
    """Classify each labelled image by the others, and list those that get another class."""

    def examine(ids: Sequence[str]) -> list[_Examined]:
        return with_labels(store, cache, field, partial(_examine, ids))

    ids, step = with_labels(store, cache, field, _labelled_ids), BATCH * cores()
    spread, found = Spread(), []
    with serial_blas():
        for start in range(0, len(ids), step):
            if examined := map_chunks(examine, ids[start : start + step], BATCH):
                spread.add([each.key for each in examined], np.array([each.profile for each in examined]))
                found += [each for each in examined if each.suspect]
            if progress:
                progress(min(start + step, len(ids)), len(ids))
        return _in_order(found, spread) if found else []


def _in_order(found: list[_Examined], spread: Spread) -> list[Suspect]:
    """The suspects with their doubt, from a mean of the neighbours' log odds and the classes'."""
    against = spread.log_odds_against(
        [each.key for each in found], np.array([each.profile for each in found])
    )
    weighed = [
        ((1 - CLASS_SHARE) * each.log_odds + CLASS_SHARE * odds, each.suspect)
        for each, odds in zip(found, against, strict=True)
        if each.suspect
    ]
    weighed.sort(key=lambda pair: (-pair[0], pair[1].id))
    return [replace(suspect, doubt=float(1 / (1 + np.exp(-odds)))) for odds, suspect in weighed]


def _labelled_ids(labels: Labels) -> list[str]:
    """Each id that a label was set on. A file stands for the parts that have their label from it."""
    ids: dict[str, None] = {}
    for row in np.flatnonzero(labels.labelled()).tolist():
        entry = labels.view.entry(row)
        given = labels.read(entry)
        ids[entry.file.id if given and len(given.shared_by) > 1 else entry.id] = None
    return list(ids)


def _examine(ids: Sequence[str], labels: Labels) -> list[_Examined]:
    present = [id for id in ids if labels.view.find(id) is not None]  # Others may write meanwhile.
    found = (_examined(labels, *each) for each in zip(present, opinions(labels, present), strict=True))
    return [each for each in found if each]


def _examined(labels: Labels, id: str, parts: Sequence[Opinion]) -> _Examined | None:
    entry = labels.view.named_entry(id)
    given, probabilities = labels.read(entry), mean_probabilities(parts)
    if not given or not parts:
        return None
    profile = np.mean([part.around.query for part in parts], axis=0)
    key, confidence = next(iter(probabilities.items()))
    own = probabilities.get(given.key, float(np.mean([part.vote.elsewhere for part in parts])))
    if own >= confidence:
        return _Examined(given.key, profile)
    evidence, path = evidence_for(labels, parts, key), path_of(labels.view, entry)
    suspect = Suspect(id, label_of(given.key), label_of(key), confidence, 0.5, evidence, path)
    return _Examined(given.key, profile, suspect, float(np.log(confidence / max(own, TINY))))
