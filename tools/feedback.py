"""Relevance feedback beside its baselines, with wrong marks, over rounds, and step by step."""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.svm import SVC

from cloudindex import Index
from cloudindex.feedback.methods import METHODS, Marked, RareClassDem
from tools.datasets import DATA, SETS
from tools.timing import header, row

QUERIES, JUDGED = 100, 20

Ranker = Callable[["Trial", str, list[str], list[str]], list[str]]

ABLATIONS = {
    "no diffusion": RareClassDem(diffusion=0),
    "no kernel": RareClassDem(kernel=0),
    "no anchor": RareClassDem(anchor=0),
    "no D-EM rounds": RareClassDem(rounds=0),
    "no shrinkage": RareClassDem(shrinkage=0),
}


class Trial:
    def __init__(self, index: Index, seed: int) -> None:
        self.index, (ids, self.profiles) = index, index.export()
        self.ids = ids.tolist()
        self.places = {id: at for at, id in enumerate(self.ids)}
        self.sizes = Counter(map(label, self.ids))
        self.queries = np.random.default_rng(seed).choice(ids, QUERIES, replace=False).tolist()

    def vectors(self, ids: list[str]) -> np.ndarray:
        return self.profiles[[self.places[id] for id in ids]]

    def by_score(self, scores: np.ndarray) -> list[str]:
        return [self.ids[at] for at in np.argsort(-scores)]

    def score(self, ranker: Ranker, wrong: float = 0) -> tuple[float, float]:
        """R-precision over unjudged images, and the percentage of queries that lose over 5 points."""
        random, scores = np.random.default_rng(0), []
        for query in self.queries:
            plain = no_feedback(self, query, [], [])
            marks = {
                id: id == query or (label(id) == label(query)) != (random.random() < wrong)
                for id in plain[:JUDGED]
            }
            ranking = ranker(
                self, query, [id for id in marks if marks[id]], [id for id in marks if not marks[id]]
            )
            if left := self.sizes[label(query)] - sum(label(id) == label(query) for id in marks):
                unjudged = ([id for id in each if id not in marks][:left] for each in (ranking, plain))
                scores.append([100 * np.mean([label(id) == label(query) for id in ids]) for ids in unjudged])
        after, before = np.reshape(scores, (-1, 2)).T
        return float(after.mean()), float(100 * np.sum(after < before - 5) / QUERIES)

    def found(self, ranker: Ranker, rounds: int) -> float:
        """The percentage of the query's class that has been shown after this many further pages."""
        shares = []
        for query in self.queries:
            shown = no_feedback(self, query, [], [])[:JUDGED]
            for _ in range(rounds):
                right = [id for id in shown if label(id) == label(query)]
                ranking = ranker(self, query, right, [id for id in shown if id not in right])
                shown += [id for id in ranking if id not in shown][:JUDGED]
            shares.append(sum(label(id) == label(query) for id in shown) / self.sizes[label(query)])
        return float(100 * np.mean(shares))


def label(id: str) -> str:
    return id.partition("/")[0]


def no_feedback(trial: Trial, query: str, right: list[str], wrong: list[str]) -> list[str]:
    return [hit.id for hit in trial.index.search(id=query, k=200)]


def product(
    trial: Trial, query: str, right: list[str], wrong: list[str], feedback: str = "default"
) -> list[str]:
    return [
        hit.id
        for hit in trial.index.search(id=query, relevant=right, irrelevant=wrong, feedback=feedback, k=200)
    ]


def rocchio(trial: Trial, query: str, right: list[str], wrong: list[str]) -> list[str]:
    moved = trial.vectors([query])[0] + 0.75 * trial.vectors(right).mean(axis=0)
    return trial.by_score(
        trial.profiles @ (moved - 0.25 * trial.vectors(wrong).mean(axis=0) if wrong else moved)
    )


def svm(trial: Trial, query: str, right: list[str], wrong: list[str]) -> list[str]:
    if not wrong:
        return rocchio(trial, query, right, wrong)
    machine = SVC(C=10).fit(trial.vectors(right + wrong), [1] * len(right) + [0] * len(wrong))
    return trial.by_score(machine.decision_function(trial.profiles))


def literal_dem(trial: Trial, query: str, right: list[str], wrong: list[str]) -> list[str]:
    """Over the whole collection, where the product's `feedback="dem"` has a pool."""
    order = trial.by_score(trial.profiles @ trial.vectors([query])[0])
    scores = METHODS["dem"](
        Marked(trial.vectors(right), trial.vectors(wrong), trial.vectors(order), np.empty(0))
    )
    return [order[at] for at in np.argsort(-scores)]


def measure(trial: Trial) -> dict[str, float]:
    rankers: dict[str, Ranker] = {
        "no feedback": no_feedback,
        "literal D-EM": literal_dem,
        "Rocchio": rocchio,
        "SVM": svm,
    }
    figures = {name: trial.score(ranker)[0] for name, ranker in rankers.items()}
    figures["default"], figures["default: queries made worse, %"] = trial.score(product)
    figures["default, one mark in ten wrong"] = trial.score(product, wrong=0.1)[0]
    figures |= {f"default, {name}": trial.score(partial(product, feedback=name))[0] for name in ABLATIONS}
    for rounds in (1, 2, 3):
        figures[f"round {rounds}: class found, gain over paging"] = trial.found(
            product, rounds
        ) - trial.found(no_feedback, rounds)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="texture")
    parser.add_argument("--seed", type=int, default=0)
    options, table = parser.parse_args(), defaultdict(list)
    METHODS.update(ABLATIONS)
    for name in SETS:
        with tempfile.TemporaryDirectory() as scratch, Index.create(scratch, options.preset) as index:
            index.sync(DATA / name)
            for figure, value in measure(Trial(index, options.seed)).items():
                table[figure].append(value)
    header(options.preset, *SETS)
    for figure, values in table.items():
        row(figure, *values)


if __name__ == "__main__":
    main()
