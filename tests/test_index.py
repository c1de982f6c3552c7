"""The public contract, over every preset."""

import dataclasses
import datetime
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cloudindex
from cloudindex import ArgumentError, Cloud, Index, UnknownIdError, presets
from tests.conftest import command, python
from tests.pictures import SCENES, cloud, encoded, ids, noise, scene, tile

RECIPES = [{"preset": name} for name in presets.LATEST if name not in ("semantic", "vectors")]
RECIPES += [{"preset": "svdd", "profile": "classifier"}]


@pytest.fixture(scope="module", params=RECIPES, ids=lambda recipe: "-".join(recipe.values()))
def built(request, gallery, tmp_path_factory):
    path = tmp_path_factory.mktemp("built")
    with Index.create(path, **request.param) as index:
        index.sync(gallery)
    with Index.open(path) as index:
        yield index


def test_stored_and_outside_queries_find_their_class(built):
    stored = built.search(id="brick/3.png", k=4)
    assert stored[0].id == "brick/3.png" and stored[0].distance == pytest.approx(0, abs=1e-6)
    for hits in (stored, built.search(tile("brick", 12), k=4)):
        assert [id.split("/")[0] for id in ids(hits)] == ["brick"] * 4


def test_a_file_gets_the_profile_that_was_stored_for_it(built, gallery):
    hit = built.search(gallery / "scenes/coffee.jpg", method="euclidean")[0]
    assert hit.id == "scenes/coffee.jpg" and hit.distance < 1e-4 * max(
        1, np.linalg.norm(built.profile(hit.id))
    )


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("method", ["ranking", "euclidean", "cosine"])
def test_pages_are_ordered_prefixes_and_batches_agree(built, method, rerank):
    options = {"method": method, "rerank": rerank}
    hits = built.search(id="grass/1.png", k=1000, **options)
    assert sorted(ids(hits)) == sorted(built)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert built.search(id="grass/1.png", k=5, **options) == hits[:5]
    assert ids(built.search_many(ids=["brick/0.png", "grass/1.png"], k=7, **options)[1]) == ids(hits[:7])
    assert [list(built)[at] for at in built.rankings(["grass/1.png"], **options)[0]] == ids(hits)


def test_distances_are_eqs_12_and_13(built):
    own = built.profile("gravel/0.png").astype(float)
    for hit in built.search(id="gravel/0.png", method="euclidean"):
        assert hit.distance == pytest.approx(np.linalg.norm(own - built.profile(hit.id)), rel=1e-4, abs=1e-6)
    for hit in built.search(id="gravel/0.png", method="cosine"):
        other = built.profile(hit.id)
        assert hit.distance == pytest.approx(
            (1 - own @ other / np.linalg.norm(own) / np.linalg.norm(other)) / 2, abs=1e-6
        )


@pytest.mark.parametrize("feedback", ["default", "dem", "em", "sp", "wrf"])
def test_feedback_with_every_preset(built, feedback):
    hits = built.search(
        tile("grass", 9),
        relevant=["grass/0.png", tile("grass", 10)],
        irrelevant=["gravel/0.png", "brick/0.png"],
        feedback=feedback,
        k=99,
    )
    assert hits[0].id == "grass/0.png"
    if feedback in ("default", "wrf"):  # The paper's Gaussians can rank an outlier first.
        assert hits[1].id.startswith("grass")
    assert set(built) - set(ids(hits)) == {"gravel/0.png", "brick/0.png"}


def test_the_overlay_accepts_the_querys_own_kind(built):
    own, other = (built.explain(hit, id="brick/0.png") for hit in ("brick/1.png", "scenes/astronaut.jpg"))
    assert own.acceptance.mean() > other.acceptance.mean() + 0.1
    assert (
        own.overlay().size == (128, 128) and own.map.ndim == 2 and len(own.positions) == len(own.acceptance)
    )


@pytest.mark.parametrize(
    "recipe", [{"preset": "svdd"}, {"preset": "svdd", "profile": "classifier"}, {"preset": "mahalanobis"}]
)
def test_direct_ranking_sorts_the_profile_when_every_image_is_a_prototype(tmp_path, recipe):
    with Index.create(tmp_path, prototypes=1000, **recipe) as index:
        index.add_many((str(n), Cloud(cloud(n).points + 9)) for n in range(12))
        ranked = {hit.id: hit.distance for hit in index.search(id="3", method="ranking", k=12)}
        np.testing.assert_allclose(
            [ranked[id] for id in index.prototypes], index.profile("3"), rtol=1e-5, atol=1e-6
        )


