"""Discriminant-EM as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cloudindex.arrays import Array
from cloudindex.errors import ArgumentError
from cloudindex.feedback.wu import UNLABELLED, fit_mixture


class DiscriminantEM(ClassifierMixin, BaseEstimator):
    """The semi-supervised classifier of Wu et al. 2000. The label -1 marks an unlabelled sample.

    `discriminate=False` gives plain EM, and with `max_iter=0` as well, the Gaussian classifier on
    the labels alone. `shrinkage` is the ridge on each scatter, as a share of its mean variance.
    After `fit`, `transduction_` holds a label for every sample.
    """

    def __init__(
        self, discriminate: bool = True, max_iter: int = 20, tol: float = 1e-3, shrinkage: float = 1.0
    ) -> None:
        self.discriminate, self.max_iter, self.tol, self.shrinkage = discriminate, max_iter, tol, shrinkage

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the samples `X` (n, features) and their labels `y`, of which any may be -1."""
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        check_scalar(self.shrinkage, "shrinkage", Real, min_val=0)
        X, y = validate_data(self, X, y, dtype=np.float64)
        labelled = y != UNLABELLED
        check_classification_targets(y[labelled])
        labels = np.full(len(y), UNLABELLED)
        self.classes_, labels[labelled] = np.unique(y[labelled], return_inverse=True)
        if len(self.classes_) < 2:
            raise ArgumentError(f"y needs labels of 2 or more classes; got {len(self.classes_)} class")
        self.mixture_, self.n_iter_ = fit_mixture(X, labels, **self.get_params())
        self.transduction_ = self.classes_[
            np.where(labelled, labels, self.mixture_.log_posteriors(X).argmax(axis=1))
        ]
        return self

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        check_is_fitted(self)
        return self.mixture_.log_posteriors(validate_data(self, X, dtype=np.float64, reset=False))

    def predict_proba(self, X: Any) -> Array:
        """For each sample, the probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each sample."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]
