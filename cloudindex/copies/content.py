"""The things that are compared. A *content* is what one or more files hold, byte for byte."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cloudindex.boxes import PixelBox
from cloudindex.clouds.cloud import Cloud
from cloudindex.copies.signature import joined_signature
from cloudindex.images.files import open_bytes
from cloudindex.images.readers import open_pages
from cloudindex.sources.pixels import is_as_indexed
from cloudindex.sources.stamps import digest_of, digest_of_values
from cloudindex.store.records import File
from cloudindex.store.view import View

# Runs some work on a view of the index: `Store.read`, or a call on a view that is already open.
Read = Callable[[Callable[[View], Any]], Any]


class Holder(NamedTuple):
    """A file that holds a content."""

    file: File
    path: str | None

    @property
    def is_on_disk(self) -> bool:
        """Whether it is at its path, and still as it was indexed."""
        return self.path is not None and is_as_indexed(self.file, self.path)


@dataclass(eq=False)
class Content:
    digest: bytes
    size: Sequence[int] | None  # upright; None for a cloud or a vector
    signature: bytes | None
    holders: list[Holder]
    read: Read | None = None  # for the holders' evidence
    given: Any = None  # the image, if it is not in the index
    page: int | None = None  # if it stands for one page of its file, and not for all

    @property
    def key(self) -> bytes:
        """What verdicts on it are remembered by."""
        return self.digest if self.page is None else self.digest + self.page.to_bytes(4)

    @property
    def area(self) -> int:
        return math.prod(self.size or (0,))

    @property
    def extent(self) -> PixelBox:
        """The whole of it, as a box."""
        width, height = self.size or (0, 0)
        return 0, 0, width, height

    @cached_property
    def on_disk(self) -> list[Holder]:
        return [holder for holder in self.holders if holder.is_on_disk]

    def image(self) -> Any:
        """What its pixels can be decoded from: the image as given, a path, or evidence. Else None."""
        if self.given is not None:
            return self.given
        if self.on_disk:
            return self.on_disk[0].path
        if self.read is None or self.page:
            return None
        return self.read(lambda view: next(filter(None, (view.evidence(h.file) for h in self.holders)), None))


def contents_of(view: View, read: Read) -> list[Content]:
    """Every content of the index, with the files that hold it."""
    contents: dict[bytes, Content] = {}
    for file in view.files():
        if content := contents.get(file.digest):
            content.holders.append(Holder(file, view.path_of(file)))
        else:
            contents[file.digest] = stored_content(view, file, read)
    return list(contents.values())


def stored_content(view: View, file: File, read: Read | None, page: int | None = None) -> Content:
    """A file's content, or one page of it."""
    holders = [Holder(file, view.path_of(file))]
    if not file.parts:
        return Content(file.digest, file.size, view.signature(file.row), holders, read)
    start = bisect_left(file.rows, page or 0, key=lambda row: view.entry(row).page or 0)
    onwards = (view.entry(row) for row in file.rows[start:])
    entries = list(takewhile(lambda entry: (entry.page or 0) == (page or 0), onwards))
    size = entries[0].size or (1, 1)
    tiles = [(entry.tile, view.signature(entry.row) or b"") for entry in entries if entry.tile]
    signature = joined_signature(size, tiles) if tiles else view.signature(entries[0].row)
    return Content(file.digest, size, signature, holders, read, page=page)


def outside_content(image: Any, signature: bytes | None) -> Content:
    """The content of an image that is not in the index."""
    if isinstance(image, Cloud | np.ndarray | Image.Image):
        digest = digest_of_values(image)
    else:
        with open_bytes(image) as file:
            digest = digest_of(file)
    if signature is None:
        return Content(digest, None, None, [])
    with open_pages(image) as pages:
        return Content(digest, pages[0].upright_size, signature, [], given=image)