def test_add_replace_remove(index):
    assert index.search(noise(0)) == [] and index.search_many([noise(0)]) == [[]] and index.duplicates() == []
    index.add("x", noise(0), {"year": np.int64(2024), "tags": ("a", "b")})
    assert index["x"].metadata == {"year": 2024, "tags": ["a", "b"]}
    assert index.search(noise(1))[0].distance > 0.1 > index.search(noise(0))[0].distance
    index.add("y", noise(1))
    index.add("x", noise(2))
    assert (list(index), index.search(noise(2))[0].id, index["x"].metadata) == (["y", "x"], "x", {})
    with pytest.raises(UnknownIdError):
        index.remove("x", "unknown")
    index.remove("x", "y")
    assert len(index) == 0 and "x" not in index and 5 not in index
    index.add("z", cloud(0))
    assert ids(index.search(cloud(1))) == ["z"]


def test_queries_by_id_read_no_file(index, folder):
    index.sync(folder)
    folder.rename(folder.with_name("gone"))
    assert len(index.search(id="a/0.png")) == 6


def test_add_many_copies_what_a_generator_reuses(index):
    def frames():
        buffer = np.zeros((32, 48, 3), np.uint8)
        for number in range(40):
            buffer[:] = noise(number)
            yield str(number), buffer

    index.add_many(frames())
    assert [page[0].id for page in index.search_many(frame for _, frame in frames())] == [
        str(n) for n in range(40)
    ]


def test_add_many_skips_bad_images_and_keeps_what_came_before_a_bad_item(index):
    report = index.add_many([("a", noise(0), {"n": 0}), ("bad", b"?"), ("odd", 7), ("b", noise(1), {"n": 1})])
    assert set(report.skipped) == {"bad", "odd"} and index["b"].metadata == {"n": 1}
    items = [("c", noise(2)), ("d", noise(3), {"when": datetime.date.today()})]
    with pytest.raises(ArgumentError, match="ISO 8601"):
        index.add_many(items)
    assert "c" not in index
    with pytest.raises(ArgumentError):
        index.add_many(iter(items))
    assert "c" in index


def test_copies_come_first_even_beside_a_burst(index):
    index.add_many(
        [(name, scene(name)) for name in SCENES] + [(f"burst {n}", scene("rocket")) for n in range(200)]
    )
    assert index.search(id="burst 199")[0].id == "burst 199"
    assert index.search(id="burst 199", rerank=False, k=1)[0].id == "burst 199"
    for name in SCENES:
        first = index.search(encoded(scene(name).reduce(2), "JPEG", quality=70))[0]
        assert first.id == name or (name == "rocket" and first.id.startswith("burst"))


def test_faint_pictures_are_not_all_taken_for_copies(index):
    def stripes(seed, axis):
        fine = (
            128
            + np.random.default_rng(seed).normal(size=(128, 128))
            + 20 * (np.indices((128, 128))[axis] % 4 - 1.5)
        )
        return fine.round().astype(np.uint8)

    index.add_many((f"{n % 2}/{n}", stripes(n, n % 2)) for n in range(40))
    assert {id[0] for id in ids(index.search(stripes(99, 1)))} == {"1"}


def test_growing_class_by_class_refits_without_decoding_twice(index, decoded):
    for name in ("brick", "grass", "gravel"):
        for number in range(8):
            index.add(f"{name}/{number}", tile(name, number))
    assert len(decoded) == 24 and index.generation > 5
    assert all(id.startswith("gravel") for id in ids(index.search(id="gravel/7", k=8)))


def test_refits_get_rarer_as_the_index_grows(index):
    for number in range(200):
        index.add(str(number), cloud(number))
        if number == 99:
            halfway = index.generation
    assert index.generation - halfway <= 8


