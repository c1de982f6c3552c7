"""Re-fits that are spread over small writes, and the space that old generations leave."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudindex import Index
from cloudindex.errors import StorageError
from cloudindex.ingest import generations, waste, writer
from cloudindex.store import keys
from cloudindex.store.edit import Edit
from cloudindex.store.store import Store
from tests.conftest import python
from tests.pictures import cloud, noise, save

SHARE = 30  # entries that a write stages, and 10 more for each that it adds or removes


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    monkeypatch.setattr(generations, "sample_size", lambda *_: SHARE)


def under_way(path, **settings):
    """An index of 220 clouds, whose last `add` has learnt the next fit."""
    index = Index.create(path, **settings)
    index.add_many((str(n), cloud(n, n % 6)) for n in range(200))
    for n in range(200, 220):
        assert staged_until(index) is None
        index.add(str(n), cloud(n, n % 6))
    assert staged_until(index) == 0 and index.generation == 1
    return index


def staged_until(index):
    return index._store.read(lambda view: view.state.staged_until)


def generations_held(index):
    return index._store.read(lambda view: {int.from_bytes(key[:5]) for key, _ in view.scan(keys.GENERATIONS)})


def assert_sound(index):
    """Each entry, and nothing else, has the profile and details that the current fit gives it."""

    def check(view):
        rows = sorted(view.drawn(view.state.count))
        profiles, details = index._cache.fit(view).encode([view.models(row) for row in rows])
        np.testing.assert_allclose(view.vectors(np.array(rows)), profiles, atol=1e-4)
        table = keys.generation(view.state.generation, keys.DETAILS)
        assert [int.from_bytes(key) for key, _ in view.scan(table)] == rows
        np.testing.assert_allclose(view.details(rows).astype(int), details, atol=1)

    assert index.verify() == []
    index._store.read(check)


def test_small_writes_each_do_a_share_and_the_last_switches(tmp_path, monkeypatch, approximate):
    index, encoded, real = under_way(tmp_path), [], generations.encode
    monkeypatch.setattr(
        generations, "encode", lambda *given: (encoded.append(len(given[2])), real(*given))[1]
    )
    before = index.profile("7")
    for n in range(5):
        index.add(f"later {n}", cloud(n))
        assert index.generation == 1 and (index.profile("7") == before).all()
    index.add("last", cloud(9))
    assert index.generation == 2 and encoded == [40, 40, 40, 40, 40, 26]
    assert index.search(cloud(9), k=1)[0].id == "last"
    assert_sound(index)
    index.add("after", cloud(10))
    assert generations_held(index) == {2}


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from(["add", "remove"]), st.integers(0, 230)), min_size=8, max_size=12))
def test_whatever_comes_and_goes_meanwhile_reaches_the_next_generation(tmp_path_factory, steps):
    with under_way(tmp_path_factory.mktemp("index")) as index:
        for step, n in [("add", 100), ("remove", 3), ("add", 5), *steps, *[("add", 231)] * 3]:
            if step == "add":
                index.add(str(n), cloud(1000 + n))
            else:
                index.remove(str(n), missing_ok=True)
        assert index.generation >= 2
        assert_sound(index)


def test_stored_references_follow_removals_too(tmp_path):
    index = under_way(tmp_path, preset="svdd", prototypes=4)
    while index.generation == 1:
        index.remove(next(iter(index)))
    table = keys.generation(2, keys.REFERENCES)
    assert index._store.read(lambda view: len([*view.scan(table)])) == len(index) and index.verify() == []


@pytest.mark.parametrize("finish", ["refit", "sync", "many"])
def test_larger_calls_finish_the_work(tmp_path, finish):
    index = under_way(tmp_path / "index")
    index.add("one", cloud(1))
    if finish == "refit":
        index.refit()
    elif finish == "sync":
        (tmp_path / "empty").mkdir()
        index.sync(tmp_path / "empty")
    else:
        index.add_many((f"more {n}", cloud(n)) for n in range(30))
    assert staged_until(index) is None and generations_held(index) == {2}
    assert_sound(index)


def test_freezing_abandons_it(tmp_path):
    index = under_way(tmp_path)
    index.add("one", cloud(1))
    index.freeze()
    for n in range(8):
        index.remove(str(n))
    assert generations_held(index) == {1}
    index.refit()
    assert_sound(index)


def test_an_index_that_is_emptied_meanwhile_starts_again(tmp_path):
    index = under_way(tmp_path)
    index.add("one", cloud(1))
    index.remove(*index)
    index.add_many((str(n), cloud(n, features=7)) for n in range(50))
    assert staged_until(index) is None
    assert_sound(index)


def test_changes_that_the_staged_fit_has_not_seen_count_towards_the_next(tmp_path, monkeypatch):
    index = under_way(tmp_path)
    with monkeypatch.context() as killed:
        killed.setattr(writer.Writer, "settle", lambda *_, **__: None)
        index.add_many((f"more {n}", cloud(n)) for n in range(100))
    for n in range(22):
        index.add(f"later {n}", cloud(n))
    assert index.generation == 3


KILLED = """
import os, sys
from cloudindex import Index
from cloudindex.ingest import generations
from cloudindex.store.store import Store
from tests.pictures import cloud
generations.sample_size = lambda *_: 120
write, left = Store.write, iter(range(int(sys.argv[2])))
Store.write = lambda *given: os._exit(0) if next(left, None) is None else write(*given)
for n in range(3):
    Index.open(sys.argv[1], True).add(f"killed {n}", cloud(n))
