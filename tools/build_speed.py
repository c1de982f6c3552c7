"""A `texture` build beside only decoding its files, a query beside bare imports, a sync beside a walk."""

import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from cloudindex import Index
from tools.datasets import DATA, files_of, write_photos, write_tiny_files
from tools.floors import decode_only, walk_only
from tools.timing import BARE_IMPORTS, COMMAND, header, medians, row, run


def time_builds(scratch: Path) -> None:
    paths = (scratch / f"index{number}" for number in count())

    def build(folder: Path, regions: bool = False) -> None:
        with Index.create(next(paths), regions=regions) as index:
            index.sync(folder)

    folders = {
        "corel1k": DATA / "corel1k",
        "objects": DATA / "objects",
        "1-megapixel photos": write_photos(scratch / "medium", 1000, 1_000_000),
        "8-megapixel photos": write_photos(scratch / "large", 300),
    }
    header(
        "files",
        "decoding, ms a file",
        "build",
        "ratio",
        "whole command, ratio",
        "regions / build",
        "bytes an image",
    )
    for name, folder in folders.items():
        works = {
            "decode": partial(decode_only, folder),
            "build": partial(build, folder),
            "regions": partial(build, folder, regions=True),
            "decode process": partial(run, sys.executable, "-m", "tools.floors", folder),
            "command": lambda folder=folder: run(COMMAND, "build", folder, next(paths)),
        }
        decode, built, regions, process, command = medians(works).values()
        with Index.create(next(paths)) as index:
            files = index.sync(folder).added
            ratios = built / decode, command / process, regions / built
            row(
                name,
                1e3 * decode / files,
                1e3 * built / files,
                *ratios,
                index.info().bytes // files,
                digits=2,
            )


def time_queries(scratch: Path) -> None:
    path, image = scratch / "queried", files_of("objects")[0]
    run(COMMAND, "build", DATA / "corel1k", path)
    works = {
        "bare imports": partial(run, *BARE_IMPORTS),
        "query IMAGE": partial(run, COMMAND, "query", path, image),
        "query --id": partial(run, COMMAND, "query", path, "--id", next(iter(Index.open(path)))),
    }
    times = medians(works, 15)
    header("whole process", "ms", "ratio")
    for name, took in times.items():
        row(name, round(1e3 * took), took / times["bare imports"], digits=2)


def time_sync(scratch: Path, files: int = 100_000) -> None:
    folder = write_tiny_files(scratch / "tree", files)
    with Index.create(scratch / "synced") as index:
        index.sync(folder)
        walk, sync = medians(
            {"walk": partial(walk_only, folder), "sync": partial(index.sync, folder)}
        ).values()
        header("files", "bare walk, s", "sync with no change, s", "ratio", "bytes an image")
        row(files, walk, sync, sync / walk, index.info().bytes // files, digits=2)


def main() -> None:
    parts = {"builds": time_builds, "queries": time_queries, "sync": time_sync}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
