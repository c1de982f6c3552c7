import numpy as np
import pytest
from scipy import optimize, spatial, stats

from cloudindex import ArgumentError, BatchError, Cloud, Index, UnknownIdError
from cloudindex.feedback.graph import Graph
from cloudindex.labels import residuals, spread, voting
from cloudindex.store.view import View
from tests.pictures import SURFACES, cloud, save, scene, tile
from tools.datasets import DATA


def vectors_index(path, matrix, labels):
    """An index of own vectors, with ids "0", "1" and so on. None is no label."""
    index = Index.create(path / "vectors", "vectors")
    fields = [{} if label is None else {"label": label} for label in labels]
    index.add_vectors([str(n) for n in range(len(matrix))], matrix, fields)
    return index


def blobs(classes, each, seed=0, spread=0.4, features=24):
    centres = np.random.default_rng(99).normal(size=(20, features))
    numbers = np.repeat(classes, each)
    return centres[numbers] + spread * np.random.default_rng(seed).normal(
        size=(len(numbers), features)
    ), numbers


def test_three_labels_a_class_are_enough(clouds):
    clouds.update_metadata_many((f"{n % 6}/{n}", {"label": f"class {n % 6}"}) for n in range(18))
    reader = Index.open(clouds.path)
    answers = reader.classify_many(ids=list(reader))
    assert [each.label for each in answers] == [f"class {id[0]}" for id in reader]
    assert np.mean([each.confidence for each in answers]) > 0.9
    assert np.mean([each.unknown for each in answers]) <= 0.1
    answer = reader.classify(cloud(999, 4))
    assert (answer.label, answer.given, answer.unknown) == ("class 4", None, False)
    assert sorted(hit.id for hit in answer.evidence) == ["4/10", "4/16", "4/4"]
    assert answer.runner_up not in (None, "class 4")


def test_unlabelled_images_carry_a_label_round_a_bend(tmp_path):
    """The query lies on the first arc, and is nearer to the second's labels than to the first's."""
    angles, labels = np.linspace(0, 1.2, 50), [None] * 100
    arcs = [np.column_stack([np.cos(angles), np.sin(angles), np.full(50, height)]) for height in (0, 0.25)]
    labels[:3], labels[65:68] = "aaa", "bbb"
    index = vectors_index(tmp_path, np.vstack(arcs), labels)
    assert index.classify(vector=arcs[0][16]).label == "a"
    index.remove(*(str(n) for n, label in enumerate(labels) if label is None))
    assert index.classify(vector=arcs[0][16]).label == "b"


def test_new_labels_count_at_once_and_an_images_own_never(clouds):
    reader = Index.open(clouds.path)
    assert reader.classify(id="2/2", field="group").label == 2
    clouds.update_metadata("2/2", {"group": 5})
    answer = reader.classify(id="2/2", field="group")
    assert (answer.label, answer.given) == (2, 5) and "2/2" not in [hit.id for hit in answer.evidence]
    clouds.update_metadata_many((id, {"group": "new"}) for id in clouds.ids(folder="2"))
    assert reader.classify(cloud(999, 2), field="group").label == "new"


def test_labels_keep_their_types(clouds):
    values = [True, 1, {"kind": "nested"}, ["first", "second"], "", 2.5]
    clouds.update_metadata_many((id, {"label": values[int(id[0])]}) for id in clouds)
    found = [clouds.classify(cloud(999, group)) for group in range(6)]
    assert [(each.label, type(each.label)) for each in found[:2]] == [(True, bool), (1, int)]
    assert (found[3].label, found[5].label) == ("first", 2.5)
    assert found[2].unknown and found[4].unknown
    assert clouds.classify(cloud(999, 2), field="label.kind").label == "nested"


