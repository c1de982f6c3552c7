"""The bytes of one transaction. Every value is checked against its checksum as it is read."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cloudindex.store.folder import damaged
from cloudindex.store.probe import CHECKSUM_BYTES, checksum


class Tables:
    def __init__(self, path: Path, transaction: Any) -> None:
        self.path, self.transaction = path, transaction

    def get(self, key: bytes) -> memoryview | None:
        value = self.transaction.get(key)
        return None if value is None else self._checked(key, value)

    def require(self, key: bytes) -> memoryview:
        """The value of a key that a sound index has."""
        value = self.transaction.get(key)
        if value is None:
            raise self._missing(key)
        return self._checked(key, value)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The values of many small records, with None for those that are missing.

        Unlike a `get` for each, this does not hand the GIL to other threads between one and the next.
        """
        found = {}
        for key, value in self.transaction.cursor().getmulti(keys):
            found[key] = payload = value[:-CHECKSUM_BYTES]
            if checksum(key, payload) != value[-CHECKSUM_BYTES:]:
                raise self._altered(key)
        return list(map(found.get, keys))

    def require_many(self, keys: Sequence[bytes]) -> list[bytes]:
        """The values of many small records that a sound index has."""
        payloads: list[Any] = self.get_many(keys)
        if None in payloads:
            raise self._missing(keys[payloads.index(None)])
        return payloads

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        """The rest of each key that has this prefix, with its value, in order from `prefix + start`."""
        cursor = self.transaction.cursor()
        if cursor.set_range(prefix + start):
            for key, value in cursor:
                payload = self._checked(key, value)  # first, lest an altered key pass for the table's end
                if not key.startswith(prefix):
                    return
                yield key[len(prefix) :], payload

    def _checked(self, key: bytes, value: bytes) -> memoryview:
        payload = memoryview(value)[:-CHECKSUM_BYTES]
        if checksum(key, payload) != value[-CHECKSUM_BYTES:]:
            raise self._altered(key)
        return payload

    def _missing(self, key: bytes) -> Exception:
        return damaged(self.path, f"record {key.hex()} is missing")

    def _altered(self, key: bytes) -> Exception:
        return damaged(self.path, f"record {key[:24].hex()} fails its checksum")
