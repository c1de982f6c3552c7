"""The shortcuts by which a search reads less: they must never change its hits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudindex import DamagedIndexError, Index
from cloudindex.copies.nominate import WIDER, distances, patterns
from cloudindex.copies.orientation import ORIENTATIONS, oriented
from cloudindex.copies.screen import joined, may_be_nominated, near_by_keys, screening_keys
from cloudindex.copies.signature import signature
from cloudindex.store import keys
from cloudindex.store.view import View
from cloudindex.vectors.extras import Extras
from tests.pictures import cloud, encoded, noise

COUNT = 260


@given(st.integers(0, 10**6), st.sampled_from([0.02, 0.2, 1]))
def test_screens_pass_every_nominee_and_few_others(seed, contrast):
    """The others fade from a turned copy into another picture, so some lie right at the limit."""
    random = np.random.default_rng(seed)
    one, other = (np.asarray(noise(seed + n, (32, 32)), np.float32) * contrast for n in (0, 1))
    shares = np.geomspace(0.03, 1, 40)
    blends = [oriented(one + share * (other - one), ORIENTATIONS[random.integers(8)]) for share in shares]
    signatures = joined([*(signature(np.ascontiguousarray(each)) for each in (one, *blends)), None])
    rows = patterns(signatures)
    apart = distances(rows[0], rows[1:]).min(axis=1)
    for [passed] in may_be_nominated(signatures, 1), near_by_keys(screening_keys(signatures)[None]):
        assert passed[apart < WIDER].all() and passed[0]
        assert not passed[-1], "a missing signature is near nothing"
        assert contrast < 1 or not passed[-2]


@pytest.fixture
def large(index, approximate):
    """Its inverted file has gaps and a pair of copies, and lacks the last few entries."""
    index.add_many((str(n), noise(n, (96, 64))) for n in range(COUNT))
    index.add("mirrored", noise(7, (96, 64)).transpose(0))
    index.add("twin", encoded(noise(8, (96, 64)), "JPEG", quality=95))
    index.remove("3", "100")
    index.refit()
    index.remove("4")
    index.add("late twin", encoded(noise(9, (96, 64)), "JPEG", quality=95))
    index.add_many((f"late {n}", noise(COUNT + n, (96, 64))) for n in range(5))
    return index


def test_extras_give_the_hits_that_the_store_gives(large, monkeypatch):
    asked = [*large.ids()[:20], *large.ids()[-8:]]

    def answers():
        return [*large.search_many(ids=asked), large.search(id="9"), large.search(noise(9, (96, 64)))]

    with_extras = answers()
    copies = {id: [hit.id for hit in hits if hit.copy] for id, hits in zip(asked, with_extras, strict=False)}
    assert (copies["8"], copies["9"], copies["late twin"]) == (["twin"], ["late twin"], ["9"])
    monkeypatch.setattr(Extras, "_held", lambda *_: None)
    assert answers() == with_extras


def test_a_query_of_a_large_index_reads_neither_details_nor_thumbnails(index, approximate, monkeypatch):
    index.add_many((str(n), noise(n, (96, 64))) for n in range(COUNT))
    monkeypatch.setattr(View, "details", None)
    monkeypatch.setattr(View, "signatures", None)
    assert len(index.search(id="5")) == 10


@pytest.mark.parametrize("table", ["entry", "details"])
@pytest.mark.parametrize("harm", ["missing", "checksum"])
def test_records_that_are_read_together_are_checked(tmp_path, table, harm):
    def spoil(edit):
        start = keys.FILES if table == "entry" else keys.generation(edit.state.generation, keys.DETAILS)
        key = start + keys.number(edit.row("5"))
        value = edit.transaction.pop(key)
        if harm == "checksum":
            edit.transaction.put(key, value[:3] + bytes([value[3] ^ 1]) + value[4:])

    with Index.create(tmp_path) as index:
        index.add_many((str(n), cloud(n)) for n in range(12))
        with index._store.writing():
            index._store.write(spoil)
        with pytest.raises(DamagedIndexError, match=harm):
            index.search(cloud(6), k=12)


@pytest.mark.parametrize("options", [{}, {"k": 100}, {"distinct": True}])
def test_a_batch_on_several_threads_gives_each_query_its_own_hits(large, options):
    asked = large.ids()[:70]
    assert large.search_many(ids=asked, **options) == [large.search(id=id, **options) for id in asked]