def test_frozen_profiles_stand_and_prototypes_outlive_their_images(clouds):
    clouds.freeze()
    generation, profile = clouds.generation, clouds.profile("0/0")
    clouds.remove(*[id for id in clouds if id != "0/0"])
    clouds.add_many((f"new {n}", cloud(500 + n)) for n in range(50))
    assert clouds.generation == generation and (clouds.profile("0/0") == profile).all()
    clouds.refit()
    assert (
        clouds.generation == generation + 1
        and set(clouds.prototypes) == set(clouds)
        and not clouds.info().frozen
    )


@pytest.mark.filterwarnings("ignore:this index was frozen")
@pytest.mark.parametrize("method", ["systematic", "class", "random"])
def test_named_and_selected_prototypes(tmp_path, method):
    with Index.create(tmp_path, "mahalanobis") as index:
        index.add_many((f"{n % 3}/{n}", cloud(n, n % 3)) for n in range(24))
        chosen = index.select_prototypes(cloudindex.class_labels(index), 6, method, subsets=5)
        assert index.prototypes == chosen and len(index.profile("0/0")) == 6
        index.refit(["1/1", "0/0"])
        index.add_many((f"new {n}", cloud(n)) for n in range(30))
        assert index.prototypes == ["1/1", "0/0"] and index.profile("0/0")[1] == 0


def colours(pixels):
    return pixels.reshape(-1, 3)


def test_an_own_extractor_is_known_by_name(tmp_path):
    with Index.create(tmp_path, extractor=colours) as index:
        index.add_many((str(n), noise(n)) for n in range(5))
    assert Index.open(tmp_path, extractor=colours).search(noise(3))[0].id == "3"
    without = Index.open(tmp_path)
    assert without.search(Cloud(colours(np.asarray(noise(3)))))[0].id == without.search(id="3")[0].id == "3"
    with pytest.raises(cloudindex.UnavailableError, match="colours"):
        without.search(noise(3))
    with pytest.raises(ArgumentError, match="colours"):
        Index.open(tmp_path, extractor=np.abs)


def test_wide_clouds_are_sent_to_the_centroid_preset(index, tmp_path):
    with pytest.raises(ArgumentError, match="centroid"):
        index.add("wide", cloud(0, features=768))
    with Index.create(tmp_path / "wide", "centroid") as wide:
        wide.add_many((str(n), cloud(n, features=768)) for n in range(5))
        assert wide.search(cloud(2, features=768))[0].id == "2"


MISTAKES = {
    "k": lambda index: index.search(id="0/0", k=0),
    "not both": lambda index: index.search(cloud(0), id="0/0"),
    "give search": lambda index: index.search(),
    "method": lambda index: index.search(id="0/0", method="manhattan"),
    "an id is a string": lambda index: index.search(id=3),
    "must be a list": lambda index: index.search_many(ids="0/0"),
    "5 features": lambda index: index.search(cloud(0, features=2)),
    "this one has 2": lambda index: index.add("x", cloud(0, features=2)),
    "NaN": lambda index: Cloud([[np.nan]]),
    "1 to 32768": lambda index: index.add("", cloud(0)),
    "string keys": lambda index: index.add("x", cloud(0), {1: 2}),
    "finite": lambda index: index.update_metadata("0/0", {"x": float("nan")}),
    "64-bit": lambda index: index.add("x", cloud(0), {"x": 2**70}),
    "1 MB": lambda index: index.add("x", cloud(0), {"x": "y" * 2**21}),
    "box is": lambda index: index.search(noise(0), box=(5, 5, 1, 1)),
    "outside the picture": lambda index: index.search(noise(0), box=(500, 500, 600, 600)),
    "preset must be": lambda index: Index.create(index.path / "x", "unknown"),
    "no option p_rej": lambda index: Index.create(index.path / "x", p_rej=0.3),
    "p_rej must": lambda index: Index.create(index.path / "x", "svdd", p_rej=2.0),
    "regions need": lambda index: Index.create(index.path / "x", "svdd", regions=True),
    "made with preset='texture'": lambda index: Index.create(index.path, "svdd", exist_ok=True),
    "already exists": lambda index: Index.create(index.path),
    "choose another path": lambda index: Index.create(index.path.parent, exist_ok=True),
    "no index at": lambda index: Index.open(index.path / "x"),
    "no image has the id": lambda index: index.profile("unknown"),
    "writable=True": lambda index: Index.open(index.path).remove("0/0"),
    "closed": lambda index: (other := Index.open(index.path), other.close(), len(other)),
}


