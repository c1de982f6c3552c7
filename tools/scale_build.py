"""Build indexes of real patches at several sizes, for `tools.scale`, and report rate and memory."""

import argparse
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from cloudindex import Index
from tools.datasets import patches
from tools.timing import header, row

SIZES = (10_000, 100_000, 200_000, 1_000_000)


def bucket(number: int) -> int:
    """Metadata that a filter can select any share of."""
    return number * 7919 % 1000


def private_memory() -> int:
    """Resident bytes that are not mapped files (Linux)."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024


def build(path: Path, size: int) -> tuple[float, int, int]:
    source, peak, done = patches(size), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, private_memory() - before)

    with Index.create(path) as index, ThreadPoolExecutor(1) as watcher:
        source = chain([next(source)], source)  # This loads the pictures that patches are cut from.
        before, start = private_memory(), time.perf_counter()
        watcher.submit(watch)
        try:
            index.add_many(
                (str(number), patch, {"bucket": bucket(number)}) for number, patch in enumerate(source)
            )
        finally:
            done.set()
        return time.perf_counter() - start, peak, index.info().bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    header("images", "seconds", "ms an image", "peak memory, MB", "bytes an image")
    for size in options.sizes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            took, peak, on_disk = fresh.submit(build, options.workspace / f"{size}.index", size).result()
        row(size, round(took), 1e3 * took / size, peak >> 20, on_disk // size, digits=2)


if __name__ == "__main__":
    main()
