"""How values become bytes: msgpack with numpy arrays, and raw blocks of vectors."""

import struct
from typing import Any

import msgpack
import numpy as np

from cloudindex.arrays import Array

_ARRAY = 1  # msgpack's code for our one extension type
_LONG_ARRAY = 0xDD  # and for an array whose length follows in four bytes


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_array, unicode_errors="surrogatepass")


def unpack(payload: bytes | memoryview, lists: bool = True) -> Any:
    """The value that `pack` was given. Its sequences come back as lists, or else as tuples."""
    return msgpack.unpackb(payload, ext_hook=_unpack_array, unicode_errors="surrogatepass", use_list=lists)


def unpack_all(payloads: list[bytes]) -> list[Any]:
    """The value of each payload. Small ones take half the time as the items of one array."""
    return unpack(struct.pack(">BI", _LONG_ARRAY, len(payloads)) + b"".join(payloads))


def _pack_array(array: Array) -> msgpack.ExtType:
    header = struct.pack(f"<3sB{array.ndim}I", array.dtype.str.encode(), array.ndim, *array.shape)
    return msgpack.ExtType(_ARRAY, header + array.tobytes())


def _unpack_array(_: int, data: bytes) -> Array:
    return np.ndarray(struct.unpack_from(f"<{data[3]}I", data, 4), data[:3].decode(), data, 4 + 4 * data[3])


def pack_block(numbers: Array, vectors: Array) -> bytes:
    """Numbered vectors as raw bytes, so that reading one of them copies nothing but itself."""
    return struct.pack("<q", len(numbers)) + numbers.astype("<i8").tobytes() + vectors.astype("<f4").tobytes()


def unpack_block(payload: memoryview) -> tuple[Array, Array]:
    [count] = struct.unpack_from("<q", payload)
    vectors = np.frombuffer(payload, "<f4", offset=8 + 8 * count)
    return np.frombuffer(payload, "<i8", count, offset=8), vectors.reshape(count, -1)
