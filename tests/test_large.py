"""Approximate search, on indexes that are made to count as large."""

import os
import shutil

import numpy as np
import psutil
import pytest

from cloudindex import Index
from cloudindex.profiles.combining import unit
from cloudindex.store import environment
from cloudindex.vectors import inverted_file, nearest
from tests.conftest import command
from tests.pictures import cloud, ids, noise, scene

COUNT = 3000


@pytest.fixture
def large(index, approximate):
    index.add_many((str(n), cloud(n, n % 40), {"n": n, "group": n % 40}) for n in range(COUNT))
    assert index.info().approximate
    return index


def recall(index, **options):
    asked = [str(n) for n in range(100, COUNT, 29)]
    found, exact = (
        index.search_many(ids=asked, rerank=False, exact=exact, **options) for exact in (False, True)
    )
    assert {len(page) for page in found} == {len(exact[0])}
    return np.mean([len(set(ids(a)) & set(ids(b))) / len(b) for a, b in zip(found, exact, strict=True)])


def test_recall_with_rare_common_and_distant_filters(large):
    for where in (
        None,
        {"n": {"$lt": 3}},
        {"n": {"$lt": 300}},
        {"n": {"$gte": 300}},
        {"group": [0, 1, 2, 3]},
    ):
        assert recall(large, where=where) >= 0.97, where
    names, profiles = large.export()
    nearest = np.argsort(np.linalg.norm(profiles - large.profile("5"), axis=1))[:10]
    assert ids(large.search(id="5", rerank=False, exact=True)) == names[nearest].tolist()
    assert len(large.search(id="5", k=2 * COUNT)) == COUNT


def test_searches_really_use_the_inverted_file(large, monkeypatch):
    monkeypatch.setattr(nearest, "_scan", None)
    for options in ({}, {"rerank": False}, {"where": {"n": {"$gte": 300}}}):
        assert len(large.search(id="305", **options)) == 10


def test_writes_show_at_once_and_removed_images_never_return(large):
    reader, gone = Index.open(large.path), ids(large.search(id="5", k=8))[1:]
    reader.search(id="5")
    large.remove(*gone)
    large.add("twin", cloud(5, 5))
    large.add("6", cloud(5, 5))
    for options in (
        {},
        {"exact": True},
        {"where": {"n": {"$ne": -1}}},
        {"irrelevant": ["1"], "relevant": ["twin"]},
    ):
        found = ids(reader.search(id="5", k=100, **options))
        assert {"twin", "6"} <= set(found[:5]) and not set(gone) & set(found) and len(set(found)) == 100


@pytest.mark.parametrize("options", [{}, {"method": "cosine"}, {"distinct": True}, {"k": 600}])
def test_a_batch_gives_what_single_searches_do_with_rows_gone_and_new(large, options):
    large.remove("7", "1500")
    large.add_many((f"new {n}", cloud(COUNT + n, n)) for n in range(3))
    asked = ["new 2", "8", "1501", str(COUNT - 1), "new 0", *map(str, range(10, 1400, 5))]
    pages = large.search_many(ids=asked, **options)
    assert [(page[0].id, page[0].distance) for page in pages] == [(id, 0) for id in asked]
    for place in (0, 1, 2, 4, 140, 255, 256, 282):
        assert pages[place] == large.search(id=asked[place], **options)


def test_a_closed_index_keeps_no_inverted_file_open(large):
    def open_files():
        return sum("derived" in file.path for file in psutil.Process().open_files())

    before = open_files()
    with Index.open(large.path) as reader:
        reader.search(id="5")
        assert open_files() > before
    assert open_files() == before


@pytest.mark.parametrize("harm", ["delete", "cut", "alter"])
def test_a_harmed_derived_file_loses_nothing(large, harm):
    expected = large.search(id="5", exact=True)
    for name in inverted_file.FILES:
        [file] = large.path.glob(f"derived/*/{name}")
        if harm == "delete":
            shutil.rmtree(large.path / "derived")
        elif harm == "cut":
            os.truncate(file, 100)
        else:
            file.write_bytes(file.read_bytes()[::-1])
        assert large.search(id="5") == Index.open(large.path).search(id="5") == expected
        assert "derived" in command("verify", large.path, status=1).stderr
        large.compact()
        assert large.verify() == [] and large.info().approximate


def test_copies_of_the_folder_and_backups_keep_their_speed(large, tmp_path):
    shutil.copytree(large.path, tmp_path / "copy", copy_function=shutil.copy)
    large.backup(tmp_path / "backup")
    for name in ("copy", "backup"):
        with Index.open(tmp_path / name) as other:
            assert other.verify() == [] and other.info().approximate and recall(other) >= 0.97


def test_the_map_grows_under_an_open_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "MIN_MAP", 1 << 16)
    Index.create(tmp_path / "index").close()
    for number in range(300):
        noise(number).save(tmp_path / f"{number}.png")
    with Index.open(tmp_path / "index", writable=True) as index:
        command("build", tmp_path, index.path)
        assert len(index) == 300
        assert index.add_many((str(n), noise(n), {"pad": "x" * 9000}) for n in range(300)).added == 300


def test_regions_and_duplicates_when_large(tmp_path, approximate):
    with Index.create(tmp_path, regions=True) as index:
        index.add_many((str(n), noise(n, (96, 64))) for n in range(260))
        index.add("copy", noise(7, (48, 32)))
        index.add("cat", scene("chelsea"))
        assert index.search(scene("chelsea").crop((20, 10, 130, 90)))[0].id == "cat"
        assert [group.ids for group in index.duplicates()] == [["7", "copy"]]


def test_far_queries_get_more_probes_and_keep_their_recall(tmp_path):
    """Like a text, each query asks for several things, and is only faintly like any stored vector."""
    random = np.random.default_rng(0)
    things = random.normal(size=(300, 64))
    vectors = unit(things[random.integers(300, size=8000)] + 0.5 * random.normal(size=(8000, 64)) + 2)
    queries = unit(things[random.integers(300, size=(3, 100))].sum(axis=0)).astype(np.float32) / 2
    true, recalls = np.argsort(-queries @ vectors.T)[:, :10], []
    for far in (False, True):
        (folder := tmp_path / str(far)).mkdir()
        inverted_file.write_vectors(folder, [(np.arange(8000), vectors.astype(np.float32))], cosine=True)
        lists = inverted_file.InvertedFile(folder, inverted_file.build(folder, far) | {"next_row": 8000})
        lists.index.nprobe = lists.probes
        found = lists.index.search(queries, 20)[1]
        recalls.append(np.mean([np.isin(*each) for each in zip(true, found, strict=True)]))
    assert recalls[1] >= 0.93 and recalls[0] < recalls[1] - 0.03
