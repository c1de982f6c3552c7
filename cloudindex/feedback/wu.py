"""Discriminant-EM and the three methods that Wu et al. compare it with, as the paper gives them."""

from dataclasses import dataclass

import numpy as np

from cloudindex.arrays import Array
from cloudindex.feedback.discriminant import discriminants

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Mixture:
    """One Gaussian for each class (eq. 2), in the space that `projection` leads to."""

    projection: Array | None
    priors: Array
    means: Array
    covariances: Array

    @classmethod
    def estimate(
        cls, points: Array, memberships: Array, shrinkage: float, projection: Array | None = None
    ) -> "Mixture":
        """The M-step. A few examples leave a covariance singular, so each gets a ridge."""
        points = points if projection is None else points @ projection
        totals = memberships.sum(axis=0)
        means = memberships.T @ points / totals[:, None]
        scatters = [
            ((points - mean).T * each) @ (points - mean)
            for mean, each in zip(means, memberships.T, strict=True)
        ]
        covariances = np.array(scatters) / totals[:, None, None]
        variance = np.trace(sum(scatters)) / totals.sum() / points.shape[1]
        ridge = max(shrinkage * variance, 1e-6 * points.var(axis=0).mean(), 1e-30)
        return cls(projection, totals / totals.sum(), means, covariances + ridge * np.eye(points.shape[1]))

    def log_likelihoods(self, points: Array) -> Array:
        """log p(x | c), shaped (points, classes)."""
        points = points if self.projection is None else points @ self.projection
        factors = np.linalg.cholesky(self.covariances)
        whitened = np.linalg.solve(factors, (points - self.means[:, None]).transpose(0, 2, 1))
        log_volumes = np.log(np.sqrt(2 * np.pi) * np.einsum("cii->ci", factors)).sum(axis=1)
        return -0.5 * (whitened**2).sum(axis=1).T - log_volumes

    def log_posteriors(self, points: Array) -> Array:
        """The logarithm of eq. 3."""
        joint = self.log_likelihoods(points) + np.log(self.priors)
        return joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)


def fit_mixture(
    points: Array,
    labels: Array,
    discriminate: bool = True,
    max_iter: int = 20,
    tol: float = 1e-3,
    shrinkage: float = 1.0,
) -> tuple[Mixture, int]:
    """D-EM. Without `discriminate` it is plain EM, and then with no iterations it is SP.

    `labels` count from 0, or are UNLABELLED. Also gives the number of iterations that it took.
    """
    unlabelled = labels == UNLABELLED
    memberships = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float64)
    weights = memberships.copy()

    def maximise() -> Mixture:
        projection = discriminants(points, weights, shrinkage) if discriminate else None
        # The paper keeps the weights here too. Ours fall towards the border between the classes, so they
        # would narrow both Gaussians. That raised the error of Table 1 by half; see docs/papers.md.
        return Mixture.estimate(points, memberships, shrinkage, projection)

    mixture = maximise()
    for iteration in range(1, max_iter + 1):
        expected = np.exp(mixture.log_posteriors(points))[unlabelled]
        if np.abs(expected - memberships[unlabelled]).max(initial=0) < tol:
            return mixture, iteration
        memberships[unlabelled] = expected
        # Eq. 4 weighs a label by log p(x | c), which can be negative and changes with the features'
        # units. The posterior is a confidence that has neither fault.
        weights[unlabelled] = expected**2
        mixture = maximise()
    return mixture, max_iter


def reweighted_distances(points: Array, relevant: Array) -> Array:
    """WRF: the Mahalanobis distance to the relevant examples' mean, with a diagonal covariance.

    A feature on which they agree weighs more. A tenth of the overall variance bounds its weight.
    """
    variances = relevant.var(axis=0) + 0.1 * points.var(axis=0) + 1e-30
    return ((points - relevant.mean(axis=0)) ** 2 / variances).sum(axis=1)
