"""What a fit learns, and what re-ranking does with it, on planted collections."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial

from cloudindex.models.euclidean import Centroid
from cloudindex.models.gaussian import LogEuclidean
from cloudindex.models.outliers import tame
from cloudindex.models.svdd import Svdd
from cloudindex.presets import LATEST
from cloudindex.profiles import reranking
from cloudindex.profiles.combining import unit
from cloudindex.profiles.details import detail_similarities
from cloudindex.profiles.fit import Fit, sample_size
from cloudindex.profiles.neighbours import EVENING, ONE_SIDED, agreement, find_neighbours, neighbour_scatter
from cloudindex.store.packing import pack, unpack
from tests.conftest import python
from tools.described import ranking, shortlists

seeds = st.integers(0, 2**32 - 1)
[GAUSSIAN], [CENTROID] = LATEST["texture"].channels, LATEST["centroid"].channels


def learn(channel, models, prototypes=256):
    ids = [str(at) for at in range(min(prototypes, len(models)))]
    return Fit.learn([channel], ids, [{channel.name: each} for each in models])


def precision(order, labels):
    return 100 * np.mean(labels[order[:, : np.bincount(labels).max()]] == labels[:, None])


def views_of_things(things, views, seed=0):
    """Things come in families of four look-alikes, and a view of one varies along a few axes."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(things), views))
    centres = random.normal(size=(things, 150))[np.arange(things) // 4] + 0.3 * random.normal(
        size=(things, 150)
    )
    points = centres[labels] + 0.3 * random.normal(size=(len(labels), 150))
    points[:, :6] += 1.5 * random.normal(size=(len(labels), 6))
    return points.astype(np.float32), labels


@pytest.mark.parametrize(("things", "views"), [(50, 2), (25, 4), (12, 8), (120, 4)])
def test_a_few_views_of_each_thing_rank_above_their_raw_vectors(things, views):
    points, labels = views_of_things(things, views)
    raw = precision(shortlists(points)[0], labels)
    assert raw < 96 and precision(ranking(*learn(CENTROID, points)[1]), labels) > raw + 2


def test_details_tell_apart_what_a_profile_has_no_room_for():
    points, labels = views_of_things(120, 4)
    narrow = replace(CENTROID, combiner=replace(CENTROID.combiner, dimensions=16))
    profiles, details = learn(narrow, points)[1]
    assert precision(ranking(profiles, details), labels) > precision(ranking(profiles), labels) + 10


def test_a_stranger_added_to_a_small_collection_is_not_taken_for_a_member():
    random = np.random.default_rng(0)
    members = (np.repeat(random.normal(size=(6, 300)), 2, axis=0) + random.normal(size=(12, 300))).astype(
        np.float32
    )
    stranger = 0.2 * members[0] + 1.4 * random.normal(size=300).astype(np.float32)
    fit, _ = learn(CENTROID, members)
    profiles, details = fit.encode([{CENTROID.name: each} for each in (*members, stranger)])
    assert ranking(profiles, details)[0, :2].tolist() == [0, 1]
    [[to_match, to_stranger]] = detail_similarities(details[:1], details[None, [1, 12]])
    assert to_stranger < 0.3 < to_match


def test_diffusion_follows_a_class_that_distance_alone_would_leave():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(12), 20)
    along = np.tile(np.linspace(-3, 3, 20), 12)[:, None]
    centres, directions = 0.6 * random.normal(size=(12, 10)), unit(random.normal(size=(12, 10)))
    points = centres[labels] + along * directions[labels] + 0.1 * random.normal(size=(240, 10))
    points = points.astype(np.float32)
    assert precision(ranking(points), labels) > precision(shortlists(points)[0], labels) + 10


