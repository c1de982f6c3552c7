"""The probability of each class, from a query's neighbourhood.

It is a kernel regression on the labels. Two images are alike under the kernel if many short paths join
them through the neighbourhood's graph, in which the unlabelled images are the stepping stones.
"""

from typing import NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.graph import Graph

NEIGHBOURS = 12  # links from each image: fewer than a small class has members
LINK_WIDTH = 2.0  # in the spacings of a link's ends. A long link, which may leave its class, counts for less.
CARRY = 0.95  # what a path keeps at each step, so that labels travel the length of a class
DIRECT = 0.3  # the weight of plain nearness, which decides where the graph's paths do not reach
RIDGE = 0.15  # so that one wrong label is outvoted by those around it
# Scores become probabilities by a softmax. Its sharpness is learnt from the neighbourhood's own labels,
# starting from a log-normal prior with this median and spread, which suited all the benchmark sets.
SHARPNESS, SHARPNESS_SPREAD = 9.0, 0.4
# Far from every label all scores are small, and yet their order is mostly right. So they are divided by the
# root of the best, unless that is below this.
FAINTEST = 0.02
WRONG_LABELS = 0.005  # the chance that a label is a slip, which no sharpness need explain
_STEPS = np.linspace(-3, 3, 13)  # in spreads


class Vote(NamedTuple):
    """What the labelled neighbours make of a query."""

    probabilities: Array  # of each class, in rising order of their numbers
    elsewhere: float  # the probability that is left for the classes which the neighbourhood lacks
    likeness: Array  # of each labelled point to the query, from 0 to 1


def vote(graph: Graph, classes: Array) -> Vote:
    """Classify a query. The graph's first points have these classes, and the next is the query."""
    count, kernel = len(classes), _kernel(graph, len(classes) + 1)
    targets = (classes[:, None] == np.unique(classes)).astype(float)
    inverse = np.linalg.inv(kernel[:count, :count] + RIDGE * np.eye(count))
    weights = inverse @ targets
    # What the regression would say of each labelled point, had it not been given that point's label.
    held_out = targets - weights / inverse.diagonal()[:, None]
    testable = targets @ targets.sum(axis=0) > 1
    scores = kernel[count, :count] @ weights
    probabilities = _calibrated(scores, held_out[testable], targets[testable].argmax(axis=1))
    return Vote(
        probabilities[:-1], float(probabilities[-1]), (kernel[count, :count] / (1 + DIRECT)).clip(0, 1)
    )


def _kernel(graph: Graph, count: int) -> Array:
    """How alike the first `count` points are. Its graph part is (I - CARRY S)^-1, of Zhou et al., 2004."""
    roots = np.sqrt(graph.spacings)
    lengths = np.minimum(graph.squared / (LINK_WIDTH * roots[:, None] * roots), 20)  # lest exp underflow
    links = graph.links * np.exp(-lengths)
    scales = (links.sum(axis=1) + 1e-20) ** -0.5
    system = np.eye(len(links)) - CARRY * links * scales * scales[:, None]
    paths = np.linalg.solve(system, np.eye(len(links), count))[:count]
    paths /= np.sqrt(np.outer(paths.diagonal(), paths.diagonal()))
    squared = graph.squared[:count, :count].astype(float)
    return paths + DIRECT * np.exp(-squared / (squared.mean() + 1e-12))


def _calibrated(scores: Array, held_out: Array, truths: Array) -> Array:
    """Probabilities for scores, averaged over the sharpnesses by how well each predicts held-out labels."""
    sharpnesses = SHARPNESS * np.exp(SHARPNESS_SPREAD * _STEPS)
    every = np.pad(np.vstack([held_out, scores]), [(0, 0), (0, 1)])  # An absent class scores 0.
    every /= np.sqrt(np.maximum(every.max(axis=1, keepdims=True), FAINTEST))
    odds = np.exp(sharpnesses[:, None, None] * (every - every.max(axis=1, keepdims=True)))
    probabilities = odds / odds.sum(axis=2, keepdims=True)
    of_truths = probabilities[:, np.arange(len(truths)), truths]
    fits = np.log(of_truths + WRONG_LABELS).sum(axis=1) - _STEPS**2 / 2
    return np.average(probabilities[:, -1], axis=0, weights=np.exp(fits - fits.max()))
