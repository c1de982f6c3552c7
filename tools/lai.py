"""Lai et al. 2004: Tables 1 to 3 and Figures 5 and 7, and three ways to choose prototypes without labels."""

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage import filters
from sklearn.cluster import KMeans
from sklearn.svm import OneClassSVM

from cloudindex import Index
from cloudindex.clouds import gabor
from cloudindex.evaluation.measures import averaged_median_rank, precision, relevance
from cloudindex.models import svdd
from cloudindex.profiles.selection import selection_order
from tools.datasets import SETS, files_of, id_of, labels_of, patches
from tools.plots import save
from tools.quality import precision_by_id, share_in_class
from tools.timing import header, median_over, medians, row

DRAWS = 6
MODELS = {
    "SVDD, cloud profile": {"preset": "svdd"},
    "SVDD, classifier profile": {"preset": "svdd", "profile": "classifier"},
    "Mahalanobis": {"preset": "mahalanobis"},
}
METHODS = ("ranking", "euclidean", "cosine")
SCENES = ("dinosaurs", "buses", "beach")  # from the most uniform to the most varied, as sea, news and beach


@contextmanager
def indexed(items: Iterable[Any], **recipe: Any) -> Iterator[Index]:
    with tempfile.TemporaryDirectory() as scratch, Index.create(scratch, **recipe) as index:
        index.add_many([(id_of(each), each) if isinstance(each, Path) else each for each in items])
        yield index


def textures(seed: int) -> list[Path]:
    files = files_of("vistex")
    labels = labels_of(files)
    chosen = np.random.default_rng(seed).choice(labels.max() + 1, 23, replace=False)
    return [file for file, label in zip(files, labels, strict=True) if label in chosen]


def matrix(files: list[Path], preset: str) -> np.ndarray:
    """The paper's D: each image's dissimilarity to each, in the order of `files`."""
    with indexed(files, preset=preset, prototypes=len(files)) as index:
        prototypes = index.prototypes
        return index.export()[1][:, [prototypes.index(id_of(file)) for file in files]].astype(float)


def table_1() -> None:
    header("Table 1: mean (range)", *METHODS)
    for name, recipe in MODELS.items():
        scores = []
        for seed in range(DRAWS):
            with indexed(textures(seed), prototypes=368, **recipe) as index:
                ids = list(index)
                scores.append(
                    [share_in_class(ids, index.search_many(ids=ids, k=16, method=each)) for each in METHODS]
                )
        row(
            name, *(f"{each.mean():.1f} ({each.min():.0f}-{each.max():.0f})" for each in np.transpose(scores))
        )


def figure_5() -> None:
    files = textures(0)
    labels, profiles, sizes = labels_of(files), matrix(files, "svdd"), [5, 10, *range(23, 346, 23)]
    ways = {"systematic": ("systematic", 1), "class": ("class", 15), "random 15": ("random", 15)}
    ways |= {"random 100": ("random", 100), "random 500": ("random", 500), "no selection": ("random", 1)}
    header("Figure 5: held-out precision", "23 prototypes", "46", "115", "345", "seconds")
    for name, (method, subsets) in ways.items():
        curves, start = [], time.perf_counter()
        for fold in range(0, 16, 4):
            held_out = np.arange(len(files)) % 16 == fold
            known, queries = profiles[~held_out][:, ~held_out], profiles[held_out][:, ~held_out]
            order = selection_order(known, labels[~held_out], method, subsets=subsets, seed=fold, keep=5)
            distances = (cdist(queries[:, order[:size]], known[:, order[:size]], "cosine") for size in sizes)
            curves.append(
                [precision(relevance(each, labels[held_out], labels[~held_out]), 15) for each in distances]
            )
        curve = np.mean(curves, axis=0)
        row(
            name,
            *(curve[sizes.index(size)] for size in (23, 46, 115, 345)),
            (time.perf_counter() - start) / 4,
        )
        plt.plot(sizes, curve, marker=".", label=name)
    plt.gca().set(xlabel="SVDDs in the profile", ylabel="precision on held-out queries, %")
    plt.legend()
    save("lai-figure-5.png")


