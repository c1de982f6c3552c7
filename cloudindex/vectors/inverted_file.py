"""A memory-mapped inverted file over a space's vectors at one moment. It can be lost, and made again.

Its folder holds `numbers` and `profiles`, raw and in order, and `lists.faiss`, whose 8-bit codes
point into them. That of the image space may also hold `extras`, which `extras.py` explains.
"""

import logging
import math
import os
import weakref
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from cloudindex.arrays import Array, Rows
from cloudindex.errors import StorageError
from cloudindex.profiles.combining import unit
from cloudindex.threads import parallel_faiss, serial_faiss

EXACT_LIMIT = 16_000  # Up to this many profiles, scanning them all is as quick.
RECALL = 0.99  # of the 10 nearest, which sets how many lists a query probes
FAR_RECALL = 0.985  # the same for stand-ins for texts. Real ones lose about two points more.
TRIALS = 1000  # queries by which that is measured
BLENDED, TEXT_SPREAD = 4, 0.04  # pictures in a stand-in for a text, and the spread of a text's cosines
SPARE = 10  # candidates fetched beyond those wanted, since the codes are coarse
SAME_LISTS_UP_TO = 256  # A search for up to this many probes the same lists, so fewer are a prefix of more.
EXTRAS = "extras"
FILES = ("numbers", "profiles", "lists.faiss", EXTRAS)  # A folder has all of them, or all but the last.
_ADDED_AT_ONCE = 1 << 15

log = logging.getLogger(__name__)


def write_vectors(folder: Path, blocks: Iterable[tuple[Rows, Array]], cosine: bool) -> None:
    """Start an inverted file's folder with a copy of the vectors."""
    with open(folder / "numbers", "wb") as numbers, open(folder / "profiles", "wb") as profiles:
        for block_numbers, vectors in blocks:
            numbers.write(block_numbers.tobytes())
            profiles.write((unit(vectors) if cosine else vectors).tobytes())


def build(folder: Path, far_queries: bool) -> dict[str, Any]:
    """Add the lists to a folder of profiles. Returns what the store must remember about it."""
    import faiss

    vectors = map_profiles(folder)[1]
    count, width = vectors.shape
    codes = faiss.ScalarQuantizer.QT_8bit
    index = faiss.IndexIVFScalarQuantizer(faiss.IndexFlatL2(width), width, list_count(count), codes)
    index.by_residual = False
    fill(index, vectors)
    trials = vectors[np.random.default_rng(1).choice(count, TRIALS * (BLENDED if far_queries else 1))]
    if far_queries:
        probes = _probes_needed(index, vectors, _like_texts(trials), FAR_RECALL)
    else:
        probes = _probes_needed(index, vectors, trials, RECALL)
    with open(folder / "lists.faiss", "wb") as file:
        try:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
        except RuntimeError:
            raise StorageError(f"can't write to {folder}; is the disk full? All commits are kept") from None
    files = [folder / name for name in FILES if (folder / name).exists()]
    return {"probes": probes, "stamps": _stamps(files), "digest": _digest(files)}


