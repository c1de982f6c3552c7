"""The items of an AVIF file: its pictures, its Exif and so on, and their properties (ISO/IEC 23008-12)."""

import io
from typing import IO

from cloudindex.images.files import length_of, read_at
from cloudindex.images.readers.boxes import Span, boxes


class Items:
    """The tables of a file's `meta` box. A file that has only an animation has none."""

    def __init__(self, file: IO[bytes]) -> None:
        meta = dict(boxes(file)).get(b"meta")
        self._file, self._tables = file, dict(boxes(file, _after(4, meta))) if meta else {}
        self._main = int.from_bytes(self._read(b"pitm")[4:]) if b"pitm" in self._tables else None

    def properties(self, name: bytes) -> list[bytes]:
        """The content of each property with this name that the main picture has."""
        if self._main is None:
            return []
        tables = dict(boxes(self._file, self._tables[b"iprp"]))
        numbers = _property_numbers(read_at(self._file, *tables[b"ipma"]), self._main)
        listed = enumerate(boxes(self._file, tables[b"ipco"]), 1)
        return [read_at(self._file, *span) for at, (its, span) in listed if its == name and at in numbers]

    def content(self, kind: bytes) -> bytes:
        """The bytes of the first item of this kind, or none."""
        if b"iinf" not in self._tables:
            return b""
        for _, span in boxes(self._file, _after(8 if self._read(b"iinf")[0] else 6, self._tables[b"iinf"])):
            entry = read_at(self._file, *span)
            end = 8 if entry[0] == 3 else 6  # of the item's number, which two other bytes follow
            if entry[end + 2 : end + 6] == kind:
                return self._bytes_of(int.from_bytes(entry[4:end]))
        return b""

    def _bytes_of(self, item: int) -> bytes:
        """Follow the `iloc` box, whose heading gives the widths of its fields."""
        table = io.BytesIO(self._read(b"iloc"))

        def field(width: int) -> int:
            if len(content := table.read(width)) < width:
                raise ValueError("the table of items is cut short")
            return int.from_bytes(content)

        version = field(4) >> 24
        (offset_width, length_width), (base_width, index_width) = divmod(field(1), 16), divmod(field(1), 16)
        number_width = 4 if version == 2 else 2
        for _ in range(field(number_width)):
            number, is_in_meta, _source = field(number_width), field(2 if version else 0) == 1, field(2)
            start = field(base_width) + (self._tables[b"idat"].start if is_in_meta else 0)
            skipped, pieces = index_width if version else 0, field(2)
            if number == item:  # Only pictures are written in several pieces.
                field(skipped)
                start += field(offset_width)
                return read_at(self._file, start, min(field(length_width), length_of(self._file)))
            table.seek(pieces * (skipped + offset_width + length_width), io.SEEK_CUR)
        return b""

    def _read(self, table: bytes) -> bytes:
        return read_at(self._file, *self._tables[table])


def _after(count: int, span: Span) -> Span:
    return Span(span.start + count, span.length - count)


def _property_numbers(table: bytes, item: int) -> list[int]:
    """The properties that an `ipma` box gives to an item. The top bit of each is a flag."""
    item_bytes, number_bytes, position = 4 if table[0] else 2, 2 if table[3] & 1 else 1, 8
    while position + item_bytes < len(table):
        start = position + item_bytes + 1
        end = start + table[start - 1] * number_bytes
        if int.from_bytes(table[position : start - 1]) == item:
            flag = 1 << (8 * number_bytes - 1)
            return [
                int.from_bytes(table[at : at + number_bytes]) % flag for at in range(start, end, number_bytes)
            ]
        position = end
    return []