def figure_7_and_table_2() -> None:
    files, sizes, random = (
        files_of("corel1k")[::2],
        (5, 10, 20, 30, 50, 100, 200, 500),
        np.random.default_rng(0),
    )
    names = np.array([file.parent.name for file in files])
    header(
        "Figure 7, Table 2",
        "class",
        "median rank: ranking",
        "combined, 100 prototypes",
        "inside class",
        "outside class",
    )
    for axes, preset in zip(
        plt.subplots(1, 2, figsize=(9, 3.6), sharey=True)[1],
        ("mahalanobis-colour", "svdd-colour"),
        strict=True,
    ):
        profiles = matrix(files, preset)
        for name in SCENES:
            own = names == name
            itself = np.eye(len(files), dtype=bool)[own]

            def median_rank(
                distances: np.ndarray, own: np.ndarray = own, itself: np.ndarray = itself
            ) -> float:
                return averaged_median_rank(
                    relevance(np.where(itself, np.inf, distances), names[own], names)[:, :-1]
                )

            draws = [
                [profiles[:, random.choice(len(files), size, replace=False)] for _ in range(30)]
                for size in sizes
            ]
            combined = [
                np.mean([median_rank(cdist(each[own], each)) for each in repeats]) for repeats in draws
            ]
            ranked = median_rank(profiles[own])
            axes.axhline(
                ranked,
                linestyle="--",
                color=axes.semilogx(sizes, combined, marker=".", label=name)[0].get_color(),
            )
            scale = 100 if "svdd" in preset else 1
            parts = (
                (scale * profiles[own])[mask].reshape(own.sum(), -1)
                for mask in (own & ~itself, ~own & ~itself)
            )
            spreads = (f"{each.mean():.1f} ± {each.std(axis=1).mean():.1f}" for each in parts)
            row(preset, name, ranked, combined[sizes.index(100)], *spreads)
        axes.set(title=preset, xlabel="prototypes (dashed: direct ranking)", ylabel="averaged median rank")
        axes.legend()
    save("lai-figure-7.png")


def table_3() -> None:
    queries = files_of("outex13")[::150]
    header("Table 3: ms", "Gaussian, ranking", "combining", "SVDD, ranking", "combining")
    for size in (500, 5000):
        times = []
        for preset in ("mahalanobis", "svdd"):
            with indexed(((str(n), patch) for n, patch in enumerate(patches(size))), preset=preset) as index:
                times += [
                    1e3 * median_over(partial(index.search, method=each), queries)
                    for each in ("ranking", "cosine")
                ]
        row(f"{size} images", *times)


def outside_query() -> None:
    """Beside the same steps done with scikit-image and scikit-learn."""
    files, query = textures(0), files_of("outex13")[0]
    clouds = [
        gabor.gabor_cloud(np.asarray(Image.open(file).convert("RGB"))).points for file in files[::3][:100]
    ]
    weights = svdd.feature_weights(np.concatenate(clouds))
    widths = [float(svdd.train(cloud * weights, 0.2)[0, 0]) for cloud in clouds]
    machines = [
        OneClassSVM(nu=svdd.NU, gamma=width**-2).fit(cloud * weights)
        for cloud, width in zip(clouds, widths, strict=True)
    ]

    def peer() -> None:
        grey, chosen = (
            np.asarray(Image.open(query).convert("L")) / 255,
            np.random.default_rng(0).choice(128 * 128, 500),
        )
        responses = (
            filters.gabor(
                grey, each.frequency, np.radians(each.degrees), sigma_x=each.sigma, sigma_y=each.sigma
            )
            for each in gabor.SELECTED
        )
        points = np.column_stack(
            [ndimage.uniform_filter(np.hypot(*parts), 9).ravel()[chosen] for parts in responses]
        )
        profile = [np.mean(machine.decision_function(points * weights) <= 0) for machine in machines]
        np.argsort(cdist([profile], stored, "cosine"))

    with indexed(files, preset="svdd") as index:
        stored = index.export()[1]
        theirs, ours = medians({"peer": peer, "ours": partial(index.search, query)}, 21).values()
    header("outside `svdd` query", "scikit-image and scikit-learn, ms", "cloudindex, ms", "ratio")
    row("100 prototypes", 1e3 * theirs, 1e3 * ours, theirs / ours)


def unlabelled_choices() -> None:
    scores: dict[str, list[float]] = {"random": [], "k-means": [], "farthest point": []}
    for name, k in SETS.items():
        with indexed(files_of(name)) as index:
            ids, profiles = index.export()
            farthest = [0]
            while len(farthest) < 256:
                farthest.append(int((profiles @ profiles[farthest].T).max(axis=1).argmin()))
            central = KMeans(256, random_state=0).fit_transform(profiles).argmin(axis=0)
            for found, chosen in zip(
                scores.values(), (index.prototypes, ids[central], ids[farthest]), strict=True
            ):
                index.refit(chosen)
                found.append(precision_by_id(index, k))
    header("256 `texture` prototypes", *SETS, "mean")
    for name, found in scores.items():
        row(name, *found, np.mean(found))


def main() -> None:
    parts = {
        part.__name__: part
        for part in (table_1, figure_5, figure_7_and_table_2, table_3, outside_query, unlabelled_choices)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