def test_mistakes_get_one_family_of_errors_and_change_nothing(clouds):
    for message, mistake in MISTAKES.items():
        with pytest.raises(cloudindex.CloudIndexError, match=message):
            mistake(clouds)
    assert len(clouds) == 120 and clouds.verify() == [] and not (clouds.path / "x").exists()


def test_an_older_preset_version_opens_and_a_newer_one_is_refused(clouds, tmp_path, monkeypatch):
    later = dataclasses.replace(presets.LATEST["texture"], version=2, prototypes=7)
    with monkeypatch.context() as patch:
        patch.setitem(presets.PRESETS, ("texture", 2), later)
        patch.setitem(presets.LATEST, "texture", later)
        assert Index.create(tmp_path / "later").info().preset_version == 2
        assert Index.open(clouds.path).search(id="0/0") == clouds.search(id="0/0")
    with pytest.raises(cloudindex.VersionError, match=r"version 2 .* version 1"):
        Index.open(tmp_path / "later")


def test_other_weights_are_refused(index, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, ("texture", 1), presets.LATEST["neural"])
    with pytest.raises(cloudindex.VersionError, match="weights"):
        Index.open(index.path)


def test_export_gives_ids_with_their_profiles(clouds):
    clouds.remove("1/7")
    names, profiles = clouds.export()
    assert names.tolist() == list(clouds) and profiles.shape == (119, 64)
    np.testing.assert_array_equal(profiles[50], clouds.profile(names[50]))


def test_a_callers_executor_is_left_running(index, folder):
    with ThreadPoolExecutor(2) as executor:
        assert index.sync(folder, executor=executor).added == 6 and executor.submit(int, "1").result() == 1


def test_a_script_needs_no_main_guard_and_is_left_as_it_was(tmp_path, gallery):
    code = """
import os, sys, cv2, numpy, threadpoolctl
def state(): return dict(os.environ), cv2.getNumThreads(), threadpoolctl.threadpool_info()[0]
before = state()
from cloudindex import Index
added = Index.create(sys.argv[1]).sync(sys.argv[2]).added
print(added, state()[:2] == before[:2], before[2] in threadpoolctl.threadpool_info())
print(sorted({"sklearn", "scipy", "onnxruntime", "flask"} & sys.modules.keys()))
"""
    assert python(code, tmp_path / "index", gallery) == "30 True True\n[]\n"


def test_the_revision_and_a_files_state_follow_every_change(index, folder):
    seen = [index.revision]
    for change in (
        lambda: index.sync(folder),
        index.compact,
        lambda: index.update_metadata("a/0.png", {"x": 1}),
    ):
        change()
        seen.append(index.revision)
    assert len(set(seen)) == 4 and Index.open(index.path).revision == seen[-1]
    (folder / "a/0.png").touch()
    noise(99).save(folder / "a/2.png")
    assert [index.is_as_indexed(id) for id in ("a/0.png", "a/2.png")] == [True, False]
    np.testing.assert_array_equal(
        index.thumbnail("a/0.png", box=(3, 4, 20, 30)), noise(0).crop((3, 4, 20, 30))
    )


def test_one_long_id_does_not_pad_all_the_others(clouds, tmp_path):
    clouds.add_many([("x" * 32_768, cloud(0)), *((f"more {n}", cloud(n)) for n in range(99))])
    names, _ = clouds.export()
    assert names.tolist() == list(clouds) and names.nbytes < 100_000
    command("export", clouds.path, tmp_path / "out.npz")
    assert json.loads(str(np.load(tmp_path / "out.npz")["ids_json"])) == list(clouds)


def test_outgrowing_a_frozen_fit_is_said_at_every_turn(index, folder):
    index.add_many((str(n), noise(100 + n)) for n in range(2))
    index.freeze()
    with pytest.warns(RuntimeWarning, match="frozen with 2 images and now has 8"):
        assert "refit" in index.sync(folder).warnings[0] and "refit" in index.info().warning
    for line in (["sync", index.path], ["query", index.path, "--id", "0"]):
        assert "--redraw" in command(*line).stderr
    index.refit()
    assert index.sync().warnings == [] and index.info().warning is None


def test_the_constructor_points_to_open_and_create(tmp_path):
    with pytest.raises(TypeError, match=r"Index\.open"):
        Index(tmp_path)