"""


@pytest.mark.parametrize("commits", [1, 2, 4, 5])
def test_a_kill_between_any_commits_loses_nothing(tmp_path, commits):
    index = under_way(tmp_path)
    python(KILLED, tmp_path, commits)
    assert_sound(index)
    for n in range(8):
        index.remove(str(n))
    assert generations_held(index) == {2} and "killed 0" in index
    assert_sound(index)


def test_details_fill_their_pages(index):
    def fill(edit: Edit):
        edit.put(keys.IDS, b"")  # At the very end of the database, pages would fill anyway.
        for row in range(3000):
            edit.encode(9, row, SimpleNamespace(vectors={}, references=None, details=np.zeros(160, np.int8)))

    with index._store.writing():
        index._store.write(fill)
    assert index._store.read(waste._used_bytes) < 1.2 * 3000 * (160 + 30)


@pytest.fixture
def wasteful(tmp_path, monkeypatch):
    """A folder whose build fits several times."""
    monkeypatch.setattr(writer, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(waste, "LEAST_WASTE", 0)
    for number in range(40):
        save(noise(number), tmp_path / "pictures" / f"{number}.png")
    return tmp_path / "pictures"


def test_a_build_leaves_no_free_pages_and_a_small_write_copies_nothing(index, wasteful, monkeypatch):
    index.sync(wasteful)
    size = index.info().bytes
    index.compact()
    assert index.info().bytes == size and index.verify() == []
    monkeypatch.setattr(Store, "compact", None)
    index.add_many((str(n), noise(100 + n)) for n in range(10))


def test_a_build_succeeds_without_room_for_a_copy(index, wasteful, monkeypatch):
    def full(_):
        raise StorageError("full")

    monkeypatch.setattr(Store, "compact", full)
    assert index.sync(wasteful).added == 40
    index.remove(*index)
    monkeypatch.setattr(Store, "compact", None)
    monkeypatch.setattr(waste.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert index.sync(wasteful).added == 40


def test_a_build_that_is_about_to_end_fits_once(index, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(writer, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def build(seconds):
        start, before = clock.now, index.generation
        items = [(str(n), cloud(n)) for n in range(200)]
        index.add_many(items, progress=lambda done, _: setattr(clock, "now", start + seconds * done / 200))
        index.remove(*index)
        return index.generation - before

    assert build(seconds=1.7) == 1 and build(seconds=4) == 2
