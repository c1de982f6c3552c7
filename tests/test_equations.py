"""Each fast path against a literal, slow version of its equation."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage, optimize, spatial
from skimage import filters

from cloudindex.clouds import colour_texture, gabor, texture
from cloudindex.evaluation import measures
from cloudindex.models import moments, svdd
from cloudindex.models.gaussian import LogEuclidean, Mahalanobis
from cloudindex.profiles.combining import NeighbourWhitening, join, unit
from cloudindex.profiles.learning import joining_weights, learn_combining
from cloudindex.profiles.selection import selection_order
from tests.pictures import scene, tile

seeds = st.integers(0, 2**32 - 1)


def skewed_clouds(seed, count=4, points=60, features=3):
    random = np.random.default_rng(seed)
    mixes = np.eye(features) + 0.3 * random.normal(size=(count, features, features))
    clouds = (
        random.normal(size=(count, points, features)) @ mixes + 5 + random.normal(size=(count, 1, features))
    )
    return clouds.astype(np.float32)


def dissimilarities(model, clouds):
    descriptions = [model.describe(points) for points in clouds]
    scaling = model.scaling(descriptions)
    return model.against(model.as_references(descriptions, scaling))(model.as_queries(descriptions, scaling))


def test_texture_features_are_the_filters_they_claim_to_be():
    pixels = np.asarray(scene("astronaut", 128))
    level = pixels.astype(float) @ texture.OPPONENTS.T
    blur = np.outer(*[[1, 4, 6, 4, 1]] * 2)[..., None] / 256
    ahead, centre, behind = np.eye(9)[[[5, 7, 8, 6], [4, 4, 4, 4], [3, 1, 0, 2]]]
    derivatives = np.vstack([ahead - behind, ahead + behind - 2 * centre]).reshape(-1, 3, 3)
    edges, colours, signed = [], [], []
    for cell in (4, 2, 1):

        def mean(plane, cell=cell):
            return plane.reshape(32, cell, 32, cell).mean(axis=(1, 3)).ravel()

        def filtered(channel, kernel, level=level):
            return ndimage.correlate(level[..., channel], kernel, mode="mirror")

        edges = [np.log(mean(abs(filtered(0, kernel))) + 0.7) for kernel in derivatives] + edges
        if cell < 4:
            colours = [
                np.log(mean(abs(filtered(each, texture.BAND_PASS))) + 0.3) for each in (1, 2)
            ] + colours
            signed = [mean(filtered(0, texture.BAND_PASS)), *signed]
        if cell > 1:
            level = ndimage.correlate(level, blur, mode="mirror")[::2, ::2]
    expected = np.column_stack([level.reshape(-1, 3), *signed, *edges, *colours])
    np.testing.assert_allclose(texture.texture_cloud(pixels).points, expected, atol=2e-4)


def test_gabor_cloud_matches_scikit_image():
    pixels = np.asarray(tile("brick", 0))
    cloud = gabor.gabor_cloud(pixels)
    x, y = (cloud.positions * 128).astype(int).T
    assert cloud.points.shape == (500, 10) and len(gabor.BANK) == 48 and set(gabor.SELECTED) < set(gabor.BANK)
    for feature, (sigma, frequency, degrees) in zip(cloud.points.T, gabor.SELECTED, strict=True):
        reach = 3 / max(abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))) - 1e-6
        parts = filters.gabor(
            pixels[..., 0] / 255, frequency, np.radians(degrees), sigma_x=sigma, sigma_y=sigma, n_stds=reach
        )
        np.testing.assert_allclose(feature, ndimage.uniform_filter(np.hypot(*parts), 9)[y, x], atol=1e-6)


def test_colour_features_are_the_statistics_of_each_neighbourhood():
    pixels = np.asarray(scene("astronaut", 128))
    cloud = colour_texture.colour_texture_cloud(pixels)
    assert cloud.points.shape == (500, 33)
    padded = np.pad(pixels[..., 0] / 255, 4, "symmetric")
    for point, (x, y) in zip(cloud.points[:30], (cloud.positions * 128).astype(int), strict=False):
        patch = padded[y : y + 9, x : x + 9]
        shares = np.histogram(patch, 8, (0, 1))[0] / 81
        entropy = -sum(share * np.log2(share) for share in shares if share)
        np.testing.assert_allclose(point[:4], [sum(shares**2), entropy, patch.mean(), patch.var()], atol=1e-4)


@given(seeds, st.integers(1, 40), st.integers(1, 12), st.sampled_from([1e-8, 1, 1e8]))
def test_moments_survive_packing_at_any_scale(seed, count, features, scale):
    points = (np.random.default_rng(seed).normal(3, size=(count, features)) * scale).astype(np.float32)
    [mean], [factor] = moments.unpack_moments([moments.pack_moments(*moments.moments_of(points))])
    np.testing.assert_allclose(mean, points.mean(axis=0, dtype=float), rtol=1e-6)
    expected = np.cov(points.T.astype(float), bias=True).reshape(features, features)
    np.testing.assert_allclose(factor @ factor.T, expected, atol=1e-3 * scale**2)


@given(seeds)
def test_log_euclidean_distance(seed):
    clouds, model = skewed_clouds(seed), LogEuclidean()
    whitening = model.scaling([model.describe(points) for points in clouds])[1:]
    means = [points.mean(axis=0) @ whitening for points in clouds]
    logs = [linalg.logm(np.cov((points @ whitening).T, bias=True) + 0.02 * np.eye(3)) for points in clouds]
    expected = [
        [sum((means[i] - means[j]) ** 2) + np.sum((logs[i] - logs[j]) ** 2) for j in range(4)]
        for i in range(4)
    ]
    np.testing.assert_allclose(dissimilarities(model, clouds), expected, rtol=1e-2, atol=1e-3)


@given(seeds)
def test_mahalanobis_distance_is_eq_9(seed):
    clouds = skewed_clouds(seed)
    found = dissimilarities(Mahalanobis(), clouds)
    for i, j in itertools.product(range(4), repeat=2):
        offset = clouds[i].mean(axis=0) - clouds[j].mean(axis=0)
        common = (np.cov(clouds[i].T, bias=True) + np.cov(clouds[j].T, bias=True)) / 2
        assert found[i, j] == pytest.approx(offset @ np.linalg.inv(common) @ offset, rel=5e-3, abs=1e-6)


@given(seeds)
def test_feature_weights_are_eq_1(seed):
    points = np.random.default_rng(seed).gamma(2, [1, 10, 0.01], (50, 3))
    expected = [np.log2(np.std(feature / feature.mean()) + 2) / feature.mean() for feature in points.T]
    np.testing.assert_allclose(svdd.feature_weights(points), expected)


def kernel(first, second, width):
    return np.exp(-spatial.distance.cdist(first, second, "sqeuclidean") / width**2)


def test_svdd_agrees_with_the_quadratic_programme():
    points = np.random.default_rng(0).standard_t(3, size=(130, 2))
    gram, bound = kernel(points, points, 12), 1 / (svdd.NU * 130)
    direct = optimize.minimize(
        lambda alphas: (
            alphas @ gram @ alphas - alphas @ gram.diagonal(),
            2 * gram @ alphas - gram.diagonal(),
        ),
        np.full(130, 1 / 130),
        jac=True,
        method="SLSQP",
        bounds=[(0, bound)] * 130,
        constraints=optimize.LinearConstraint(np.ones(130), 1, 1),
        options={"ftol": 1e-15, "maxiter": 500},
    )
    np.testing.assert_allclose(svdd.solve(gram, tolerance=1e-9), direct.x, atol=1e-4)


def test_the_solver_gives_what_one_class_svm_does_and_prints_nothing(capfd):
    from sklearn.svm import OneClassSVM

    [points] = skewed_clouds(3, count=1, points=300)
    gram = kernel(points, points, 3)
    machine = OneClassSVM(nu=svdd.NU, kernel="precomputed", tol=1e-4, verbose=True).fit(gram)
    capfd.readouterr()
    [multipliers] = machine.dual_coef_
    np.testing.assert_allclose(svdd.solve(gram)[machine.support_], multipliers / multipliers.sum())
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("p_rej", [0.1, 0.2, 0.4])
def test_the_width_puts_p_rej_of_the_points_on_the_boundary(p_rej):
    for points in skewed_clouds(1, points=500, features=10):
        boundary = svdd.train(points, p_rej)
        assert svdd.Boundaries([boundary]).rejected(points)[0] == pytest.approx(p_rej, abs=0.01)
        assert len(boundary) - 1 == pytest.approx(500 * p_rej, abs=8)


@pytest.mark.parametrize(
    ("profile", "first_width"), [("cloud", svdd.FIRST_WIDTH), ("classifier", svdd.FIRST_QUERY_WIDTH)]
)
def test_profiles_are_eqs_4_8_10_and_11(profile, first_width):
    clouds = skewed_clouds(2, count=6, points=150)
    scaled = clouds * svdd.Svdd().scaling(list(clouds))
    expected = np.empty((6, 6))
    for j, own in enumerate(scaled):
        boundary = svdd.train(own, 0.2, first_width).astype(float)
        width, vectors, alphas = boundary[0, 0], boundary[1:, :-1], boundary[1:, -1]

        def squared_distances(points, width=width, vectors=vectors, alphas=alphas):
            return (
                1
                - 2 * kernel(points, vectors, width) @ alphas
                + alphas @ kernel(vectors, vectors, width) @ alphas
            )

        radius = squared_distances(vectors).min()
        expected[:, j] = [np.mean(squared_distances(points) >= radius - 1e-9) for points in scaled]
    found = dissimilarities(svdd.Svdd(profile), clouds)
    np.testing.assert_allclose(found, expected if profile == "cloud" else expected.T, atol=0.014)


@pytest.mark.parametrize("model", [LogEuclidean(), Mahalanobis(), svdd.Svdd(), svdd.Svdd("classifier")])
def test_flat_and_singular_clouds_give_finite_answers(model):
    line = np.outer(np.linspace(1, 2, 50), [1, 2, 0])
    clouds = [np.ones((50, 3)), np.full((50, 3), 2), line, line[:1], np.repeat(line[::25], 25, axis=0)]
    found = dissimilarities(model, [points.astype(np.float32) for points in clouds])
    assert np.isfinite(found).all() and found[0, 0] < found[0, 1]


@given(seeds)
def test_few_prototypes_keep_the_distances_between_them(seed):
    points = np.random.default_rng(seed).normal(size=(9, 20))
    among, combiner = spatial.distance.cdist(points, points, "sqeuclidean"), NeighbourWhitening()
    [fitted], _ = learn_combining([combiner], [among], [1])
    coordinates = (among - fitted["centre"]) @ fitted["projection"]
    np.testing.assert_allclose(
        spatial.distance.cdist(coordinates, coordinates, "sqeuclidean"), among, atol=1e-8
    )


def test_whitening_plays_down_what_varies_within_a_class():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(30), 12)
    points = random.normal(size=(30, 90))[labels] + 0.3 * random.normal(size=(360, 90))
    points[:, :3] += 5 * random.normal(size=(360, 3))
    order = random.permutation(360)
    points, labels, combiner = points[order], labels[order], NeighbourWhitening()
    profiles = spatial.distance.cdist(points, points[:200], "sqeuclidean")

    def precision(vectors):
        return measures.precision(
            measures.relevance(spatial.distance.cdist(vectors, vectors), labels, labels), 12
        )

    [fitted], _ = learn_combining([combiner], [profiles], [1])
    assert precision(points) < 85 and precision(combiner.combine(profiles, fitted)) > 99


def test_a_channel_that_agrees_with_the_first_is_joined_with_more_weight():
    first, unrelated = unit(np.random.default_rng(0).normal(size=(2, 200, 6)))
    for second, ratio in ((first[:, ::-1], 0.65), (unrelated, 0.125)):
        joined = join([first, second], joining_weights([first, second], [1, 0.5]))[0]
        assert np.linalg.norm(joined) == pytest.approx(1)
        assert np.linalg.norm(joined[6:]) / np.linalg.norm(joined[:6]) == pytest.approx(ratio)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_systematic_selection_drops_the_least_useful_prototype_each_time(metric):
    labels = np.repeat(np.arange(4), 5)
    random = np.random.default_rng(3)
    profiles = random.random((4, 20))[labels] + random.random((20, 20))

    def precision(kept):
        distances = spatial.distance.cdist(profiles[:, kept], profiles[:, kept], metric)
        return measures.precision(measures.relevance(distances, labels, labels), 5)

    order = selection_order(profiles, labels, cosine=metric == "cosine", keep=2).tolist()
    assert sorted(order) == list(range(20))
    for size in range(20, 2, -1):
        kept = order[:size]
        assert precision(kept[:-1]) == max(
            precision([each for each in kept if each != gone]) for gone in kept
        )


def test_selection_by_class_keeps_the_classes_even():
    labels = np.repeat(np.arange(4), 5)
    order = selection_order(np.random.default_rng(0).random((20, 20)), labels, "class", subsets=5, keep=4)
    assert [np.bincount(labels[order[:size]]).tolist() for size in (4, 12)] == [[1] * 4, [3] * 4]


def test_measures():
    relevant = np.array([[1, 0, 1, 0, 0, 1], [0, 1, 0, 1, 0, 0]], bool)
    assert measures.precision(relevant, 3) == 50
    assert measures.averaged_median_rank(relevant) == 3
    assert measures.mean_average_precision(relevant) == pytest.approx(50 * ((1 + 2 / 3 + 1 / 2) / 3 + 1 / 2))
