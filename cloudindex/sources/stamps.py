"""Telling whether a file has changed: cheaply by its stamp, and for certain by its digest."""

import os
import time
from contextlib import suppress
from datetime import datetime
from typing import IO, Any

import numpy as np
import xxhash
from PIL import Image

from cloudindex.clouds.cloud import Cloud
from cloudindex.images.edition import edition
from cloudindex.images.files import as_image_errors, open_bytes
from cloudindex.images.readers.memory import image_page
from cloudindex.store.records import Stamp

_LIMIT = 2**63 - 1  # nanoseconds that a record can hold. Windows' zero time, in 1601, lies beyond.
# How far apart two writes must be to get different times: on FAT and the like, and on other file systems.
_COARSE_TICK, _FINE_TICK = 2.0, 0.012
_USUAL_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I", "I;16", "F")  # which the values and palette imply


def stamp_of(status: os.stat_result, readers: int) -> Stamp:
    """A file's stamp, as this edition of the readers sees it."""
    written, changed = status.st_mtime_ns, status.st_ctime_ns
    return (
        status.st_size,
        written if abs(written) < _LIMIT else _LIMIT,
        changed if abs(changed) < _LIMIT else _LIMIT,
        readers,
    )


def stamp_before_reading(path: str) -> Stamp:
    """The stamp of a file that is about to be read.

    A second write in the same tick of the file system's clock would not change it, so this waits for
    that tick to pass.
    """
    with as_image_errors():
        status = os.stat(path)
    tick = _COARSE_TICK if status.st_ctime_ns % 10_000_000 == 0 else _FINE_TICK
    if -tick < (age := time.time() - status.st_ctime) < tick:
        time.sleep(tick - age)
    return stamp_of(status, edition())


def is_untouched(before: Stamp | None, now: Stamp) -> bool:
    """Whether two stamps show one state of a file, whichever readers saw it."""
    return before is not None and tuple(before[:3]) == now[:3]


def date_of(stamp: Stamp | None) -> str | None:
    """When a file was last written, in local time and ISO 8601."""
    if stamp and stamp[1] != _LIMIT:
        with suppress(OverflowError, OSError, ValueError):  # Windows has no local time before 1970.
            return datetime.fromtimestamp(stamp[1] // 10**9).isoformat()
    return None


def digest_of(file: IO[bytes]) -> bytes:
    """The hash by which content is recognised under any name."""
    digest = xxhash.xxh3_128()
    with as_image_errors():
        file.seek(0)
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.digest()


def digest_at(path: str) -> bytes:
    """The digest of the file at a path."""
    with open_bytes(path) as file:
        return digest_of(file)


def digest_of_values(image: Any) -> bytes:
    """The digest of an image that is not encoded: an array, a PIL image or a Cloud."""
    meaning = _meaning_of(image) if isinstance(image, Image.Image) else (None,)
    array: Any = np.ascontiguousarray(image.points if isinstance(image, Cloud) else image)
    seed = xxhash.xxh3_64_intdigest(repr((array.shape, array.dtype, *meaning)).encode())
    return xxhash.xxh3_128_digest(array, seed)


def _meaning_of(image: Image.Image) -> tuple[Any, ...]:
    """What decides how a PIL image's values look. A plain one has the digest of its array."""
    notes, clear = image_page(image).notes, image.info.get("transparency")
    usual = notes.orientation == 1 and not notes.icc_profile and clear is None and image.mode in _USUAL_MODES
    others = () if usual else (image.mode, notes.orientation, notes.icc_profile, clear)
    return image.getpalette(), *others