@pytest.mark.parametrize("labelled", [3, 60])
@pytest.mark.parametrize("classes", [[0], [0, 1, 2, 3]])
def test_unknown_is_for_what_was_never_labelled(tmp_path, classes, labelled):
    matrix, numbers = blobs([*classes, 9], 60)
    labels = [int(each) if each != 9 and at % 60 < labelled else None for at, each in enumerate(numbers)]
    index = vectors_index(tmp_path, matrix, labels)
    known, stored, new = (
        index.classify_many(vectors=blobs(which, 40 // len(which), seed=1)[0])
        for which in (classes, [9], [11])
    )
    assert np.mean([each.unknown for each in known]) <= 0.1
    assert all(each.unknown for each in stored + new)
    assert max(each.novelty for each in known) < min(each.novelty for each in stored + new)


def test_central_neighbours_do_not_set_too_tight_a_limit(tmp_path):
    random = np.random.default_rng(0)
    matrix = 3 + random.normal(size=(1600, 60)) * random.lognormal(0, 0.3, (1600, 1))
    index = vectors_index(tmp_path, matrix[:1500], ["good"] * 1500)
    assert np.mean([each.unknown for each in index.classify_many(vectors=matrix[1500:])]) <= 0.1


def test_copies_among_the_labelled_do_not_tighten_the_limit(tmp_path):
    index = vectors_index(tmp_path, np.repeat(blobs([0], 30)[0], 2, axis=0), ["good"] * 60)
    assert np.mean([each.unknown for each in index.classify_many(vectors=blobs([0], 40, seed=1)[0])]) <= 0.1


@pytest.mark.parametrize("spread", [1.2, 2.5])
def test_confidence_is_the_share_that_is_right(tmp_path, spread):
    matrix, numbers = blobs(range(5), 60, spread=spread)
    index = vectors_index(tmp_path, matrix, numbers.tolist())
    answers = index.classify_many(ids=list(index))
    right = np.array([each.label == each.given for each in answers])
    confidences = np.array([each.confidence for each in answers])
    for half in np.array_split(np.argsort(confidences), 2):
        assert abs(right[half].mean() - confidences[half].mean()) < 0.1


def test_a_call_after_a_commit_reads_a_bounded_part_of_many_labels(tmp_path, approximate, monkeypatch):
    matrix, numbers = blobs(range(10), 300)
    index, read, entry = vectors_index(tmp_path, matrix, numbers.tolist()), [], View.entry
    index.update_metadata("5", {"label": 0, "seen": True})
    monkeypatch.setattr(View, "column", lambda *_: pytest.fail("a whole column was read"))
    monkeypatch.setattr(View, "entry", lambda view, row: (read.append(row), entry(view, row))[1])
    assert index.classify(vector=matrix[:300].mean(axis=0)).label == 0 and len(read) < 60


def test_few_labels_are_found_in_a_large_index(tmp_path, approximate):
    matrix, numbers = blobs(range(6), 400)
    index = vectors_index(
        tmp_path, matrix, [int(n) if at % 400 < 3 else None for at, n in enumerate(numbers)]
    )
    assert [each.label for each in index.classify_many(vectors=blobs(range(6), 1, 1)[0])] == [*range(6)]


def test_suspects_are_the_swapped_labels(clouds):
    assert clouds.suspects(field="group") == []
    clouds.update_metadata_many({"1/7": {"group": 4}, "3/9": {"group": "typo"}})
    steps = []
    found = clouds.suspects(field="group", progress=lambda *step: steps.append(step))
    assert {(each.id, each.label, each.suggested) for each in found} == {("1/7", 4, 1), ("3/9", "typo", 3)}
    assert found[0].doubt >= found[1].doubt > 0.9 and steps[-1] == (120, 120)
    assert all(hit.metadata["group"] == each.suggested for each in found for hit in each.evidence)


def test_the_classes_odds_are_those_of_gaussians_that_never_saw_the_profile():
    random = np.random.default_rng(0)
    keys = random.integers(0, 4, 60)
    profiles = random.normal(size=(4, 5))[keys] + random.normal(size=(60, 5)) * [1, 2, 3, 1, 1]
    sums = spread.Spread()
    for chunk in np.array_split(np.arange(60), 7):
        sums.add(keys[chunk].tolist(), profiles[chunk])
    centred = profiles - [profiles[keys == key].mean(axis=0) for key in keys]
    within = centred.T @ centred / (60 - 4)
    covariance = within + spread.SHRINKAGE * within.trace() / 5 * np.eye(5)
    for at, odds in enumerate(sums.log_odds_against(keys.tolist(), profiles)):
        means = [profiles[(keys == key) & (np.arange(60) != at)].mean(axis=0) for key in range(4)]
        logs = [stats.multivariate_normal(mean, covariance).logpdf(profiles[at]) for mean in means]
        assert odds == pytest.approx(max(logs) - logs[keys[at]], abs=0.02)


def test_among_overlapping_classes_the_wrong_labels_come_first(tmp_path):
    """Classes lie in a row, and each overlaps the next, so neighbours often disagree with a right label."""
    random = np.random.default_rng(0)
    classes = np.arange(400) % 20
    vectors = np.c_[classes, np.full(400, 60), np.zeros((400, 30))] + random.normal(size=(400, 32)) * 1.5
    classes[:8] += 10
    with Index.create(tmp_path / "index", "vectors") as index:
        index.add_vectors(map(str, range(400)), vectors, [{"label": each} for each in classes])
        assert {int(each.id) for each in index.suspects()[:12]} >= set(range(8))


@pytest.mark.parametrize("preset", ["texture", "svdd", "mahalanobis", "centroid"])
def test_top_folders_within_a_source_are_labels(tmp_path, gallery, preset):
    with Index.create(tmp_path / "index", preset) as index:
        index.sync(gallery, name="disk", exclude=["scenes"])
        answers = index.classify_many([tile(name, 9) for name in SURFACES], field=None)
        assert [each.label for each in answers] == list(SURFACES)
        stranger = index.classify(scene("astronaut"), field=None)
        assert stranger.unknown and all(0 <= each.novelty < stranger.novelty <= 1 for each in answers)


def test_tiles_have_their_files_label_or_their_own(tmp_path):
    for name in SURFACES:
        for at, box in enumerate([(0, 0, 256, 256), (256, 0, 512, 256), (0, 256, 256, 512)]):
            save(scene(name, 512).crop(box), tmp_path / "scans" / f"{name}{at}.png")
    index = Index.create(tmp_path / "index", tile=128)
    index.sync(tmp_path / "scans", metadata=lambda path: {"label": path.stem[:-1]})
    whole = index.classify(scene("brick", 512).crop((256, 256, 512, 512)))
    assert (whole.label, whole.unknown) == ("brick", False) and whole.evidence[0].box
    for id in ("grass0.png", "grass0.png#tile=64,64"):
        answer = index.classify(id=id)
        assert answer.label == "grass" and not any(hit.id.startswith("grass0") for hit in answer.evidence)
    index.update_metadata_many(
        {"brick1.png": {"label": "grass"}, "gravel0.png#tile=64,64": {"label": "brick"}}
    )
    found = {each.id: each.suggested for each in index.suspects()}
    assert found["brick1.png"] == "brick" and found["gravel0.png#tile=64,64"] == "gravel"
    assert not any(id.startswith("brick1.png#") for id in found)


def test_an_added_image_under_a_sources_name_has_the_class_of_its_subfolder(index, gallery):
    index.sync(gallery, name="disk", exclude=["scenes"])
    index.add("disk/brick/by hand", tile("brick", 15))
    assert index.classify(id="disk/brick/by hand", field=None).given == "brick"


@pytest.mark.skipif(not (DATA / "steel").exists(), reason="the benchmarks' data is not here")
def test_three_labels_a_class_and_nothing_else_tell_a_foreign_picture(index):
    folders = [each for each in sorted((DATA / "steel").glob("*/")) if each.name != "rolled-in_scale"]
    files = [sorted(folder.iterdir()) for folder in folders]
    index.add_many((path.name, path, {"label": path.parent.name}) for own in files for path in own[:3])
    assert index.classify(DATA / "corel1k/dinosaurs/400.jpg").unknown
    known = index.classify_many([path for own in files for path in own[-4:]])
    assert sum(each.unknown for each in known) <= 2


def test_the_smallest_indexes(index):
    with pytest.raises(ArgumentError, match="empty"):
        index.classify(cloud(0))
    index.add("only", cloud(0), {"label": "a"})
    alone = index.classify(id="only")
    assert (alone.label, alone.unknown, alone.given) == (None, True, "a") and index.suspects() == []
    assert index.classify(cloud(0)).label == "a"
    index.add_many([("twin", cloud(0), {"label": "a"}), ("other", cloud(1, 3), {"label": "b"})])
    answers = index.classify_many([cloud(0), cloud(1, 3)])
    assert [(each.label, each.unknown) for each in answers] == [("a", False), ("b", False)]
    assert np.isfinite([(each.confidence, each.novelty) for each in answers]).all()


def test_bad_calls(clouds):
    with pytest.raises(ArgumentError, match="did you mean 'group'"):
        clouds.classify(id="0/0", field="gruop")
    with pytest.raises(ArgumentError, match="no labels"):
        clouds.suspects()
    with pytest.raises(ArgumentError, match="string"):
        clouds.classify(id="0/0", field=3)
    with pytest.raises(ArgumentError, match="a class is"):
        clouds.select_prototypes({"0/0": ["a"], "1/0": ["b"]}, 2)
    with pytest.raises(UnknownIdError):
        clouds.classify(id="typo", field="group")
    with pytest.raises(ArgumentError, match="features"):
        clouds.classify(Cloud(np.ones((9, 2))), field="group")
    for call in (clouds.classify, clouds.classify_many):
        with pytest.raises(ArgumentError, match="give classify"):
            call()
    with pytest.raises(BatchError) as raised:
        clouds.classify_many([cloud(999, 1), b"no picture", cloud(999, 2)], field="group")
    assert [each and each.label for each in raised.value.results] == [1, None, 2]


def test_a_residual_is_the_distance_from_the_best_blend(monkeypatch):
    monkeypatch.setattr(residuals, "BLEND_RIDGE", 1e-9)
    points = np.random.default_rng(0).normal(size=(5, 40))
    blended = ~np.eye(5, 4, dtype=bool)
    found = residuals.residuals(spatial.distance.cdist(points, points[:4], "sqeuclidean"), blended)
    for point, own, residual in zip(points, blended, found, strict=True):
        first, *others = points[:4][own]
        best = optimize.lsq_linear(np.transpose(others - first), point - first)
        assert residual == pytest.approx(2 * best.cost, rel=1e-5)


def test_held_out_scores_are_those_of_a_regression_without_that_label(monkeypatch):
    points, classes = blobs(range(3), 4, spread=1.5)
    graph = Graph.of(np.vstack([points, blobs(range(3), 10, 1, 1.5)[0]]), voting.NEIGHBOURS)
    seen = []
    monkeypatch.setattr(voting, "_calibrated", lambda *given: (seen.extend(given), np.ones(4))[1])
    voting.vote(graph, classes)
    kernel = voting._kernel(graph, 13)
    for left_out, scores in zip([12, *range(12)], [seen[0], *seen[1]], strict=True):
        kept = [at for at in range(12) if at != left_out]
        among = kernel[np.ix_(kept, kept)] + voting.RIDGE * np.eye(len(kept))
        expected = kernel[left_out, kept] @ np.linalg.solve(among, np.eye(3)[classes[kept]])
        np.testing.assert_allclose(scores, expected, atol=1e-5)
