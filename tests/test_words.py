"""Search by words. A toy network, which knows three colours, stands in for SigLIP 2 but in the last tests."""

import dataclasses
import json
import os

import numpy as np
import pytest

from cloudindex import ArgumentError, Cloud, Index, presets
from cloudindex.profiles.combining import unit
from cloudindex.vectors import inverted_file
from tests.conftest import command, python
from tests.pictures import ids, save, scene

COLOURS = ["red", "green", "blue"]


def toy_cloud(pixels):
    """The mean colours of the left and right halves."""
    halves = [half.mean(axis=(0, 1)) - 128 for half in np.array_split(pixels, 2, axis=1)]
    return Cloud(unit(np.concatenate(halves))[None])


def toy_texts(texts, weights):
    """Words speak of the left half, unless they end in "on the right"."""
    places = [COLOURS.index(text.split()[0]) + 3 * text.endswith("on the right") for text in texts]
    return np.eye(6, dtype=np.float32)[places]


def halves(left, right):
    return np.hstack([np.full((16, 16, 3), colour, np.uint8) for colour in (left, right)])


@pytest.fixture(params=["exact", "approximate"])
def toy(request, tmp_path, monkeypatch):
    semantic = presets.LATEST["semantic"]
    first = dataclasses.replace(semantic.channels[0], extractor=toy_cloud, network=None)
    words = presets.Words(toy_texts, 6, lambda cosines: cosines.clip(0), None)
    preset = dataclasses.replace(semantic, channels=(first, semantic.channels[1]), words=words)
    monkeypatch.setitem(presets.PRESETS, ("semantic", 1), preset)
    monkeypatch.setitem(presets.LATEST, "semantic", preset)
    monkeypatch.setattr(inverted_file, "EXACT_LIMIT", 100 if request.param == "approximate" else 10**6)
    colours = np.random.default_rng(0).integers(0, 256, (200, 2, 3))
    with Index.create(tmp_path / "toy", "semantic") as index:
        index.add_many((str(n), halves(*pair), {"odd": n % 2}) for n, pair in enumerate(colours))
        yield index, unit(colours.reshape(-1, 6) - 128.0)


def numbers(hits):
    return [int(hit.id) for hit in hits]


def test_words_rank_by_the_plain_cosine_through_refits_filters_and_removals(toy):
    index, vectors = toy
    best = np.argsort(-vectors[:, 0]).tolist()
    hits = index.search(text="red", k=5)
    assert numbers(hits) == best[:5] and index.search_many(texts=["green", "red"], k=5)[1] == hits
    np.testing.assert_allclose([hit.match for hit in hits], vectors[best[:5], 0], atol=1e-5)
    index.remove(str(best[0]))
    index.refit()
    assert numbers(index.search(text="red", k=4)) == best[1:5] and index.verify() == []
    assert numbers(index.search(text="red", where={"odd": 1}, k=4)) == [n for n in best[1:] if n % 2][:4]


def test_a_least_match_can_leave_nothing(toy):
    index, vectors = toy
    assert len(index.search(text="blue", min_match=0.5, k=99)) == np.count_nonzero(vectors[:, 2] >= 0.5)
    assert index.search(text="blue", min_match=0.999) == []
    with pytest.raises(ArgumentError, match="from 0 to 1"):
        index.search(text="blue", min_match=50)
    with pytest.raises(ArgumentError, match="by words"):
        index.search(id="0", min_match=0.5)


def test_words_with_a_picture_find_what_is_like_both(toy):
    index, vectors = toy
    picture = halves((128, 128, 128), (128, 128, 255))
    alone, both = (vectors[numbers(index.search(each, text="red"))].mean(axis=0) for each in (None, picture))
    assert both[0] > 0.3 and both[5] > alone[5] + 0.25


def test_marks_teach_what_the_words_left_unsaid(toy):
    index, vectors = toy
    first = numbers(index.search(text="red", k=40))
    right, wrong = ([str(n) for n in first[:20] if (vectors[n, 4] > 0) == wanted] for wanted in (True, False))
    hits = index.search(text="red", relevant=right, irrelevant=wrong, k=len(right) + 20)
    assert ids(hits)[: len(right)] == right and not set(wrong) & set(ids(hits))
    assert vectors[numbers(hits)[len(right) :], 4].mean() > vectors[first[20:], 4].mean() + 0.15


def test_another_preset_shows_the_rebuild_command(index):
    message = command("query", index.path, "--text", "a cat", status=1).stderr
    assert f"cloudindex rebuild {index.path} NEW --preset semantic" in message
    assert command("fetch", "texture").stdout == "texture needs no download\n"


real = pytest.mark.skipif(not os.environ.get("CLOUDINDEX_TEST_SEMANTIC"), reason="it downloads 1.5 GB")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        save(scene(name), root / "files" / f"{name}.jpg", quality=92)
    with Index.create(root / "texture") as plain:
        plain.sync(root / "files")
        plain.rebuild(root / "semantic", "semantic", regions=True)
    with Index.open(root / "semantic") as index:
        yield index


@real
def test_the_real_network_knows_several_languages_and_what_is_absent(photos):
    pages = photos.search_many(
        texts=["a tabby cat", "eine Tasse Kaffee", "un cohete", "two dogs in snow"], k=1
    )
    assert [page[0].id for page in pages[:3]] == ["chelsea.jpg", "coffee.jpg", "rocket.jpg"]
    assert pages[3][0].match < min(page[0].match for page in pages[:3]) / 10
    assert photos.search(scene("coffee").crop((40, 20, 170, 120)))[0].id == "coffee.jpg"
    pair = np.hstack([scene(name).resize((200, 200)) for name in ("rocket", "chelsea")])
    with Index.open(photos.path, writable=True) as writer:
        writer.add("pair", pair)
        left, right = np.hsplit(photos.explain("pair", text="a tabby cat").map, 2)
        writer.remove("pair")
    assert right.mean() > left.mean()
    for text, message in [(" ", "empty"), ("word " * 99, "tokens")]:
        with pytest.raises(ArgumentError, match=message):
            photos.search(text=text)


@real
def test_a_cluster_builds_it_and_copies_are_found(photos, tmp_path):
    from distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options) as cluster,
        Client(cluster, set_as_default=False) as client,
        Index.create(tmp_path, "semantic", tile=200) as index,
    ):
        index.sync(photos.info().folder, executor=client.get_executor(pure=False))
        assert index.search(text="a cup of coffee")[0].path.name == "coffee.jpg"
    [hit] = photos.copies(scene("chelsea").crop((20, 10, 230, 160)).rotate(3))
    assert (hit.id, hit.copy) == ("chelsea.jpg", "edited")


@real
def test_the_commands_with_the_real_network(photos):
    assert "ready" in command("fetch", "semantic").stdout
    [line] = command("query", photos.path, "--text", "an astronaut", "-k", 1, "--json").stdout.splitlines()
    assert json.loads(line).items() >= {"query": "an astronaut", "id": "astronaut.jpg"}.items()
    code = "import sys; from cloudindex import Index; Index.open(sys.argv[1]).search(id='coffee.jpg'); "
    assert python(code + "print('onnxruntime' in sys.modules)", photos.path) == "False\n"