@given(seeds, st.integers(11, 100), st.sampled_from([3, 64, 160]))
def test_reranking_is_its_literal_version(seed, count, width):
    random = np.random.default_rng(seed)
    vectors, query = random.normal(size=(count, width)), random.normal(size=(1, width))
    [nearest], [distances] = shortlists(vectors, query)
    pool = vectors[nearest[: reranking.POOL]]
    reaches = np.zeros((len(pool), len(pool)))
    for at, squares in enumerate(spatial.distance.cdist(pool, pool, "sqeuclidean")):
        others = np.arange(len(pool)) != at
        limit = squares[others].mean() - reranking.LINK_FROM * (
            squares[others].mean() - squares[others].min()
        )
        reaches[at, others] = (limit - squares[others]).clip(0)
    links = reaches * reaches.T
    degrees = links.sum(axis=1) + reranking.LEAST_DEGREE * links.sum(axis=1).mean()
    held = start = (distances[reranking.SEEDS] ** 2 - distances[: len(pool)] ** 2).clip(0)
    for _ in range(reranking.STEPS):
        held = reranking.CARRY * links @ held / degrees + start
    expected = 1 / (1 + distances.astype(float))
    weight = reranking.PULL * (expected[reranking.SEEDS // 2] - expected[len(pool) - 1])
    expected[: len(pool)] += weight * np.sqrt((held / sorted(held)[-2]).clip(0, 1))
    [found] = reranking.rerank(query.astype(np.float32), pool[None].astype(np.float32), distances[None])
    np.testing.assert_allclose(found, expected / (1 + weight), atol=1e-3)


def test_scores_depend_on_neither_the_batch_nor_the_length_of_the_shortlist():
    vectors = unit(np.random.default_rng(0).normal(size=(150, 160))).astype(np.float32)
    nearest, distances = shortlists(vectors)
    together = reranking.rerank(vectors, vectors[nearest], distances)
    assert ((together > 0) & (together <= 1)).all()
    assert (together[:, : reranking.POOL].min(axis=1) >= together[:, reranking.POOL :].max(axis=1)).all()
    for at in range(0, 150, 7):
        own = np.s_[at : at + 1, : reranking.POOL]
        alone = reranking.rerank(vectors[at : at + 1], vectors[nearest[own]], distances[own])
        np.testing.assert_array_equal(alone, together[own])


def test_identical_images_keep_finite_scores():
    scores = reranking.rerank(np.ones((1, 8), np.float32), np.ones((1, 90, 8), np.float32), np.zeros((1, 90)))
    np.testing.assert_array_equal(scores, 1)


def test_reordering_deals_the_same_scores_by_the_cosine_of_details():
    query, details = np.int8([[127, 0]]), np.int8([[[0, 127], [127, 127], [0, 0], [9, 0]]])
    np.testing.assert_allclose(detail_similarities(query, details), [[0, 0.5**0.5, 0, 1]], rtol=1e-6)
    scores, rows = np.array([[0.87, 0.9, 0.88, 0.89], [0.1, 0.9, 0.3, 0.8]]), np.array([[3, 0, 2, 1]] * 2)
    reranking.reorder(scores, rows, lambda hits: np.hstack([[query] * 2, details[0][hits]]))
    assert scores[0].tolist() == [0.9, 0.88, 0.87, 0.89]
    assert scores[1].tolist() == [0.3, 0.8, 0.1, 0.9], "a clear lead stays"


WAKES = """
import time
import numpy as np
from cloudindex.profiles import reranking

def others_time():
    return time.process_time() - time.thread_time()

vectors = np.random.default_rng(0).normal(size=(20, reranking.POOL, 768)).astype(np.float32)
details = np.ones((20, 1 + reranking.REORDERED, 480), np.int8)
distances = np.sort(np.abs(vectors[:, :, 0]))
time.sleep(0.5)  # New threads spin for a while before they sleep.
before = others_time()
for _ in range(5):
    scores = reranking.rerank(vectors[:, 0], vectors, distances)
    reranking.reorder(scores, scores, lambda _: details)
time.sleep(0.1)
print(others_time() - before)
"""


def test_reranking_leaves_the_threads_of_blas_asleep(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert float(python(WAKES)) < 0.002


def planted_clouds(count, features=14):
    """Clouds of 12 kinds. The last feature is constant, as colour is among grey pictures."""
    random = np.random.default_rng(0)
    mixes = np.eye(features) + 0.15 * random.normal(size=(12, features, features))
    mixes = mixes[random.integers(12, size=count)] + 0.08 * random.normal(size=(count, features, features))
    clouds = random.normal(size=(count, 200, features)) @ mixes + random.normal(3, 0.2, (count, 1, features))
    clouds[..., -1] = 0
    return clouds


WILD = {
    "huge": lambda points: points * 1e12,
    "wide": lambda points: points * 30,
    "far": lambda points: points + 1e6,
    "tiny": lambda points: points * 1e-9,
    "flat": lambda points: points * 0,
    "one wide feature": lambda points: points * np.r_[1e4, np.ones(13)],
    "noise in every feature": lambda points: np.random.default_rng(0).normal(0, 20, points.shape),
}


@pytest.mark.parametrize("count", [40, 300])
@pytest.mark.parametrize("channel", [GAUSSIAN, CENTROID], ids=["gaussian", "centroid"])
def test_one_wild_prototype_leaves_the_others_their_neighbours(channel, count):
    clouds = planted_clouds(count)
    models = [channel.model.describe(points.astype(np.float32)) for points in clouds]
    before = ranking(*learn(channel, models)[1])[:, 1:11]
    for name, spoil in WILD.items():
        wild = channel.model.describe(spoil(clouds[0]).astype(np.float32))
        profiles, details = learn(channel, [wild, *models])[1]
        assert np.isfinite(profiles).all()
        after = ranking(profiles[1:], details[1:])[:, 1:11]
        assert (before[:, :, None] == after[:, None]).any(axis=2).mean() >= 0.85, name


@pytest.mark.parametrize("name", ["huge", "wide", "far", "one wide feature"])
def test_a_wild_cloud_leaves_the_weights_of_eq_1_alone(name):
    clouds = list(planted_clouds(40))
    np.testing.assert_allclose(Svdd().scaling([WILD[name](clouds[0]), *clouds]), Svdd().scaling(clouds))


def test_a_feature_that_only_a_wild_cloud_has_still_counts():
    clouds, model = planted_clouds(100), LogEuclidean()
    clouds[0, :, -1] = np.linspace(-5, 5, 200)
    assert model.scaling([model.describe(points) for points in clouds])[-1, -1] > 0


def test_what_is_wild():
    ordinary = np.linspace(1, 2, 300)
    assert np.flatnonzero(~tame(np.r_[7, 1e30, ordinary])).tolist() == [0, 1]
    assert tame(np.r_[ordinary, 100 + ordinary[:10]]).all(), "a group is a part of the collection"
    assert tame(np.r_[np.full(500, 1e-6), 1, 2]).all(), "so is whatever stands beside a burst of copies"


def test_copies_do_not_change_what_is_learnt():
    points, _ = views_of_things(60, 4)
    vectors = unit(points)
    copies = unit(points + 0.01 * np.random.default_rng(0).normal(size=points.shape))
    found = find_neighbours(np.vstack([vectors, copies]), 2).places[: len(points)] % len(points)
    assert (found == find_neighbours(vectors, 1).places).any(axis=1).all()


@given(seeds)
def test_the_scatter_of_neighbours_is_its_literal_version(seed):
    vectors = unit(np.random.default_rng(seed).normal(size=(30, 12))).astype(np.float32)
    distances = spatial.distance.cdist(vectors, vectors, "cosine")
    chosen = np.argsort(distances, axis=1)[:, 1:6]
    scales = np.take_along_axis(distances, chosen[:, :2], 1).mean(axis=1)
    expected = np.zeros((12, 12))
    for i in range(30):
        for j in chosen[i]:
            weight = min(np.sqrt(scales[i] * scales[j]) / distances[i, j], 1) ** 3
            weight *= (0.5 if i in chosen[j] else ONE_SIDED) / distances[i, j] ** EVENING
            expected += weight * np.outer(vectors[i] - vectors[j], vectors[i] - vectors[j])
    np.testing.assert_allclose(
        neighbour_scatter(vectors, find_neighbours(vectors, 5), 2, 3), expected, atol=1e-3
    )


def test_agreement_is_highest_at_the_size_of_the_classes_and_discounts_chance():
    random = np.random.default_rng(0)
    centres = np.repeat(random.normal(size=(2, 40, 30)), 3, axis=1)
    first, second = (
        find_neighbours(unit(each + 0.3 * random.normal(size=each.shape)), 10) for each in centres
    )
    assert agreement(first, second) == pytest.approx(1)
    assert agreement(first, find_neighbours(unit(random.normal(size=(120, 30))), 10)) < 0.04


def test_a_saved_fit_encodes_as_it_did_when_it_was_learnt():
    points, _ = views_of_things(40, 4)
    channel = replace(CENTROID, model=Centroid(parts=((100, 1), (50, 0.5))))
    fit, learnt = learn(channel, points)
    again = Fit.load([channel], unpack(pack(fit.save()))).encode([{channel.name: each} for each in points])
    np.testing.assert_allclose(again.profiles, learnt.profiles, atol=1e-5)
    assert again.details.dtype == np.int8 and np.abs(again.details - learnt.details.astype(int)).max() <= 1


def test_parts_weigh_a_centroids_features():
    points, model = np.random.default_rng(0).normal(size=(5, 3)), Centroid(parts=((1, 1), (2, 0.5)))
    for vectors, weights in ((points, [1, 0.5, 0.5]), (points[:, :2], 1)):
        scaled = model.as_queries(vectors, model.scaling(vectors))
        expected = spatial.distance.cdist(vectors * weights, vectors * weights, "sqeuclidean")
        np.testing.assert_allclose(model.against(scaled)(scaled), expected, atol=1e-6)


def test_a_direct_channel_keeps_the_direction_of_each_model():
    [channel] = LATEST["vectors"].channels
    vectors = np.float32([[3, 4, 0], [0, 0, 1e15], [0, 0, 0]])
    fit = Fit.load([channel], unpack(pack(learn(channel, vectors[:1])[0].save())))
    profiles, details = fit.encode([{channel.name: each} for each in vectors])
    np.testing.assert_allclose(profiles, [[0.6, 0.8, 0], [0, 0, 1], [0, 0, 0]])
    assert (details, fit.prototype_ids, fit.width, sample_size([channel], 256)) == (None, [], 3, 1)
