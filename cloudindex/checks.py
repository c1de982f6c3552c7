"""Checks on what callers pass, made before anything is read or written."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cloudindex.errors import ArgumentError

T = TypeVar("T")

MAX_ID_LENGTH = 32_768
MAX_METADATA_SIZE = 1 << 20  # characters and values
MAX_METADATA_DEPTH = 32


def check_integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise ArgumentError(f"{name} must be a whole number of at least {least}; got {value!r}")
    return int(value)


def check_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not value >= 0:
        raise ArgumentError(f"{name} must be a number of at least 0; got {value!r}")
    return float(value)


def check_choice(name: str, value: T, choices: Collection[str]) -> T:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value


def check_iterable(name: str, values: Any) -> Iterable[Any]:
    """A lone string would otherwise pass as a list of its letters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ArgumentError(f"{name} must be a list; got {type(values).__name__}")
    return values


def check_list(name: str, values: Any) -> list[Any]:
    return list(check_iterable(name, values))


def check_path(name: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fsdecode(path):
        raise ArgumentError(f"{name} must be a path, as a str or an os.PathLike; got {path!r}")
    return Path(os.path.abspath(os.path.expanduser(os.fsdecode(path))))


def check_id(id: Any) -> str:
    if not isinstance(id, str) or not 0 < len(id) <= MAX_ID_LENGTH:
        raise ArgumentError(f"an id is a string of 1 to {MAX_ID_LENGTH} characters; got {id!r:.80}")
    return str(id)


def check_metadata(metadata: Any) -> dict[str, Any]:
    """A copy made of what JSON can hold."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise ArgumentError(f"metadata must be a dict; got {type(metadata).__name__}")
    return plain(metadata, "metadata")


def plain(value: Any, name: str) -> Any:
    size = 0

    def copy(value: Any, name: str, depth: int) -> Any:
        nonlocal size
        size += 1 + (len(value) if isinstance(value, str) else 0)
        if size > MAX_METADATA_SIZE or depth > MAX_METADATA_DEPTH:
            raise ArgumentError(f"{name:.80} passes the limit of 1 MB and {MAX_METADATA_DEPTH} levels")
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if value is None or isinstance(value, str) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, int) and -(2**63) <= value < 2**64:
            return value
        if isinstance(value, list | tuple):
            return [copy(each, name, depth + 1) for each in value]
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {
                copy(key, name, depth): copy(each, f"{name}[{key!r}]", depth + 1)
                for key, each in value.items()
            }
        raise ArgumentError(
            f"{name} can't hold {value!r:.80}: use strings (dates too, in ISO 8601), finite 64-bit numbers, "
            "booleans, None, lists, and dicts with string keys"
        )

    return copy(value, name, 0)
