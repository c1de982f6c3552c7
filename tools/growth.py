"""The slowest single `add` while an index grows by one image at a time, and what each slow one did."""

import argparse
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

from cloudindex import Index
from tools.datasets import patches
from tools.timing import header, row, seconds


def grow(index: Index, size: int) -> None:
    """Add patches until the index has `size`, and print the times of each kind of `add`."""
    times: dict[str, list[float]] = {}
    for number, patch in enumerate(patches(size - len(index), seed=len(index)), len(index)):
        before = index._store.read(lambda view: view.state)
        took = seconds(partial(index.add, f"grown {number}", patch))
        after = index._store.read(lambda view: view.state)
        if after.generation != before.generation:
            kind = "switches to a new fit"
        elif after.inverted_files != before.inverted_files:
            kind = "makes the inverted file again"
        elif after.staged_until != before.staged_until:
            kind = "computes a share of the profiles" if after.staged_until else "learns a fit"
        else:
            kind = "only adds"
        times.setdefault(kind, []).append(took)
    header("an add that", "how many", "median, ms", "slowest, ms")
    for kind, each in times.items():
        row(kind, len(each), 1e3 * statistics.median(each), 1e3 * max(each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--start", type=int, default=88_000, help="images that one add_many gives it first")
    parser.add_argument("--index", type=Path, help="start from a copy of this index instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.index:
            shutil.copytree(options.index, scratch, dirs_exist_ok=True)
        with Index.create(scratch, exist_ok=True) as index:
            if not options.index:
                index.add_many((str(number), patch) for number, patch in enumerate(patches(options.start)))
            grow(index, options.size)


if __name__ == "__main__":
    main()
