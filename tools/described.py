"""The labelled sets as stored models, and searches among them, for trials that need many fits."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudindex.arrays import Array
from cloudindex.describe import clouds_of, describe
from cloudindex.images.decode import decode
from cloudindex.models.euclidean import squared_distances_to
from cloudindex.presets import LATEST
from cloudindex.profiles import reranking
from cloudindex.profiles.channel import Models
from cloudindex.profiles.combining import unit
from cloudindex.profiles.fit import Encoded, Fit, sample_size
from cloudindex.recipe import Pipeline, Recipe
from cloudindex.threads import map_chunks
from tools.datasets import SETS, files_of, labels_of

RETRIEVAL_SETS = SETS | {"ukbench": 4}  # with the k of each
POOLED_WIDTHS = {"neural": 384, "semantic": 768}  # A network's own vector starts its channel's model.
DEPTH = 100  # hits in a ranking: more than any set's k, and than re-ranking's pool
SUBSET = 100  # pictures in a small collection


@dataclass(frozen=True)
class Collection:
    """Labelled pictures in a random order, as a preset describes them."""

    preset: str
    models: dict[str, Array]  # by channel
    labels: Array
    k: int

    def take(self, places: Array, k: int) -> "Collection":
        models = {name: each[places] for name, each in self.models.items()}
        return Collection(self.preset, models, self.labels[places], k)

    def subsets(self, class_size: int, draws: int) -> Iterator["Collection"]:
        """Small collections of up to SUBSET pictures, or none if the classes are smaller than that size."""
        random = np.random.default_rng(class_size)
        for _ in range(draws if class_size <= np.bincount(self.labels).min() else 0):
            classes = random.permutation(self.labels.max() + 1)[: SUBSET // class_size]
            members = [np.flatnonzero(self.labels == each) for each in classes]
            chosen = np.concatenate([random.choice(each, class_size, replace=False) for each in members])
            yield self.take(random.permutation(chosen), class_size)

    def encoded(self) -> Encoded:
        """Fit as an index does, to a collection that is no larger than a fit's sample."""
        preset = LATEST[self.preset]
        assert len(self.labels) <= sample_size(preset.channels, preset.prototypes)
        images = [
            dict(zip(self.models, each, strict=True)) for each in zip(*self.models.values(), strict=True)
        ]
        return Fit.learn(preset.channels, [""] * min(preset.prototypes, len(images)), images)[1]

    def raw_vectors(self) -> Array:
        """The network's pooled vectors, or for a preset without one, the vectors that its model compares."""
        channel = LATEST[self.preset].channels[0]
        models = self.models[channel.name]
        if self.preset in POOLED_WIDTHS:
            return unit(models[:, : POOLED_WIDTHS[self.preset]])
        return np.asarray(channel.model.as_queries(models, channel.model.scaling(models)))

    def precision(self, order: Array) -> float:
        return float(100 * np.mean(self.labels[order[:, : self.k]] == self.labels[:, None]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", default="texture")
    parser.add_argument("--sets", nargs="+", default=list(RETRIEVAL_SETS), choices=RETRIEVAL_SETS)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the models between runs")


def collection_of(name: str, preset: str, cache: Path | None, seed: int = 0) -> Collection:
    files, saved = files_of(name), cache and cache / f"{name}-{preset}.npz"
    models = dict(np.load(saved)) if saved and saved.exists() else _models_of(files, preset)
    if saved and not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        np.savez(saved, **models)
    whole = Collection(preset, models, labels_of(files), RETRIEVAL_SETS[name])
    return whole.take(np.random.default_rng(seed).permutation(len(files)), whole.k)


def _models_of(files: list[Path], preset: str) -> dict[str, Array]:
    pipeline = Pipeline(Recipe.new(preset))

    def models(file: Path) -> Models:
        return describe(pipeline, clouds_of(pipeline, decode(file, pipeline.area).pixels), None).models

    found = map_chunks(lambda chunk: [models(file) for file in chunk], files)
    return {name: np.array([each[name] for each in found]) for name in found[0]}


def shortlists(vectors: Array, queries: Array | None = None) -> tuple[Array, Array]:
    """For each query, or else each vector, all the vectors' places and distances, the nearest first."""
    squares = squared_distances_to(vectors)(vectors if queries is None else queries)
    distances = np.sqrt(squares).astype(np.float32)
    nearest = np.argsort(distances, axis=1, kind="stable")
    return nearest, np.take_along_axis(distances, nearest, 1)


def ranking(profiles: Array, details: Array | None = None) -> Array:
    """Each image's first hits among all of them, re-ranked as a search does, but with no copies pinned."""
    nearest, distances = (each[:, :DEPTH] for each in shortlists(profiles))
    scores = reranking.rerank(profiles, profiles[nearest[:, : reranking.POOL]], distances)
    if details is not None:
        reranking.reorder(scores, nearest, lambda hits: np.hstack([details[:, None], details[hits]]))
    return np.take_along_axis(nearest, np.argsort(-scores, axis=1, kind="stable"), 1)
