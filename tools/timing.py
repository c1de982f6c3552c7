"""Timing things side by side, and printing tables."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("cloudindex"))
BARE_IMPORTS = (sys.executable, "-c", "import numpy, faiss, lmdb, PIL.Image")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(works: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """The works take turns, so that a busy moment of the machine falls on all of them."""
    times = [[seconds(work) for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, map(statistics.median, zip(*times, strict=True)), strict=True))


def median_over(work: Callable[..., object], inputs: Iterable[object]) -> float:
    return statistics.median(seconds(lambda each=each: work(each)) for each in inputs)


def run(*command: object) -> None:
    subprocess.run([str(each) for each in command], check=True, capture_output=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells: object, digits: int = 1) -> None:
    texts = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
