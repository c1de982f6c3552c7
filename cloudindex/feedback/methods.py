"""Scoring a pool of candidates from a few marked examples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.discriminant import discriminants
from cloudindex.feedback.graph import Graph
from cloudindex.feedback.wu import UNLABELLED, fit_mixture, reweighted_distances

ROCCHIO_AWAY = 0.25  # the weight of the irrelevant marks in Rocchio's point, which only gathers the pool
DISTANT = 20  # how many irrelevant examples the rest of the pool stands for: about a page of marks
FEW = 4.5  # With this many relevant marks, the steps that need many get half of the say.

NEIGHBOURS = 20  # links from each image. Fewer cut large classes into pieces.
REPULSION = 0.3  # The last of a class often lie among the irrelevant marks, so those push gently.
KERNEL_WIDTH = 2.0  # in spacings, so that an image's nearest count for about 0.6
KERNEL_RIDGE = 0.2  # so that one wrong mark is outvoted by those around it

# The E-step calls an image relevant if its score is this many deviations above the pool's mean, as about
# one in fifteen is. Its doubt fades over about a third of a deviation.
RELEVANT_FROM, STEEPNESS = 1.5, 3.0

# One or two relevant marks say less than the order without marks does. So that order has a say, which
# fades as this power of the trust that the marks have not earned, and which halves by this place.
ANCHOR, FADING, HALVING_PLACE = 16.0, 3.5, 18
# Its first unmarked hits are also held near the top, since losing one of them is what a user notices.
HELD, HOLD_EDGE, LOOSE_HOLD = 13, 6, 1.0  # how many; the power at which the hold ends; its usual strength
# They are held fast after a page that was all right, if the marks are an island: they reach even the best
# candidates far less than they reach each other. Such marks tell nothing about the rest of their class.
PAGE, FIRM_HOLD, FIRMING = 20, 40.0, 10  # The last is a power: two misses on a page leave a third.
BEST, ISLAND, MAINLAND = 5, 0.6, 0.75  # how many candidates, and their reach as a share of the marks' own


class Marked(NamedTuple):
    """The profiles of the marked examples, and of the candidates to be scored."""

    relevant: Array
    irrelevant: Array
    candidates: Array
    earlier: Array  # each candidate's place without the marks, or infinity if it had none


def target(relevant: Array, irrelevant: Array) -> Array:
    """The point around which candidates are gathered (Rocchio's)."""
    away = irrelevant.mean(axis=0) if len(irrelevant) else 0
    return relevant.mean(axis=0) - ROCCHIO_AWAY * away if len(relevant) else -np.asarray(away)


@dataclass(frozen=True)
class RareClassDem:
    """D-EM for a relevant class that is a small minority. The fields weigh its steps.

    Literal D-EM starts from a Gaussian classifier and lets the class grow until it holds half the
    pool. This starts from the marks spread over the neighbour graph and by a kernel, caps the
    unlabelled images' weight at that of the marks, and takes distant images as irrelevant.
    """

    # They were chosen together, for the most gain at which few queries lose; see docs/feedback.md.
    diffusion: float = 0.65
    kernel: float = 1.35
    anchor: float = 1.0  # to the order without marks
    discriminant: float = 0.95
    rounds: int = 1  # A second one cost time, and gained nothing.
    shrinkage: float = 0.3

    def __call__(self, marked: Marked) -> Array:
        """A score for each candidate. The higher, the likelier it is to be relevant."""
        points = np.vstack([marked.relevant, marked.irrelevant, marked.candidates])
        relevant, labelled = len(marked.relevant), len(points) - len(marked.candidates)
        marks = np.zeros((len(points), 2), np.float32)
        marks[:relevant, 0], marks[relevant:labelled, 1] = 1, 1
        graph, trust = Graph.of(points, NEIGHBOURS), relevant / (relevant + FEW)

        reach = graph.spread(marks)
        liked, unliked = np.sqrt(reach[labelled:]).T
        spread = _standard(liked) - REPULSION * _standard(unliked)
        alike = _kernel_regression(graph, marks[:labelled, 0])
        start = scores = trust * self.diffusion * spread + (1 - trust) * self.kernel * alike
        for _ in range(self.rounds):
            along = _discriminated(points, marks, scores, self.shrinkage)
            scores = start + trust * self.discriminant * along
        return scores + self.anchor * _earlier_say(marked, trust, reach[:, 0] - marks[:, 0])


def _kernel_regression(graph: Graph, targets: Array) -> Array:
    """The candidates' standard scores by a regression on the first points, which are the marked ones."""
    count, typical = len(targets), graph.spacings[: len(targets)][targets > 0].mean()
    # Distances are measured halfway between each point's own spacing and the relevant marks'. By the
    # marks' alone, points in a crowd are near to everything; by their own alone, isolated ones are.
    scales = (graph.spacings.astype(np.float64) * typical) ** 0.25
    kernel = np.exp(-graph.squared[:, :count] / (KERNEL_WIDTH * scales[:, None] * scales[:count]))
    fitted = kernel[count:] @ np.linalg.solve(kernel[:count] + KERNEL_RIDGE * np.eye(count), targets)
    return _standard(fitted)


def _discriminated(points: Array, marks: Array, scores: Array, shrinkage: float) -> Array:
    """One E-step and D-step: the candidates' standard scores along the direction that parts the classes."""
    labelled, weights = len(points) - len(scores), marks.copy()
    likely = 1 / (1 + np.exp(-STEEPNESS * (_standard(scores) - RELEVANT_FROM)))
    weights[labelled:, 0] = likely * min(1, marks[:, 0].sum() / likely.sum())
    weights[labelled:, 1] = (1 - likely) * DISTANT / len(likely)
    projected = points @ discriminants(points, weights, shrinkage)[:, 0]
    relevant_mean, irrelevant_mean = projected @ weights / weights.sum(axis=0)
    return np.sign(relevant_mean - irrelevant_mean) * _standard(projected[labelled:])


def _earlier_say(marked: Marked, trust: float, received: Array) -> Array:
    """What each candidate gains by its place in the order without marks.

    `received` is how much of the relevant marks has spread to each of the marks and candidates.
    """
    relevant, labelled = len(marked.relevant), len(marked.relevant) + len(marked.irrelevant)
    had_place = np.isfinite(marked.earlier)
    places = np.where(had_place, np.searchsorted(np.sort(marked.earlier), marked.earlier), np.inf)
    judged = min(marked.earlier.min(), PAGE) / PAGE  # the share of the first page that was marked through
    outreach = np.sort(received[labelled:])[-BEST:].mean() / (received[:relevant].mean() + 1e-12)
    island = np.interp(outreach, (ISLAND, MAINLAND), (1, 0))
    hold = LOOSE_HOLD + FIRM_HOLD * island * judged * (relevant / labelled) ** FIRMING
    anchor = ANCHOR * (1 - trust) ** FADING
    return hold / (1 + (places / HELD) ** HOLD_EDGE) + anchor / (1 + places / HALVING_PLACE)


def _standard(scores: Array) -> Array:
    return (scores - scores.mean()) / (scores.std() + 1e-12)


def _log_odds(marked: Marked, discriminate: bool, max_iter: int) -> Array:
    """Scores by one of the paper's classifiers. With no irrelevant mark, the farthest candidates stand in."""
    irrelevant = marked.irrelevant if len(marked.irrelevant) else marked.candidates[-DISTANT:]
    parts = marked.relevant, irrelevant, marked.candidates
    labels = np.repeat([0, 1, UNLABELLED], [len(part) for part in parts])
    mixture, _ = fit_mixture(np.vstack(parts, dtype=np.float64), labels, discriminate, max_iter)
    posteriors = mixture.log_posteriors(marked.candidates)
    return posteriors[:, 0] - posteriors[:, 1]


METHODS: dict[str, Callable[[Marked], Array]] = {
    "default": RareClassDem(),
    "dem": partial(_log_odds, discriminate=True, max_iter=20),
    "em": partial(_log_odds, discriminate=False, max_iter=20),
    "sp": partial(_log_odds, discriminate=False, max_iter=0),
    "wrf": lambda marked: -reweighted_distances(marked.candidates, marked.relevant),
}
