"""Whether a picture belongs to its nearest class at all, judged by what is usual among the members."""

from functools import partial
from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.graph import squared_distances_among
from cloudindex.labels.given import Labels, OneClass
from cloudindex.labels.neighbourhood import Neighbourhood, neighbourhoods
from cloudindex.labels.residuals import TINY, model_distances, residuals
from cloudindex.profiles.channel import Models

MEMBERS = 12  # of the class, in a blend. More cost time, and lie too far away to count.
FEWEST_MEMBERS = 8  # A class with fewer labels also learns what is usual from the classes around it.
COPY = 0.02  # Members this near, as a share of their usual distance, are copies, and don't test each other.

# A picture is unknown if its log residual is this many deviations above the members' mean. Few members
# tell little of the deviation, so it is drawn towards a usual one, as if so many members had shown that.
DEVIATIONS, USUAL_DEVIATION, USUAL_WEIGHT = 1.9, 0.2, 6
# Of the residuals between profiles and between models. The fit has learnt from the members, so their
# profiles lie closer together than a newcomer's would, and count for less.
LIMIT_WEIGHTS = np.array([0.35, 0.65])
# The members nearest to any picture tend to be a class's most central, and would set too tight a limit.
# So a picture is only unknown if it also stands out from this many that were drawn without regard to it.
# With 12, the luck of the draw moved the share of false alarms from 1% to over 10%.
WITNESSES, SEARCHED_FOR_WITNESSES = 24, 512
UNWITNESSED_DEVIATIONS = 2.3  # A small class has no other members to ask, so its one test is stricter.
MIXED_DEVIATIONS = 2.2  # for witnesses from the whole collection, whose residuals have a longer tail

# `novelty` is the residual, over a mean of three scales. These are the weights of the two residuals, and
# the powers of the members' own residual and of the distance to another class. The collection's usual
# distance has the rest. Nearby values did as well on every benchmark set.
NOVELTY_WEIGHTS, OWN_POWER, RIVAL_POWER = np.array([0.6, 0.4]), 0.15, 0.5
HALFWAY = 0.4  # the ratio that is reported as 0.5
# Among a few labels and nothing else, a picture is also unknown from this `novelty`. On four benchmark sets,
# under 3% of the known pictures reach it, and 70% to 100% of those from another set.
PLAINLY_NEW = 0.7


class Novelty(NamedTuple):
    score: float  # from 0 to 1
    unknown: bool


def judge(labels: Labels, subject: int | Models, around: Neighbourhood, chosen: int) -> Novelty:
    """Set a stored row, or a picture's models, against the class of its labelled neighbour `chosen`."""
    own, usual = _log_residuals(labels, subject, around, chosen)
    score = _score(around, chosen, own, usual)
    unknown: bool | None = _is_outside(labels, around, chosen, own, usual)
    if not unknown and np.count_nonzero(around.classes == chosen) < FEWEST_MEMBERS:
        unknown = _is_unlike_all(labels, subject, around)
        if unknown is None:
            unknown = bool(len(usual)) and score > PLAINLY_NEW
    return Novelty(score, bool(unknown))


def _score(around: Neighbourhood, chosen: int, own: Array, usual: Array) -> float:
    squared = ((around.points - around.query) ** 2).sum(axis=1)
    rivals = squared[: len(around.classes)][around.classes != chosen]
    rival = rivals.min() if len(rivals) else squared.max()  # No other class is nearer than that.
    scale = RIVAL_POWER * np.log(rival + TINY)
    scale += OWN_POWER * (usual.mean(axis=0) @ NOVELTY_WEIGHTS if len(usual) else 0)
    ratio = float(np.exp(own @ NOVELTY_WEIGHTS - scale))
    return ratio / (ratio + HALFWAY)


def _is_outside(labels: Labels, around: Neighbourhood, chosen: int, own: Array, usual: Array) -> bool:
    """Whether a picture's residuals stand out from a class's. None do until some class has two labels."""
    if not len(usual):
        return False
    if np.count_nonzero(around.classes == chosen) <= MEMBERS:
        return _stands_out(own, usual, UNWITNESSED_DEVIATIONS)
    if not _stands_out(own, usual, DEVIATIONS):
        return False
    witnessed = _witnessed(labels, around, chosen)
    deviations = MIXED_DEVIATIONS if isinstance(labels, OneClass) else DEVIATIONS
    return not len(witnessed) or _stands_out(own, witnessed, deviations)


