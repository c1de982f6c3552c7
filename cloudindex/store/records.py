"""What the store keeps, the keys it keeps it under, and how values become bytes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgpack
import numpy as np
import xxhash

from cloudindex.arrays import Array

# The first byte of a key names its table.
STATE = b"S"
IDS = b"i"  # + hash of (seed, id): the image's row. Key order is therefore a random draw.
ENTRIES = b"e"  # + row
DESCRIPTIONS = b"z"  # + row. It is the last table, so its records are appended, which fills their pages.
WINDOWS = b"w"  # + row
COLUMNS = b"c"  # + hash of a name + block: one field of many rows
FAILURES = b"f"  # + hash of (seed, id)
GENERATIONS = b"g"  # + generation + one of the following
FIT = b"f"
REFERENCES = b"r"  # + row
WHOLE, PARTS = b"p", b"q"  # + block: the profiles of whole images, and of their windows
REMOVED = b"x"  # + row: gone since a derived file was made

PROFILE_BLOCK, COLUMN_BLOCK = 128, 256
WINDOWS_PER_IMAGE = 10
PROFILES_PER_IMAGE = {WHOLE: 1, PARTS: WINDOWS_PER_IMAGE}
ID_COLUMN, STAMP_COLUMN = "id", "stamp"
_ARRAY = 1


@dataclass
class State:
    recipe: dict[str, Any]
    count: int = 0
    next_row: int = 0  # Rows are never used twice, so a derived file covers all those below some row.
    features: list[int] = field(default_factory=list)  # of each channel's clouds
    generation: int = 0
    fit_digest: bytes = b""  # tells a fit from that of another index put at the same path
    fitted_count: int = 0
    changes: int = 0  # images added and removed since the fit
    provisional: bool = False  # whether the fit was made partway through a build
    frozen: bool = False
    root: str | None = None
    exclude: list[str] = field(default_factory=list)
    drives: list[str] = field(default_factory=list)
    derived: dict[bytes, dict[str, Any]] = field(default_factory=dict)  # by WHOLE or PARTS


class Entry(NamedTuple):
    id: str
    metadata: dict[str, Any]
    size: tuple[int, int] | None  # None for a cloud
    digest: bytes  # of the file, pixels or points
    synced: bool  # whether the id is a path under the root
    path: str | None = None  # of a file that was given to `add`


class Description(NamedTuple):
    """All that a re-fit needs of an image."""

    models: list[Array]  # one for each channel
    signature: bytes | None


class Windows(NamedTuple):
    models: Array
    preview: bytes  # a small JPEG, for finding where a crop lies


class Encoding(NamedTuple):
    """What a generation derives from an image."""

    profile: Array
    window_profiles: Array | None
    references: Sequence[Array] | None


class Failure(NamedTuple):
    id: str
    reason: str | None  # None for a file that is plainly something else
    stamp: tuple[int, int, int] | None  # None if it should be tried again even if unchanged
    metadata: dict[str, Any]  # of the image that it was, kept until the file is mended


def number(value: int) -> bytes:
    return value.to_bytes(5, "big")


def generation_key(generation: int, table: bytes = b"") -> bytes:
    return GENERATIONS + number(generation) + table


def id_hash(seed: int, id: str) -> bytes:
    return xxhash.xxh3_128_digest(id.encode("utf-8", "surrogatepass"), seed)


def column_key(name: str) -> bytes:
    return COLUMNS + id_hash(0, name)


def metadata_column(field: str) -> str:
    return "." + field


def column_values(value: Any) -> list[Any]:
    """What a filter can match in a metadata value. Truth values are kept apart from 0 and 1."""
    values = value if isinstance(value, list) else [value]
    return [
        bytes([each]) if isinstance(each, bool) else each
        for each in values
        if not isinstance(each, dict | list)
    ]


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_array, unicode_errors="surrogatepass")


def unpack(payload: bytes | memoryview, lists: bool = True) -> Any:
    return msgpack.unpackb(payload, ext_hook=_unpack_array, unicode_errors="surrogatepass", use_list=lists)


def _pack_array(array: Array) -> msgpack.ExtType:
    header = struct.pack(f"<3sB{array.ndim}I", array.dtype.str.encode(), array.ndim, *array.shape)
    return msgpack.ExtType(_ARRAY, header + array.tobytes())


def _unpack_array(_: int, data: bytes) -> Array:
    return np.ndarray(struct.unpack_from(f"<{data[3]}I", data, 4), data[:3].decode(), data, 4 + 4 * data[3])


def pack_block(numbers: Array, vectors: Array) -> bytes:
    """Raw, so that reading a profile copies nothing but itself."""
    return struct.pack("<q", len(numbers)) + numbers.astype("<i8").tobytes() + vectors.astype("<f4").tobytes()


def unpack_block(payload: memoryview) -> tuple[Array, Array]:
    [count] = struct.unpack_from("<q", payload)
    vectors = np.frombuffer(payload, "<f4", offset=8 + 8 * count)
    return np.frombuffer(payload, "<i8", count, offset=8), vectors.reshape(count, -1)
