"""Scoring a pool of candidates from a few marked examples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.discriminant import discriminants
from cloudindex.feedback.wu import UNLABELLED, fit_mixture, reweighted_distances
from cloudindex.models.euclidean import squared_distances_to
from cloudindex.profiles.diffusion import diffuse

DISTANT = 20  # how many irrelevant examples the rest of the pool stands for
FEW = 8  # With this many relevant examples, the graph and D-EM get half their weight.
REPULSION = 0.15  # The last of a class often lie among the irrelevant marks, so those push gently.


class Marked(NamedTuple):
    relevant: Array
    irrelevant: Array
    candidates: Array
    earlier: Array  # each candidate's place without the marks, or infinity if it had none


def target(relevant: Array, irrelevant: Array) -> Array:
    """The point around which candidates are gathered (Rocchio's)."""
    away = irrelevant.mean(axis=0) if len(irrelevant) else 0
    return relevant.mean(axis=0) - 0.25 * away if len(relevant) else -np.asarray(away)


@dataclass(frozen=True)
class RareClassDem:
    """D-EM for a relevant class that is a small minority. The fields weigh its steps.

    Literal D-EM starts from a Gaussian classifier and lets the class grow until it holds half the
    pool. This starts from the marks spread over the neighbour graph and by a kernel, caps the
    unlabelled images' weight at that of the marks, and takes distant images as irrelevant.
    """

    diffusion: float = 2.0
    kernel: float = 1.5
    anchor: float = 1.0  # to the order without marks
    discriminant: float = 3.0
    rounds: int = 2
    shrinkage: float = 0.3

    def __call__(self, marked: Marked) -> Array:
        points = np.vstack([marked.relevant, marked.irrelevant, marked.candidates])
        relevant, labelled = len(marked.relevant), len(points) - len(marked.candidates)
        marks = np.zeros((len(points), 2), np.float32)
        marks[:relevant, 0], marks[relevant:labelled, 1] = 1, 1
        reach = np.sqrt(diffuse(points, marks, steps=12, neighbours=20)[labelled:])
        trust = relevant / (relevant + FEW)
        start = scores = (
            trust * self.diffusion * _standard(reach[:, 0] - REPULSION * reach[:, 1])
            + (1 - trust)
            * self.kernel
            * _standard(_kernel_regression(points, marks[:labelled, 0])[labelled:])
            + (1 - trust) * self.anchor * _standard(1 / (1 + marked.earlier / 20))
        )
        weights = marks.copy()
        for _ in range(self.rounds):
            likely = 1 / (1 + np.exp(-3 * (_standard(scores) - 1.5)))
            weights[labelled:, 0] = likely * min(1, relevant / likely.sum())
            weights[labelled:, 1] = (1 - likely) * DISTANT / len(likely)
            projected = points @ discriminants(points, weights, self.shrinkage)[:, 0]
            means = projected @ weights / weights.sum(axis=0)
            scores = start + trust * self.discriminant * np.sign(means[0] - means[1]) * _standard(
                projected[labelled:]
            )
        return scores


def _kernel_regression(points: Array, targets: Array) -> Array:
    """Fitted to the first points, which are the marked ones."""
    distances = squared_distances_to(points[: len(targets)])(points)
    kernel = np.exp(-distances / max(distances.mean(), 1e-30))
    return kernel @ np.linalg.solve(kernel[: len(targets)] + 0.1 * np.eye(len(targets)), targets)


def _standard(scores: Array) -> Array:
    return (scores - scores.mean()) / (scores.std() + 1e-12)


def _log_odds(marked: Marked, discriminate: bool, max_iter: int) -> Array:
    """The paper's classifiers need two classes, so with no irrelevant mark the farthest stand in."""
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
