"""Whether a crop finds its source."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cloudindex import Index
from tools.datasets import DATA, SETS, files_of, id_of, jpeg, random_crop
from tools.timing import header, row, seconds

CROPS = 200


def overlap(first: tuple[int, ...], second: tuple[int, ...]) -> float:
    boxes = np.reshape([first, second], (2, 2, 2))
    shared = (boxes[:, 1].min(axis=0) - boxes[:, 0].max(axis=0)).clip(0).prod()
    return float(shared / ((boxes[:, 1] - boxes[:, 0]).prod(axis=1).sum() - shared))


def find_crops(index: Index, files: list[Path], same_shape: bool = True) -> tuple[float, float, float]:
    """The percentage found first, the median overlap of their boxes, and the median milliseconds."""
    random, overlaps, times = np.random.default_rng(0), [], []
    for at in random.choice(len(files), CROPS, replace=False):
        image, shares = Image.open(files[at]), random.uniform(0.3, 0.7, 2)
        box = random_crop(image, (shares[0], shares[0 if same_shape else 1]), random)
        crop, start = jpeg(image.crop(box), 80), time.perf_counter()
        hit = index.search(crop, k=1)[0]
        times.append(time.perf_counter() - start)
        if hit.id == id_of(files[at]):
            overlaps.append(overlap(box, hit.box) if hit.box else np.nan)
    return 100 * len(overlaps) / CROPS, float(np.median(overlaps)), 1e3 * float(np.median(times))


def whole_pictures(scratch: Path, name: str, preset: str) -> list[str]:
    """How many times as long whole outside pictures take to search for with regions as without.

    They are held out from the set, or are photos of another. Each cell has the median, and then the mean.
    """
    files, others = files_of(name), files_of("objects" if name == "corel1k" else "corel1k")
    with (
        Index.create(scratch / "with", preset, regions=True) as regional,
        Index.create(scratch / "without", preset) as plain,
    ):
        for index in (regional, plain):
            index.add_many([(id_of(file), file) for at, file in enumerate(files) if at % 10])
        cells = []
        for queries in (files[::10][:100], others[::20]):
            times = [
                [seconds(partial(index.search, file)) for index in (regional, plain)] for file in queries
            ]
            cells.append(
                "{:.1f} ({:.1f})".format(*(np.divide(*of(times, axis=0)) for of in (np.median, np.mean)))
            )
        return cells


def other_photos() -> Iterator[tuple[str, Image.Image]]:
    """7,000 photos that hold no part of corel1k as it is: the other photo sets, and all of them turned."""
    flips = [
        None,
        Image.Transpose.FLIP_LEFT_RIGHT,
        Image.Transpose.ROTATE_180,
        Image.Transpose.FLIP_TOP_BOTTOM,
    ]
    turned = (
        (file, flip)
        for flip in flips
        for name in ("objects", "corel1k")
        for file in files_of(name)
        if flip is not None or name != "corel1k"
    )
    for number, (file, flip) in enumerate(turned):
        image = Image.open(file).convert("RGB")
        yield f"turned/{number}", image if flip is None else image.transpose(flip)
    random, photos = np.random.default_rng(1), [Image.open(file) for file in files_of("camera")]
    for number in range(1000):
        photo = photos[number % len(photos)]
        yield (
            f"cut/{number}",
            ImageOps.contain(photo.crop(random_crop(photo, (0.2, 0.2), random)), (384, 384)),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="texture")
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    options = parser.parse_args()
    header("whole pictures, with regions / without", "held out", "photos of another set")
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            row(name, *whole_pictures(Path(scratch), name, options.preset))
    header(
        "set",
        "source first",
        "median IoU",
        "ms",
        "any shape: first",
        "IoU",
    )
    for name in options.sets:
        with (
            tempfile.TemporaryDirectory() as scratch,
            Index.create(scratch, options.preset, regions=True) as index,
        ):
            index.sync(DATA / name)
            files = files_of(name)
            row(
                name,
                *find_crops(index, files),
                *find_crops(index, files, False)[:2],
                digits=2,
            )
    with (
        tempfile.TemporaryDirectory() as scratch,
        Index.create(scratch, options.preset, regions=True) as index,
    ):
        index.sync(DATA / "corel1k")
        index.add_many(other_photos())
        files = files_of("corel1k")
        row(
            f"{len(index)} photos",
            *find_crops(index, files),
            *find_crops(index, files, False)[:2],
            digits=2,
        )


if __name__ == "__main__":
    main()
