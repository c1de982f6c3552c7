"""The `vectors` preset."""

import numpy as np
import pytest

from cloudindex import ArgumentError, Index
from cloudindex.ingest import own_vectors
from cloudindex.profiles.combining import unit
from tests.conftest import python
from tests.pictures import ids, noise

RANDOM = np.random.default_rng(0)
GROUPS = np.arange(2400) % 8
MATRIX = (RANDOM.normal(size=(8, 48))[GROUPS] + RANDOM.normal(size=(2400, 48))) * RANDOM.uniform(
    1, 99, (2400, 1)
)
NAMES = [str(n) for n in range(len(MATRIX))]


@pytest.fixture
def held(tmp_path, monkeypatch):
    monkeypatch.setattr(own_vectors, "MAX_COMMIT", 1000)
    with Index.create(tmp_path / "held", "vectors") as index:
        assert index.add_vectors(NAMES, MATRIX, ({"group": group} for group in GROUPS)).added == len(NAMES)
        yield index


def test_it_gives_the_true_nearest_by_cosine_and_never_refits(held):
    queries = RANDOM.normal(size=(20, 48)) + 3
    cosines = unit(queries) @ unit(MATRIX).T
    for query, page, own in zip(queries, held.search_many(vectors=queries), cosines, strict=True):
        assert (
            ids(page) == [NAMES[at] for at in np.argsort(-own)[:10]] == ids(held.search(vector=list(query)))
        )
        np.testing.assert_allclose([hit.distance for hit in page], (1 - np.sort(own)[:-11:-1]) / 2, atol=1e-6)
    assert held.generation == 1 and held.verify() == []


def test_a_query_may_be_a_matrix_of_one_row(held):
    assert held.search(vector=MATRIX[3:4]) == held.search(MATRIX[3:4]) == held.search(vector=MATRIX[3])
    with pytest.raises(ArgumentError, match="has 2 rows: see search_many"):
        held.search(vector=MATRIX[:2])


def test_the_first_queries_of_a_process_get_the_same_hits_without_faiss(held):
    code = """
import sys
from cloudindex import Index
index = Index.open(sys.argv[1])
for _ in range(9):
    print([(hit.id, hit.distance) for hit in index.search(id="7")], "faiss" in sys.modules, sep="|")
"""
    pages, loaded = zip(*(line.split("|") for line in python(code, held.path).splitlines()), strict=True)
    assert set(pages) == {str([(hit.id, hit.distance) for hit in held.search(id="7")])}
    assert (loaded[0], loaded[-1]) == ("False", "True")


def test_a_large_one_keeps_its_recall(approximate, held):
    found, exact = (held.search_many(vectors=MATRIX[:50] + 9, exact=exact) for exact in (False, True))
    assert held.info().approximate
    assert np.mean([len({*ids(a)} & {*ids(b)}) for a, b in zip(found, exact, strict=True)]) >= 9.6


def test_filters_marks_re_ranking_and_duplicates(held):
    held.add_vectors(["twice"], 2 * MATRIX[5:6].astype(np.float64), [{"group": 5}])
    assert {hit.metadata["group"] for hit in held.search(vector=MATRIX[0], where={"group": 3})} == {3}
    assert {hit.metadata["group"] for hit in held.search(relevant=["1", MATRIX[9]], irrelevant=["2"])} == {1}
    assert ids(held.search(id="5", rerank=True, k=2)) == ["5", "twice"]
    assert [sorted(group.ids) for group in held.duplicates()] == [["5", "twice"]]


def test_combining_is_there_on_request(held, tmp_path):
    held.rebuild(tmp_path / "combined", combine=True)
    with Index.open(tmp_path / "combined") as combined:
        assert combined.info().prototypes > 0 == held.info().prototypes
        hits = combined.search(vector=MATRIX[3], k=50)
        assert hits[0].id == "3" and {hit.metadata["group"] for hit in hits} == {3}


def test_mistakes_change_nothing(held, index):
    mistakes = {
        "row 1 is all zeros": lambda: held.add_vectors(["a", "b"], [MATRIX[0], np.zeros(48)]),
        "NaN": lambda: held.search(vector=np.full(48, np.nan)),
        "2 ids for 3 vectors": lambda: held.add_vectors(["a", "b"], MATRIX[:3]),
        "48 features": lambda: held.add_vectors(["a"], np.ones((1, 5))),
        "must be numbers": lambda: held.add_vectors(["a", "b"], [[1, 2], [3]]),
        "use add_vectors": lambda: held.add("a", noise(0)),
        "can't read pictures": lambda: held.sync(held.path.parent),
        "preset 'vectors'": lambda: index.search(vector=MATRIX[0]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ArgumentError, match=message):
            mistake()
    assert len(held) == len(NAMES) and not held.sources
