"""An `svdd` build through the API, beside the same build by another copy of the source, such as a release."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools.datasets import files_of
from tools.timing import header, row

BUILD = """
import sys, tempfile, time
import sklearn.svm
from cloudindex import Index
with tempfile.TemporaryDirectory() as scratch, Index.create(scratch, "svdd") as index:
    start = time.perf_counter()
    index.add_many([(file, file) for file in sys.argv[1:]])
    print(time.perf_counter() - start, index.generation)
"""


def build(source: Path, files: list[Path]) -> tuple[float, int]:
    """The milliseconds for each image, and how many fits the build made."""
    command = [sys.executable, "-c", BUILD, *map(str, files)]
    output = subprocess.check_output(command, cwd=source, env=os.environ | {"PYTHONPATH": str(source)})
    took, fits = output.split()
    return 1e3 * float(took) / len(files), int(fits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder that holds the other `cloudindex` package")
    other, files = parser.parse_args().other.resolve(), files_of("corel1k")
    header("corel1k images", "ms an image", "fits", "the other's ms", "its fits", "times as fast")
    for some in (files[::4], files):
        ours, theirs = build(Path(__file__).resolve().parents[1], some), build(other, some)
        row(len(some), *ours, *theirs, theirs[0] / ours[0], digits=2)


if __name__ == "__main__":
    main()
