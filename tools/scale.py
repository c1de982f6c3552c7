"""Queries by id beside Chroma and LanceDB holding the same vectors. Run `tools.scale_build` first."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudindex import Index
from tools.scale_build import SIZES, bucket
from tools.timing import BARE_IMPORTS, COMMAND, header, median_over, medians, row, run, seconds

QUERIES = 200
ROUNDS = 9  # of unfiltered queries, in which the systems take turns, so that drift hits all alike
FILTERS = {"no filter": None, "0.1% match": 1, "10% match": 100, "90% match": 900}  # buckets below this pass

Search = Callable[[list[int], int | None], list[list[int]]]


def ours(index: Index, **options: Any) -> Search:
    def search(numbers: list[int], limit: int | None) -> list[list[int]]:
        where = {"bucket": {"$lt": limit}} if limit else None
        if len(numbers) == 1:
            pages = [index.search(id=str(numbers[0]), where=where, **options)]
        else:
            pages = index.search_many(ids=map(str, numbers), where=where, **options)
        return [[int(hit.id) for hit in page] for page in pages]

    return search


def chroma(folder: Path, vectors: np.ndarray) -> Search:
    import chromadb

    client = chromadb.PersistentClient(str(folder), chromadb.Settings(anonymized_telemetry=False))
    collection = client.get_or_create_collection("profiles", embedding_function=None)
    for start in range(collection.count(), len(vectors), 5000):
        numbers = range(start, min(start + 5000, len(vectors)))
        collection.add([*map(str, numbers)], vectors[numbers], [{"bucket": bucket(each)} for each in numbers])

    def search(numbers: list[int], limit: int | None) -> list[list[int]]:
        found = collection.query(
            vectors[numbers], n_results=10, where={"bucket": {"$lt": limit}} if limit else None
        )
        return [[*map(int, ids)] for ids in found["ids"]]

    return search


def lance(folder: Path, vectors: np.ndarray) -> Search:
    import lancedb
    import pyarrow

    database = lancedb.connect(folder)
    if not (folder / "profiles.lance").exists():
        numbers = np.arange(len(vectors))
        column = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        table = database.create_table(
            "profiles", pyarrow.table({"id": numbers, "bucket": bucket(numbers), "vector": column})
        )
        table.create_index(index_type="IVF_HNSW_SQ")
        table.create_scalar_index("bucket")
    table = database.open_table("profiles")

    def search(numbers: list[int], limit: int | None) -> list[list[int]]:
        query = table.search(vectors[numbers[0]] if len(numbers) == 1 else list(vectors[numbers]))
        query = query.select(["id", "bucket", "_distance"]).limit(10)
        found = (query.where(f"bucket < {limit}", prefilter=True) if limit else query).to_arrow().to_pydict()
        pages: list[list[int]] = [[] for _ in numbers]
        for at, id in zip(found.get("query_index", [0] * len(found["id"])), found["id"], strict=True):
            pages[at].append(id)
        return pages

    return search


def warm_up(search: Search, numbers: list[int], limit: int | None) -> None:
    """Bring what these queries read into memory, so that the disk is not what is timed."""
    end = time.monotonic() + 3
    for number in itertools.takewhile(lambda _: time.monotonic() < end, numbers):
        search([number], limit)


def alone(search: Search, limit: int | None, number: int) -> None:
    search([number], limit)


def recall(pages: list[list[int]], truth: list[list[int]]) -> float:
    return statistics.mean(
        len(set(page) & set(best)) / len(best) for page, best in zip(pages, truth, strict=True)
    )


def compare(workspace: Path, size: int, peers: bool) -> None:
    path = workspace / f"{size}.index"
    index = Index.open(path)
    systems = {"rerank=False": ours(index, rerank=False), "default": ours(index)}
    if peers:
        vectors = index.export()[1]
        systems["Chroma"] = chroma(workspace / f"{size}.chroma", vectors)
        systems["LanceDB"] = lance(workspace / f"{size}.lance", vectors)
    numbers = np.random.default_rng(2).choice(size, QUERIES, replace=False).tolist()
    header(f"{size:,} images: ms (recall@10)", *systems)
    for name, limit in FILTERS.items():
        asked = numbers[:20] if limit else numbers
        truth = ours(index, rerank=False, exact=True)(asked, limit)
        times: dict[str, list[float]] = {system: [] for system in systems}
        for _ in range(1 if limit else ROUNDS):
            for system, search in systems.items():
                warm_up(search, asked, limit)
                times[system].append(median_over(partial(alone, search, limit), asked))
        cells = []
        for system, search in systems.items():
            cell = f"{1e3 * statistics.median(times[system]):.2f}"
            cells.append(
                cell if system == "default" else f"{cell} ({recall(search(asked, limit), truth):.3f})"
            )
        row(name, *cells)
    batches = medians({system: partial(search, numbers, None) for system, search in systems.items()}, ROUNDS)
    row(f"batch of {QUERIES}, each", *(1e3 * took / QUERIES for took in batches.values()), digits=2)

    def first_filter() -> None:
        with Index.open(path) as fresh:
            ours(fresh)(numbers[:1], 100)

    def feedback(number: int) -> float:
        ids = [hit.id for hit in index.search(id=str(number), k=20)]
        return seconds(partial(index.search, id=str(number), relevant=ids[::2], irrelevant=ids[1::2]))

    plain = median_over(lambda each: index.search(id=str(each)), numbers)
    print(f"\nfeedback round / default query: {statistics.median(map(feedback, numbers)) / plain:.1f}")
    print(f"opening and a first filtered query: {1e3 * medians({'first': first_filter})['first']:.0f} ms")
    whole = medians(
        {"bare": partial(run, *BARE_IMPORTS), "query": partial(run, COMMAND, "query", path, "--id", 7)}, 11
    )
    print(f"`cloudindex query` / bare imports: {whole['query'] / whole['bare']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    for size in options.sizes:
        compare(options.workspace, size, options.peers)


if __name__ == "__main__":
    main()
