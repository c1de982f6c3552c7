"""Converted networks, kept in the user's cache.

Converting a network gives its *parts*: named arrays, such as the bytes of a graph or a block of a table.
They lie in one `.npz` file, from which each is read alone and under its own checksum.
"""

import importlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import xxhash

from cloudindex.arrays import Array
from cloudindex.errors import StorageError, UnavailableError
from cloudindex.networks.network import Network
from cloudindex.networks.weights import check, chosen_folder, locate
from cloudindex.threads import process_lock

logger = logging.getLogger(__name__)

_unsaved: dict[Network, dict[str, Array]] = {}  # conversions that the cache would not take
_checked: set[Path] = set()  # the marks of `_check_folder`, for a cache that would not take them


def fetch(network: Network, weights: str | None = None) -> Path:
    """Download and convert a network now, unless the cache holds all of it undamaged.

    `weights` names a folder to read its files from, in place of Hugging Face. The result is the path
    of the converted file. Raises `StorageError` if that can't be written.
    """
    with needing_extra(network):
        read_parts(network, None, weights)
        if network in _unsaved:
            try:
                _save(cache_file(network), _unsaved[network])
            except OSError as error:
                raise StorageError(_unwritable(network, error)) from error
        return cache_file(network)


def read_parts(network: Network, names: Sequence[str] | None, weights: str | None) -> list[Array]:
    """The named parts of a network, or all of them. It is converted first if the cache lacks them."""
    with needing_extra(network):
        folder = chosen_folder(weights)
        if folder is not None:
            _check_folder(network, folder)
        found = _read(network, names)
        if found is None:
            with process_lock("conversion"), _alone_among_processes(network):
                found = _read(network, names)  # Another may have converted it while we waited.
                if found is None:
                    parts = _convert(network, folder)
                    found = [parts[name] for name in names or parts]
        return found


def cache_file(network: Network) -> Path:
    """Where the converted network is kept: under CLOUDINDEX_CACHE, or else in the user's cache folder."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("CLOUDINDEX_CACHE") or user_cache_path("cloudindex")).expanduser()
    return folder / f"{network.name}-{network.sha256[:12]}-{network.conversion}.npz"


@contextmanager
def needing_extra(network: Network) -> Iterator[None]:
    """Turn a failed import into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise UnavailableError.extra(network.extra, f"running the network {network.name}") from error


def _read(network: Network, names: Sequence[str] | None) -> list[Array] | None:
    if network in _unsaved:
        return [_unsaved[network][name] for name in names or _unsaved[network]]
    path = cache_file(network)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            return [saved[name] for name in names or saved]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except MemoryError:
        raise
    except Exception as error:  # Damage shows as an error of zipfile, of numpy, or of Python's own parser.
        logger.warning("can't read %s (%s), so it will be made again", path, error)
        return None


def _convert(network: Network, folder: Path | None) -> dict[str, Array]:
    converter = importlib.import_module(network.converter)  # A missing extra shows before the download.
    files = locate(network, folder)
    if folder is None:
        check(network, files)
    logger.info("converting %s into %s", network.name, cache_file(network))
    parts = converter.convert(files)
    try:
        _save(cache_file(network), parts)
    except OSError as error:
        logger.warning("%s. Until then, each process converts it again.", _unwritable(network, error))
        _unsaved[network] = parts
    return parts


def _save(path: Path, parts: dict[str, Array]) -> None:
    """Write the file beside its place and then move it there, so that no reader sees half of it."""
    import shutil
    import tempfile

    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{path.stem}-staging-"
    for abandoned in path.parent.glob(prefix + "*"):  # by a process that was killed
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as staging:
        np.savez(Path(staging, path.name), **parts)  # type: ignore[arg-type]
        os.replace(Path(staging, path.name), path)


def _unwritable(network: Network, error: OSError) -> str:
    return (
        f"can't write {cache_file(network)} ({error.strerror}): "
        "set CLOUDINDEX_CACHE to a writable folder with room for it"
    )


@contextmanager
def _alone_among_processes(network: Network) -> Iterator[None]:
    """Lock the cache against other processes, which would each need a conversion's memory."""
    from filelock import FileLock

    with ExitStack() as held:
        try:
            held.enter_context(FileLock(cache_file(network).with_suffix(".lock")))
        except OSError as error:
            logger.info("converting %s without a lock on the cache (%s)", network.name, error)
        yield


def _check_folder(network: Network, folder: Path) -> None:
    """Refuse a folder of other weights, even when the cache makes it needless.

    Hashing takes seconds, so files that pass leave a mark, which holds until one of them changes.
    """
    files = locate(network, folder)
    stamps = [(os.path.abspath(path), _stamp(path)) for path in files.values()]
    key = xxhash.xxh3_128_hexdigest(ascii((stamps, sorted(network.files.values()))).encode())
    mark = cache_file(network).parent / "checked" / key
    if mark in _checked or os.path.exists(mark):
        return
    check(network, files)
    _checked.add(mark)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:
        logger.info("can't write %s (%s), so each process hashes %s again", mark, error.strerror, folder)


def _stamp(path: Path) -> tuple[int, int] | None:
    """The file's size and time of change, or None if `check` is to report it as unreadable."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
