"""Checks on what callers pass, made before anything is read or written."""

import math
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cloudindex.errors import ArgumentError, shown

T = TypeVar("T")

MAX_ID_LENGTH = 32_768  # the longest path on any system
MAX_PATH_LENGTH = 4096  # of a folder that a caller names: Linux opens none longer
MAX_METADATA_SIZE = 1 << 20  # characters and values
MAX_METADATA_DEPTH = 32  # far from where msgpack and JSON give up


def check_integer(name: str, value: Any, least: int) -> int:
    """The argument called `name` as an int, if it is a whole number from `least` up that fits 64 bits."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or not least <= int(value) < 2**63:
        raise ArgumentError(f"{name} must be a whole number of at least {least}; got {shown(value)}")
    return int(value)


def check_number(name: str, value: Any) -> float:
    """The argument called `name` as a float, if it is a number from 0 up. Infinity counts."""
    is_real = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not is_real or not value >= 0 or (isinstance(value, int) and value > sys.float_info.max):
        raise ArgumentError(f"{name} must be a number of at least 0; got {shown(value)}")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    """The argument called `name`, if it is a truth value. A string such as "no" would pass for True."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise ArgumentError(f"{name} must be True or False; got {shown(value)}")
    return bool(value)


def check_choice(name: str, value: T, choices: Collection[str]) -> T:
    """The argument called `name`, if it is one of these strings."""
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}; got {shown(value)}")
    return value


def check_iterable(name: str, values: Any) -> Iterable[Any]:
    """The argument called `name`, if it has items. A string would pass for its letters, so it is refused."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ArgumentError(f"{name} must be a list; got {type(values).__name__}")
    return values


def check_list(name: str, values: Any) -> list[Any]:
    """As `check_iterable`, read into a list."""
    return list(check_iterable(name, values))


def check_path(name: str, path: Any) -> Path:
    """The argument called `name` as an absolute path, with `~` expanded."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fsdecode(path):
        raise ArgumentError(f"{name} must be a path, as a str or an os.PathLike; got {shown(path)}")
    if len(os.fspath(path)) > MAX_PATH_LENGTH:
        raise ArgumentError(f"{name} must be a path of up to {MAX_PATH_LENGTH} characters; got {shown(path)}")
    return Path(os.path.abspath(os.path.expanduser(os.fsdecode(path))))


def check_id(id: Any) -> str:
    """An id as a plain str, if it is one that an index can hold."""
    if not isinstance(id, str) or not 0 < len(id) <= MAX_ID_LENGTH:
        raise ArgumentError(f"an id is a string of 1 to {MAX_ID_LENGTH} characters; got {shown(id)}")
    return str(id)


def check_metadata(metadata: Any) -> dict[str, Any]:
    """A copy of an image's metadata, as `plain` makes it. None stands for no fields."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise ArgumentError(f"metadata must be a dict; got {type(metadata).__name__}")
    return plain(metadata, "metadata")


def plain(value: Any, name: str) -> Any:
    """A copy of a value that is made only of what JSON can hold. numpy's dates become ISO 8601 strings."""
    size = 0

    def copy(value: Any, name: str, depth: int) -> Any:
        nonlocal size
        size += 1 + (len(value) if isinstance(value, str) else 0)
        to_come = value.size if isinstance(value, np.ndarray) else 0
        if size + to_come > MAX_METADATA_SIZE or depth > MAX_METADATA_DEPTH:
            raise ArgumentError(f"{name:.80} passes the limit of 1 MB and {MAX_METADATA_DEPTH} levels")
        if isinstance(value, np.generic | np.ndarray):
            value = _from_numpy(value)
        if value is None or isinstance(value, str) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, int) and -(2**63) <= value < 2**64:
            return value
        if isinstance(value, list | tuple):
            return [copy(each, name, depth + 1) for each in value]
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {
                copy(key, name, depth): copy(each, f"{name}[{key[:80]!r}]", depth + 1)
                for key, each in value.items()
            }
        raise ArgumentError(
            f"{name:.200} can't hold {shown(value)}: use strings (dates too, in ISO 8601), finite 64-bit "
            "numbers, booleans, None, lists, and dicts with string keys"
        )

    return copy(value, name, 0)


def _from_numpy(value: Any) -> Any:
    """numpy's value as Python's. Its `tolist` alone would make integers of some dates and durations."""
    if value.dtype.kind not in "mM":
        return value.tolist()
    if value.ndim:
        return list(value)
    if value.dtype.kind == "m" or np.isnat(value):
        return value  # which the caller refuses
    text = str(np.datetime_as_string(value))
    return text.rstrip("0").rstrip(".") if "." in text else text
