"""The files under a folder, each real file once."""

import fnmatch
import heapq
import logging
import os
import re
import stat
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from cloudindex.checks import check_path
from cloudindex.errors import FolderError
from cloudindex.images.edition import edition
from cloudindex.images.formats import passes_for_image
from cloudindex.sources.stamps import stamp_of
from cloudindex.store.folder import holds_index
from cloudindex.store.records import Source, Stamp

# What network drives, desktops and archivers leave among pictures.
LITTER = frozenset(
    {"@eaDir", "@Recycle", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information", "__MACOSX"}
    | {"lost+found", "Thumbs.db", "desktop.ini"}
)

log = logging.getLogger(__name__)


@dataclass
class Listing:
    """What a source holds now, by id. The ids of folders and links end in a slash."""

    files: dict[str, Stamp] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # with the reason
    drives: list[str] = field(default_factory=list)  # linked folders and mount points
    dangling: list[str] = field(default_factory=list)  # links to nothing, which may be an unplugged drive


def walk(source: Source, other_roots: Collection[str] = ()) -> Listing:
    """List a source, leaving out hidden names, litter, indexes, and what it excludes.

    Links are followed, unless they lead into one of `other_roots`, whose files have their own ids.
    """
    walker = _Walker(source, other_roots)
    try:
        walker.visit(walker.root, source.prefix)
    except OSError as error:
        raise FolderError(f"can't read the folder {source.root}: {error.strerror}") from None
    while walker.links:  # last, so that a file with a real name in the tree is listed under it
        _, id, link = heapq.heappop(walker.links)
        walker.follow(id, link)
    return walker.listing


def image_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The images under a folder, in order of their names: those that `Index.sync` would try to read.

    A subfolder that can't be read is left out, and logged as a warning.
    """
    source = Source("", str(check_path("folder", folder)))
    listing = walk(source)
    for id, reason in listing.unreadable.items():
        log.warning("%s is left out: %s", source.path_of(id), reason)
    return [Path(path) for path in map(source.path_of, sorted(listing.files)) if passes_for_image(path)]


def excluder(globs: Sequence[str]) -> Callable[[str], bool]:
    """A test of whether any glob matches a relative POSIX path or its last name, in any Unicode form."""
    patterns = (fnmatch.translate(normalize("NFC", glob).removeprefix("./").strip("/")) for glob in globs)
    matches = re.compile("|".join(patterns) or "(?!)").match

    def is_excluded(path: str) -> bool:
        path = normalize("NFC", path)
        return bool(matches(path) or matches(path.rpartition("/")[2]))

    return is_excluded


def is_within(path: str, folder: str) -> bool:
    """Whether a real path is a real folder, or lies under it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


class _Walker:
    def __init__(self, source: Source, other_roots: Collection[str]) -> None:
        self.root, self.prefix = os.path.realpath(source.root), source.prefix
        self.other_roots = [os.path.realpath(root) for root in other_roots]
        self.is_excluded = excluder(source.exclude) if source.exclude else None
        self.readers = edition()
        self.listing = Listing()
        self.links: list[tuple[bool, str, str]] = []  # a heap, folders first
        self.seen: set[str] = set()

    def visit(self, top: str, top_id: str) -> None:
        """List a folder and all under it. Only the failure to read the folder itself raises."""
        pending = self._list(top, top_id)
        while pending:  # not recursion, which would limit how deep folders may be nested
            folder, id = pending.pop()
            try:
                pending += self._list(folder, id)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.listing.unreadable[id] = str(error.strerror)

    def _list(self, folder: str, folder_id: str) -> list[tuple[str, str]]:
        """Note a folder's files and links, and return its subfolders."""
        self.seen.add(folder)
        if folder != self.root and holds_index(folder):
            return []
        with os.scandir(folder) as scan:
            entries = list(scan)
        files, is_excluded, readers = self.listing.files, self.is_excluded, self.readers
        device, subfolders = os.stat(folder).st_dev, []
        for entry in entries:
            name = entry.name
            id = folder_id + name
            if name[0] == "." or name in LITTER or (is_excluded and is_excluded(id[len(self.prefix) :])):
                continue
            try:
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    files[id] = stamp_of(status, readers)
                elif stat.S_ISLNK(status.st_mode):
                    heapq.heappush(self.links, (not os.path.isdir(entry.path), id, entry.path))
                elif stat.S_ISDIR(status.st_mode) and entry.path not in self.seen:
                    if os.lstat(entry.path).st_dev != device:  # On Windows, `status` has no device.
                        self.listing.drives.append(id + "/")
                    subfolders.append((entry.path, id + "/"))
            except FileNotFoundError:
                continue
            except OSError as error:
                self.listing.unreadable[id + "/"] = str(error.strerror)
        return subfolders

    def follow(self, id: str, link: str) -> None:
        target = os.path.realpath(link)
        if target in self.seen or is_within(self.root, target):
            return
        if any(is_within(target, root) or is_within(root, target) for root in self.other_roots):
            return
        try:
            status = os.stat(target)
            if stat.S_ISDIR(status.st_mode):
                self.listing.drives.append(id + "/")
                self.visit(target, id + "/")
            elif stat.S_ISREG(status.st_mode) and not self._is_listed(target):
                self.seen.add(target)
                self.listing.files[id] = stamp_of(status, self.readers)
        except PermissionError as error:
            self.listing.unreadable[id + "/"] = str(error.strerror)
        except OSError:
            if not is_within(target, self.root):  # Within the folder, its target is plainly gone.
                self.listing.dangling.append(id + "/")

    def _is_listed(self, file: str) -> bool:
        folder, name = os.path.split(file)
        return folder in self.seen and not name.startswith(".")