def list_count(vectors: int) -> int:
    return min(round(2 * math.sqrt(vectors)), max(vectors // 40, 1))


def fill(index: Any, vectors: Array) -> None:
    """Train an inverted file on a sample of the vectors, and add them all."""
    sample = np.random.default_rng(0).choice(len(vectors), min(50 * index.nlist, len(vectors)), replace=False)
    index.cp.niter, index.cp.min_points_per_centroid = 10, 1
    parallel_faiss(index.train, vectors[np.sort(sample)])
    for start in range(0, len(vectors), _ADDED_AT_ONCE):
        parallel_faiss(index.add, vectors[start : start + _ADDED_AT_ONCE])


def _probes_needed(index: Any, vectors: Array, queries: Array, recall: float) -> int:
    """A true neighbour is found if its list is among those probed, so the lists' ranks tell."""
    import faiss

    neighbours = parallel_faiss(faiss.knn, queries, vectors, min(11, len(vectors)))[1][:, 1:]
    homes = serial_faiss(index.quantizer.assign, vectors[neighbours.ravel()], 1).reshape(neighbours.shape)
    order = serial_faiss(index.quantizer.assign, queries, index.nlist)
    return int(np.quantile(np.take_along_axis(np.argsort(order, axis=1), homes, axis=1), recall)) + 1


def _like_texts(sample: Array) -> Array:
    """Stand-ins for texts, whose nearest lie in as many lists as real captions' do.

    A text asks for several things at once, and is only faintly like any picture. So each is a blend of how
    several pictures differ from the mean, scaled until its cosines vary as little as a text's.
    """
    centred = sample - sample.mean(axis=0)
    blends = centred.reshape(BLENDED, -1, sample.shape[1]).sum(axis=0)
    spreads = (centred[:TRIALS] @ blends.T).std(axis=0)
    return blends * (TEXT_SPREAD / np.maximum(spreads, 1e-9))[:, None]


def is_untouched(folder: Path, saved: dict[str, Any]) -> bool:
    """Whether the files have the sizes and dates with which they were written."""
    try:
        return bool(_stamps(_files(folder, saved)) == saved["stamps"])
    except OSError:
        return False


def is_whole(folder: Path, saved: dict[str, Any]) -> bool:
    """Whether the files hold what was written, which takes reading them through."""
    try:
        return bool(_digest(_files(folder, saved)) == saved["digest"])
    except OSError:
        return False


def is_present(folder: Path, saved: dict[str, Any]) -> bool:
    """Whether searches can use the files. Those that were copied without their dates are read through."""
    return is_untouched(folder, saved) or is_whole(folder, saved)


def _files(folder: Path, saved: dict[str, Any]) -> list[Path]:
    return [folder / name for name in FILES[: len(saved["stamps"])]]


def _stamps(files: Iterable[Path | int]) -> list[list[int]]:
    return [[status.st_size, status.st_mtime_ns] for status in map(os.stat, files)]


def _digest(files: list[Path]) -> bytes:
    import hashlib

    digest: Any = xxhash.xxh3_128()
    for path in files:
        with open(path, "rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return bytes(digest.digest())


def map_profiles(folder: Path) -> tuple[Rows, Array]:
    """A folder's vectors and their numbers, mapped into memory."""
    numbers = np.asarray(np.memmap(folder / "numbers", "<i8", "r"))
    return numbers, np.asarray(np.memmap(folder / "profiles", "<f4", "r")).reshape(len(numbers), -1)


class InvertedFile:
    """An inverted file, open for searching."""

    def __init__(self, folder: Path, saved: dict[str, Any]) -> None:
        import faiss

        files = _files(folder, saved)
        self._descriptors = [self._keep_open(path) for path in files]
        self._as_loaded = _stamps(self._descriptors)
        self.next_row, self.probes = saved["next_row"], saved["probes"]
        self.numbers, self.vectors = map_profiles(folder)
        self._has_gaps = int(self.numbers[-1]) >= len(self.numbers)
        self.extras: Array | None = None
        if folder / EXTRAS in files:
            self.extras = np.asarray(np.memmap(folder / EXTRAS, np.int8, "r")).reshape(len(self.numbers), -1)
        self.index: Any = faiss.read_index(str(folder / "lists.faiss"), faiss.IO_FLAG_MMAP_IFC)
        self.list_count: int = self.index.nlist  # type: ignore[attr-defined]

    @classmethod
    def load(cls, folder: Path, saved: dict[str, Any]) -> "InvertedFile | None":
        """The file that the store remembers as `saved`, or None if it can't be trusted."""
        try:
            if is_present(folder, saved):
                return cls(folder, saved)
            cause = "it is missing or altered, and the next write makes it again"
        except (OSError, RuntimeError, TypeError) as error:  # replaced meanwhile, or faiss can't name it
            cause = str(error)
        log.warning("searching exactly, and more slowly, without the inverted file in %s: %s", folder, cause)
        return None

    def untouched(self) -> bool:
        """Whether its files are as they were loaded. Reading a cut file's mapping would be a signal."""
        return _stamps(self._descriptors) == self._as_loaded

    def _keep_open(self, path: Path) -> int:
        """Every query asks after the file, which is several times quicker by descriptor than by path."""
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor).atexit = False  # A thread may outlive the main one.
        return descriptor

    def places_of(self, numbers: Any) -> Any:
        """Where these numbers stand among its own. Until an entry is removed, each is its own place."""
        return self.numbers.searchsorted(numbers) if self._has_gaps else numbers

    def candidates(self, queries: Array, count: int, bitmap: Array | None, share: float) -> Array:
        """For each query, the places of about its `count` nearest among those that `bitmap` allows.

        Those are a `share` of all, and many more than `count`. The fewer they are, the more lists are probed.
        """
        filling = 3 * max(count, SAME_LISTS_UP_TO) * self.list_count / len(self.numbers)
        return self._search(queries, count + SPARE, bitmap, math.ceil(max(self.probes, filling) / share))

    def _search(self, queries: Array, count: int, bitmap: Array | None, probes: int) -> Array:
        """The places of `count` vectors for each query. One whose lists hold fewer probes more of them."""
        import faiss

        probes = min(probes, self.list_count)
        if bitmap is None:
            parameters = _probing(probes)
        else:
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            parameters = faiss.SearchParametersIVF(nprobe=probes, sel=selector)  # type: ignore[call-arg]
        places = serial_faiss(self.index.search, queries, count, params=parameters)[1]
        short = [at for at, last in enumerate(places[:, -1].tolist()) if last < 0]
        if short and probes < self.list_count:
            places[short] = self._search(queries[short], count, bitmap, 4 * probes)
        return places


@lru_cache
def _probing(lists: int) -> Any:
    """faiss's parameters for an unfiltered search. Making them takes a tenth as long as searching."""
    import faiss

    return faiss.SearchParametersIVF(nprobe=lists)  # type: ignore[call-arg]