def _is_unlike_all(labels: Labels, subject: int | Models, around: Neighbourhood) -> bool | None:
    """Whether a picture stands out from the unlabelled images too, since a few labels draw a loose limit.

    None if there are no such images near it.
    """
    everything = OneClass(labels.view, labels.cache, None)
    [crowd] = neighbourhoods(everything, around.query[None], [around.left_out])
    if np.isin(crowd.rows[:MEMBERS], around.rows).all():
        return None
    own, usual = _log_residuals(everything, subject, crowd, 0)
    return _is_outside(everything, crowd, 0, own, usual)


def _stands_out(own: Array, usual: Array, deviations: float) -> bool:
    logs = usual @ LIMIT_WEIGHTS
    variance = (len(logs) * logs.var() + USUAL_WEIGHT * USUAL_DEVIATION**2) / (len(logs) + USUAL_WEIGHT)
    variance *= (len(logs) + 1) / max(len(logs) - 1, 1)  # The mean of a few is itself uncertain.
    return bool(own @ LIMIT_WEIGHTS > logs.mean() + deviations * np.sqrt(variance))


def _log_residuals(
    labels: Labels, subject: int | Models, around: Neighbourhood, chosen: int
) -> tuple[Array, Array]:
    """The subject's two log residuals, and those (members, 2) of the labelled neighbours that it meets."""
    places = _members(around, chosen)
    profiles = squared_distances_among(around.points[[*places, len(around.classes)]])[:, :-1].astype(float)
    models = model_distances(labels.view, labels.cache, around.rows[places].tolist(), subject)
    blended = _blended(around, places, profiles[:-1])
    logs = np.log([residuals(each, blended) for each in (profiles, models)]).T
    return logs[-1], logs[:-1][blended[:-1].any(axis=1)]


def _members(around: Neighbourhood, chosen: int) -> Array:
    """The places of the nearest members of the chosen class, and if they are few, of other classes'."""
    places = np.flatnonzero(around.classes == chosen)[:MEMBERS]
    size = max(len(places), 2)  # Larger blends fit better, so the others' are no larger.
    for other in np.unique(around.classes[around.classes != chosen]):
        if len(places) >= FEWEST_MEMBERS:
            break
        if len(members := np.flatnonzero(around.classes == other)[:size]) > 1:
            places = np.concatenate([places, members])
    return places


def _blended(around: Neighbourhood, places: Array, squared: Array) -> Array:
    """For each member, and then the subject, which members it is compared with."""
    classes = around.classes[places]
    strokes = np.array([around.given[place].shared_by.start for place in places])
    is_copy = squared <= COPY * np.median(squared[classes[:, None] == classes])
    alike = (classes[:, None] == classes) & ~is_copy
    np.fill_diagonal(alike, False)
    apart = alike & (strokes[:, None] != strokes)  # A file's tiles are more alike than its class's are.
    return np.vstack([apart if apart.any() else alike, classes == classes[0]])


def _witnessed(labels: Labels, around: Neighbourhood, chosen: int) -> Array:
    """The log residuals (witnesses, 2) of members of a class, each in a neighbourhood of its own."""
    key = around.given[chosen].key

    def draw() -> list[int]:
        rows = labels.view.drawn(SEARCHED_FOR_WITNESSES)
        return [row for row, given in zip(rows, labels.of(rows), strict=True) if given and given.key == key]

    rows = labels.remembered(("drawn", key), draw)[:WITNESSES]
    if len(rows) < MEMBERS:  # The class is a small part of the index, so its neighbours may be all of it.
        members = around.rows[around.classes == chosen]
        rows = members[np.linspace(0, len(members) - 1, MEMBERS).astype(int)].tolist()

    def witness(row: int) -> list[Array]:
        [given] = labels.of([row])
        assert given
        [own] = neighbourhoods(labels, labels.view.vector(row)[None], [given.shared_by])
        places = [place for place, each in enumerate(own.given) if each.key == key]
        return [_log_residuals(labels, row, own, places[0])[0]] if places else []

    return np.array(
        [logs for row in rows for logs in labels.remembered(("witness", row), partial(witness, row))]
    )
