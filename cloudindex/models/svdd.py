"""The support vector data description with a Gaussian kernel (Lai et al., eqs. 1-8)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import cv2
import numpy as np

from cloudindex.arrays import Array
from cloudindex.errors import ArgumentError, shown
from cloudindex.models.euclidean import squared_distances_to
from cloudindex.models.model import Batch
from cloudindex.models.outliers import tame

NU = 0.01  # the most of a cloud that may lie outside its boundary (eq. 3's C is 1 / (NU n))
MAX_POINTS = 2000  # Training is quadratic in them, so larger clouds are thinned.
MIN_WIDTH = 1e-3  # in units of the features' means, after eq. 1
# Boundary points count as rejected (eq. 7), but the solver and single precision put them on
# either side. So the boundary is drawn in by this share of its kernel sum.
TOLERANCE = 1e-4
# The search for a width, in units of the cloud's spread. Most end near FIRST_WIDTH when p_rej is 0.2.
FIRST_WIDTH, NARROWEST, WIDEST = 0.7, 0.01, 30
# A query's boundary is not stored. It must come out as it did when its index's profiles were made, so
# its search starts where it always has.
FIRST_QUERY_WIDTH = 1.3
MOST_TRIALS = 12  # Two or three usually do. Many equal points can put every share out of reach.
SHARE_TOLERANCE = 0.005  # how far from p_rej the search may end
_GROUP = 8  # boundaries evaluated together, so that their kernel values stay in the cache
_EXP_AT_ONCE = 100_000  # values. OpenCV starts its threads at a few times as many.
_ONE_CLASS = 2  # libsvm's number for that kind of machine
_LEAST_EXPONENT = -50  # Kernel values below this count for nothing, and would be slow to multiply.


def feature_weights(points: Array) -> Array:
    """Eq. 1. A feature whose mean is near zero is scaled by a tenth of its spread instead."""
    spread = points.std(axis=0, dtype=np.float64)
    scale = np.maximum(np.abs(points.mean(axis=0, dtype=np.float64)), spread / 10)
    scale[scale < 1e-12] = 1
    return np.log2(spread / scale + 2) / scale


def solve(kernel: Array, tolerance: float = 1e-4) -> Array:
    """The multipliers of eqs. 2-5, given the kernel's value for every two points.

    With a Gaussian kernel, a one-class SVM has the same dual problem. This calls the solver beneath
    scikit-learn's `OneClassSVM`, whose checks of its input take as long as solving, and hold the GIL.
    """
    from sklearn.svm import _libsvm

    _libsvm.set_verbosity_wrap(0)  # as each of scikit-learn's own calls does
    support, _, _, [multipliers], *_ = _libsvm.fit(
        kernel, np.ones(len(kernel)), svm_type=_ONE_CLASS, kernel="precomputed", nu=NU, tol=tolerance
    )
    alphas = np.zeros(len(kernel))
    alphas[support] = multipliers
    return alphas / alphas.sum()


def train(points: Array, p_rej: float, first_width: float = FIRST_WIDTH) -> Array:
    """The boundary whose width leaves about `p_rej` of the points on it.

    Its first row holds the width and the kernel sum at the boundary. Each other row is a support
    vector followed by its multiplier.
    """
    centre = points.mean(axis=0, dtype=np.float64)
    centred = points - centre
    spread = math.sqrt(np.vecdot(centred, centred).mean())
    if spread < MIN_WIDTH:  # A flat image accepts its one point.
        return _boundary(centre[None], np.ones(1), 4 * MIN_WIDTH, 0.5)
    low, high = math.log(max(spread * NARROWEST, MIN_WIDTH)), math.log(spread * WIDEST)
    guess = math.log(spread * first_width)
    squares = squared_distances_to(centred)(centred)
    kernel, trials = np.empty_like(squares), []
    for _ in range(MOST_TRIALS):
        width = math.exp(guess)
        _exponentiate(np.multiply(squares, -(width**-2), out=kernel))
        alphas = solve(kernel)
        support = alphas > 0
        sums = kernel @ alphas
        level = sums[support].max() * (1 + TOLERANCE)
        share = np.mean(sums <= level)
        trials.append((abs(share - p_rej), _boundary(points[support], alphas[support], width, level)))
        if abs(share - p_rej) <= max(SHARE_TOLERANCE, 0.5 / len(points)):
            break
        low, high = (guess, high) if share > p_rej else (low, guess)
        guess += math.log(share / p_rej) / 2  # The share falls about as the width's square grows.
        guess = guess if low < guess < high else (low + high) / 2
    return min(trials, key=lambda trial: trial[0])[1]


def _exponentiate(exponents: Array) -> Array:
    """`exp` in place. OpenCV's is five times as fast as numpy's, in pieces that don't wake its threads."""
    rows = max(_EXP_AT_ONCE // exponents.shape[1], 1)
    for start in range(0, len(exponents), rows):
        cv2.exp(exponents[start : start + rows], exponents[start : start + rows])
    return exponents


def _boundary(vectors: Array, alphas: Array, width: float, level: float) -> Array:
    """A boundary in the layout that `train` describes."""
    boundary = np.zeros((len(vectors) + 1, vectors.shape[1] + 1), np.float32)
    boundary[0, :2] = width, level
    boundary[1:, :-1], boundary[1:, -1] = vectors, alphas
    return boundary


def _padded(boundaries: Batch) -> Array:
    """Boundaries as one array. The shorter ones repeat a support vector, with a multiplier of 0."""
    padded = np.zeros((len(boundaries), max(map(len, boundaries)), boundaries[0].shape[1]), np.float32)
    for own, boundary in zip(padded, boundaries, strict=True):
        own[: len(boundary)], own[len(boundary) :, :-1] = boundary, boundary[-1, :-1]
    return padded


class Boundaries:
    """Many boundaries, packed so that a product, an `exp` and a sum evaluate eq. 4 for all."""

    def __init__(self, boundaries: Batch) -> None:
        groups = [_padded(boundaries[at : at + _GROUP]) for at in range(0, len(boundaries), _GROUP)]
        rows = np.concatenate([group[:, 1:].reshape(-1, group.shape[2]) for group in groups])
        self.vectors = np.ascontiguousarray(rows[:, :-1].T)  # (features, support vectors)
        self.gains = np.concatenate([np.repeat(each[:, 0, 0] ** -2, each.shape[1] - 1) for each in groups])
        # For each group, the multipliers over the sum at the boundary: (boundaries, 1, support vectors).
        self.shares = [group[:, None, 1:, -1] / group[:, :1, 1:2] for group in groups]

    def closeness(self, points: Array) -> Array:
        """Kernel sums over their values at the boundary, (boundaries, points): above 1 is inside."""
        centre = points.mean(axis=0)  # Near the origin, the expanded squares don't cancel.
        points, vectors = points - centre, self.vectors - centre[:, None]
        left = np.vstack([vectors, np.einsum("ij,ij->j", vectors, vectors), np.ones_like(self.gains)])
        left *= -self.gains
        right = np.vstack([-2 * points.T, np.ones(len(points), np.float32), np.vecdot(points, points)])
        sums, start = [], 0
        for shares in self.shares:
            exponents = left[:, start : start + shares.size].T @ right
            exponents.clip(_LEAST_EXPONENT, 0, out=exponents)
            sums.append(shares @ _exponentiate(exponents).reshape(len(shares), -1, len(points)))
            start += shares.size
        return np.concatenate(sums)[:, 0]

    def rejected(self, points: Array) -> Array:
        """Eq. 8: the share of the points that each boundary rejects."""
        return (self.closeness(points) <= 1).mean(axis=1)


@dataclass(frozen=True)
class Svdd:
    """A cloud profile sets the query's cloud against the references' boundaries (eq. 10), and a
    classifier profile sets its boundary against their clouds (eq. 11)."""

    profile: Literal["cloud", "classifier"] = "cloud"
    p_rej: float = 0.2

    def __post_init__(self) -> None:
        if self.profile not in ("cloud", "classifier"):
            raise ArgumentError(f"profile must be 'cloud' or 'classifier'; got {shown(self.profile)}")
        if not isinstance(self.p_rej, float) or not NU < self.p_rej < 1:
            raise ArgumentError(f"p_rej must lie between {NU} and 1; got {shown(self.p_rej)}")

    @property
    def stores_references(self) -> bool:
        return self.profile == "cloud"

    def describe(self, points: Array) -> Array:
        if len(points) > MAX_POINTS:
            points = np.random.default_rng(0).choice(points, MAX_POINTS, replace=False)
        return np.ascontiguousarray(points)

    def describe_all(self, clouds: Batch) -> Batch:
        return [self.describe(points) for points in clouds]

    def scaling(self, descriptions: Batch) -> Array:
        """Eq. 1 over all the clouds but the wild ones, which have some feature far above its usual size."""
        sizes = np.array([np.abs(cloud).mean(axis=0, dtype=np.float64) for cloud in descriptions])
        usual = np.median(sizes, axis=0)
        kept = tame((sizes / np.where(usual > 0, usual, np.inf)).max(axis=1))
        return feature_weights(np.concatenate(list(compress(descriptions, kept)))).astype(np.float32)

    def as_queries(self, descriptions: Batch, scaling: Array) -> Batch:
        clouds = [cloud * scaling for cloud in descriptions]
        if self.profile == "cloud":
            return clouds
        return [train(cloud, self.p_rej, FIRST_QUERY_WIDTH) for cloud in clouds]

    def as_references(self, descriptions: Batch, scaling: Array, queries: Batch | None = None) -> Batch:
        clouds = [cloud * scaling for cloud in descriptions]
        return [train(cloud, self.p_rej) for cloud in clouds] if self.profile == "cloud" else clouds

    def against(self, references: Batch) -> Callable[[Batch], Array]:
        if self.profile == "cloud":
            boundaries = Boundaries(references)
            return lambda clouds: np.array([boundaries.rejected(cloud) for cloud in clouds])

        def classifier_profiles(queries: Batch) -> Array:
            boundaries = Boundaries(queries)
            return np.array([boundaries.rejected(cloud) for cloud in references]).T

        return classifier_profiles

    def acceptance(self, cloud: Array, scaling: Array, points: Array) -> Array:
        boundary = train(self.describe(cloud) * scaling, self.p_rej)
        closeness = Boundaries([boundary]).closeness(points * scaling)[0].astype(np.float64)
        return 1 - 1 / (1 + closeness**8)
