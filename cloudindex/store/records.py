"""The values that the store keeps.

A *source* is a folder that the index follows. A *file* is what one id was given: a file of a source, or
an image from `add`. An *entry* is what a search can find: a file's whole picture, or one of its pages or
tiles. Each entry has a *row*, a number that is never used twice, and a file's rows are consecutive.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from cloudindex.arrays import Array
from cloudindex.boxes import PixelBox

Fields: TypeAlias = dict[str, Any]
# A file's size, the times of its last write and change, and the edition of the readers that saw it so.
Stamp: TypeAlias = tuple[int, int, int, int]
# What users set on a file, under "", and on its parts, under the suffixes of their ids.
UserFields: TypeAlias = dict[str, Fields]


class Space(NamedTuple):
    """A set of vectors that queries search. Vector number `row * per_entry + n` is an entry's nth."""

    name: str
    table: bytes
    per_entry: int = 1
    per_block: int = 128  # vectors in a record. A write rewrites one, so wide vectors get fewer.
    fitted: bool = True  # whether each generation has its own
    cosine: bool = False  # whether it is compared by cosine, whatever the method
    far_queries: bool = False  # whether its queries are unlike all of its vectors, as texts are


IMAGE_SPACE = Space("image", b"p")
WINDOW_SPACE = Space("windows", b"q", per_entry=10)  # the whole picture, and then its nine windows
TEXT_SPACE = Space("text", b"t", per_block=16, fitted=False, cosine=True, far_queries=True)
SPACES = {space.name: space for space in (IMAGE_SPACE, WINDOW_SPACE, TEXT_SPACE)}


class Source(NamedTuple):
    """A folder that the index follows. The one without a name has the name ""."""

    name: str
    root: str
    exclude: Sequence[str] = ()
    drives: Sequence[str] = ()  # the ids of its links and mount points, which may be unplugged

    @property
    def prefix(self) -> str:
        """What its files' ids start with."""
        return self.name + "/" if self.name else ""

    def path_of(self, id: str) -> str:
        return f"{self.root.rstrip(os.sep)}{os.sep}{id[len(self.name) + 1 :] if self.name else id}"


@dataclass
class State:
    """The one record that every commit rewrites."""

    format: int
    recipe: dict[str, Any]
    spaces: list[str]
    count: int = 0  # of entries
    next_row: int = 0
    features: dict[str, int] = field(default_factory=dict)  # how many each channel's clouds have
    generation: int = 0
    fit_digest: bytes = b""  # tells a fit from that of another index put at the same path
    fitted_count: int = 0
    changes: int = 0  # entries added and removed since the fit
    provisional: bool = False  # whether the fit was made partway through a build
    frozen: bool = False
    # While later writes are to go on filling the next generation: the first row that it lacks.
    staged_until: int | None = None
    staged_changes: int = 0  # those of `changes` that came before that generation's fit was learnt
    sources: dict[str, Source] = field(default_factory=dict)
    inverted_files: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the name of the space
    rebuilt_from: str | None = None  # the index that `rebuild` fills this one from


class File(NamedTuple):
    id: str
    digest: bytes  # of its bytes, pixels or points
    size: Sequence[int] | None  # the upright width and height of its first page; None for a cloud
    found: Fields  # the metadata that sync read from it
    fields: Fields  # the metadata that users set, which outlives it
    source: str | None = None  # None if it came from `add`
    path: str | None = None  # if it was given to `add` as a path
    stamp: Stamp | None = None  # how it stood when it was read
    parts: int = 0  # its pages and tiles; 0 if it is one whole picture
    row: int = -1  # its first, once it is stored

    @property
    def rows(self) -> range:
        return range(self.row, self.row + max(self.parts, 1))


class Part(NamedTuple):
    """A page of a file, a tile, or a tile of a page."""

    page: int | None
    box: Sequence[int] | None
    size: Sequence[int]  # of the whole page
    fields: Fields  # what users set on this part alone
    file_row: int = -1

    @property
    def suffix(self) -> str:
        """What its id adds to its file's."""
        page = "" if self.page is None else f"#page={self.page}"
        return page + (f"#tile={self.box[0]},{self.box[1]}" if self.box else "")


class Entry(NamedTuple):
    row: int
    file: File
    part: Part | None = None

    @property
    def id(self) -> str:
        return self.file.id + self.part.suffix if self.part else self.file.id

    @property
    def metadata(self) -> Fields:
        metadata = self.file.found | self.file.fields
        return metadata | self.part.fields if self.part else metadata

    @property
    def size(self) -> tuple[int, int] | None:
        """The upright width and height of its whole page."""
        size = self.part.size if self.part else self.file.size
        return (size[0], size[1]) if size else None

    @property
    def page(self) -> int | None:
        return self.part.page if self.part else None

    @property
    def tile(self) -> PixelBox | None:
        box = self.part.box if self.part else None
        return (box[0], box[1], box[2], box[3]) if box else None

    @property
    def extent(self) -> PixelBox:
        """What it covers of its page: its tile, or all of it. Empty for an entry without a size."""
        return self.tile or (0, 0, *(self.size or (0, 0)))


class Windows(NamedTuple):
    models: Array
    preview: bytes  # a small JPEG, for finding where a crop lies


class Description(NamedTuple):
    """All that is stored of an entry's pixels. No fit has touched it, so a re-fit decodes nothing."""

    models: Mapping[str, Array]  # by channel
    signature: bytes | None = None
    windows: Windows | None = None


class Encoding(NamedTuple):
    """What a generation derives from an entry's description."""

    vectors: Mapping[Space, Array]  # each shaped (space.per_entry, width)
    references: Mapping[str, Array] | None = None  # for direct ranking, where they are slow to compute
    details: Array | None = None  # int8, for re-ordering the first hits


class Failure(NamedTuple):
    """A file that could not be indexed."""

    id: str
    source: str | None
    reason: str | None  # None for a file that is plainly not an image
    stamp: Stamp | None  # None if it should be tried again even if unchanged


class Kept(NamedTuple):
    """Users' fields from a file that sync removed or replaced."""

    id: str
    path: str | None
    digest: bytes  # NO_DIGEST if only the path can claim them
    row: int
    fields: UserFields
    edited: bool = False  # whether the file changed in place, and so went on with these fields


NO_DIGEST = bytes(16)
