import numpy as np
import pytest
from scipy import linalg, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from cloudindex import ArgumentError, Cloud, DiscriminantEM, Index, UnknownIdError
from cloudindex.feedback.discriminant import discriminants
from cloudindex.feedback.wu import Mixture, reweighted_distances
from tests.pictures import cloud, ids


def not_applicable(_):
    return {"check_classifiers_classes": "-1 marks an unlabelled sample, so it can't be a class"}


@parametrize_with_checks(
    [DiscriminantEM(), DiscriminantEM(discriminate=False)], expected_failed_checks=not_applicable
)
def test_estimator_checks(estimator, check):
    check(estimator)


def blobs(classes, count=80, features=12):
    random = np.random.default_rng(4)
    labels = np.repeat(np.arange(classes), count)
    return 4.5 * np.eye(features)[labels] + random.normal(size=(len(labels), features)), labels


@pytest.mark.parametrize("classes", [2, 4])
def test_unlabelled_samples_help(classes):
    points, labels = blobs(classes)
    given = np.where(np.arange(len(labels)) % 80 < 3, labels, -1)
    alone, helped = (
        np.mean(DiscriminantEM(max_iter=n).fit(points, given).transduction_ != labels) for n in (0, 30)
    )
    assert helped < 0.02 and helped <= alone


def test_discriminants_solve_the_weighted_eigenproblem():
    points, _ = blobs(3, features=5)
    weights = np.random.default_rng(0).random((240, 3)) ** 4
    means = [np.average(points, 0, each) for each in weights.T]
    centre = np.average(points, 0, weights.sum(axis=1))
    within = sum(
        w * np.outer(x - m, x - m)
        for m, each in zip(means, weights.T, strict=True)
        for x, w in zip(points, each, strict=True)
    )
    between = sum(
        each.sum() * np.outer(m - centre, m - centre) for m, each in zip(means, weights.T, strict=True)
    )
    expected = linalg.eigh(between, within)[1][:, :-3:-1]
    cosines = np.vecdot(
        discriminants(points, weights, 0), expected / np.linalg.norm(expected, axis=0), axis=0
    )
    np.testing.assert_allclose(abs(cosines), 1, atol=1e-6)


def test_posteriors_are_eq_3():
    points, labels = blobs(2, features=3)
    mixture = Mixture.estimate(points, np.eye(2)[labels], 0)
    densities = np.column_stack(
        [
            stats.multivariate_normal(own.mean(0), np.cov(own.T, bias=True)).pdf(points)
            for own in np.split(points, 2)
        ]
    )
    np.testing.assert_allclose(
        np.exp(mixture.log_posteriors(points)), densities / densities.sum(1, keepdims=True), atol=1e-4
    )


def test_reweighting_trusts_the_features_that_the_examples_share():
    near_in_shared, near_in_other = reweighted_distances(
        np.array([[0, 5.0], [2, 0]]), np.array([[0, -5.0], [0, 5]])
    )
    assert near_in_shared < near_in_other


def test_marks_teach_which_features_matter(index):
    """The class is told by one faint feature, and the query's neighbours by three loud ones."""
    random = np.random.default_rng(0)
    centres = np.column_stack([np.arange(300) % 5 == 0, random.normal(size=(300, 3)) * 2])
    index.add_many(
        (str(n), Cloud(centre + np.vstack([np.eye(4), -np.eye(4)]))) for n, centre in enumerate(centres)
    )
    plain = ids(index.search(id="0", k=70))
    right, wrong = ([id for id in plain[:40] if (int(id) % 5 == 0) == wanted] for wanted in (True, False))
    taught = [
        id for id in ids(index.search(id="0", relevant=right, irrelevant=wrong, k=70)) if id not in right
    ]
    assert sum(int(id) % 5 == 0 for id in taught[:30]) >= 5 + sum(int(id) % 5 == 0 for id in plain[40:])


def groups(hits):
    return {hit.metadata["group"] for hit in hits}


def test_any_mix_of_marks_on_a_read_only_index(clouds):
    reader = Index.open(clouds.path)
    assert groups(reader.search(relevant=["2/2", cloud(999, 2)])) == {2}
    assert ids(reader.search(id="2/8", relevant=["2/2"], k=2)) == ["2/8", "2/2"]
    assert groups(reader.search(cloud(999, 3), irrelevant=["4/4"])) == {3}
    assert 1 not in groups(reader.search(irrelevant=["1/1", "1/7"]))
    assert "1/1" not in ids(reader.search(id="1/1", irrelevant=["1/1"], k=999))
    assert groups(reader.search(id="2/8", relevant=["2/2"], where={"group": 5})) == {5}
    assert reader.search(id="2/8", relevant=[], irrelevant=[]) == reader.search(id="2/8")
    assert (
        reader.search(irrelevant=list(reader)) == []
        and len(reader.search(relevant=list(reader), k=999)) == 120
    )


def test_pages_with_marks_are_prefixes(index):
    index.add_many((str(n), cloud(n)) for n in range(900))
    marks = {"id": "0", "relevant": ["1"], "irrelevant": ["2"]}
    hits = index.search(k=900, **marks)
    assert len(set(ids(hits))) == 899 and index.search(k=7, **marks) == hits[:7]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_bad_marks(clouds):
    with pytest.raises(UnknownIdError, match="typo"):
        clouds.search(id="0/0", relevant=["typo"])
    with pytest.raises(ArgumentError, match="both"):
        clouds.search(id="0/0", relevant=["1/1"], irrelevant=["1/1"])
    with pytest.raises(ArgumentError, match="up to 1000"):
        clouds.search(relevant=["1/1"] * 1001)
