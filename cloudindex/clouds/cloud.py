"""A cloud of local features, and the seam for whatever extracts one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
import xxhash

from cloudindex.arrays import Array, Pixels
from cloudindex.errors import ArgumentError, shown

MAX_FEATURES = 4096  # the widest tokens of common networks
MAX_MAGNITUDE = 1e15  # Squares of sums must stay finite in single precision.

_NAME_IT = "give it a name, as in `extractor.name = 'edges-v1'`"

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Cloud:
    """An image as `points`, shaped (n, features).

    `positions`, shaped (n, 2), optionally holds each point's x and y as shares of the picture's
    width and height. Regions and overlays need them.
    """

    points: Array
    positions: Array | None = None

    def __post_init__(self) -> None:
        try:
            points = np.asarray(self.points, dtype=np.float32)
            positions = None if self.positions is None else np.asarray(self.positions, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"a cloud is an array of numbers shaped (n, features): {error!s:.200}"
            ) from None
        if points.ndim != 2 or points.size == 0 or points.shape[1] > MAX_FEATURES:
            raise ArgumentError(
                f"a cloud is shaped (n, features), with n >= 1 and 1 to {MAX_FEATURES} features; "
                f"got {points.shape}"
            )
        if not np.abs(points).max() <= MAX_MAGNITUDE:
            raise ArgumentError(f"a cloud's points must not be NaN, infinite or beyond {MAX_MAGNITUDE:g}")
        if positions is not None and positions.shape != (len(points), 2):
            raise ArgumentError(f"positions must be shaped ({len(points)}, 2); got {positions.shape}")
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "positions", positions)


class Extractor(Protocol):
    """Turns upright sRGB pixels, shaped (height, width, 3), into a cloud. Called from several threads."""

    def __call__(self, pixels: Pixels, /) -> Cloud | Array: ...


@dataclass(frozen=True)
class Batched:
    """An extractor that is quicker on many pictures at once, and refuses none."""

    many: Callable[[Sequence[Pixels]], list[Cloud]]

    def __call__(self, pixels: Pixels, /) -> Cloud:
        return self.many([pixels])[0]


@lru_cache(maxsize=256)
def grid_positions(rows: int, columns: int) -> Array:
    """The centres of a raster of cells, row by row, as `Cloud.positions`."""
    y, x = (np.indices((rows, columns), dtype=np.float32).reshape(2, -1) + 0.5) / [[rows], [columns]]
    positions = np.stack([x, y], axis=1, dtype=np.float32)
    positions.flags.writeable = False
    return positions


def extractor_name(extractor: Extractor) -> str:
    """The name by which an index knows the caller's extractor again.

    It is the `name` attribute, or else the name of the function or class. A `functools.partial` is named
    by its function and arguments. A lambda has no name of its own, and must be given one.
    """
    if not callable(extractor):
        raise ArgumentError(
            f"an extractor is a callable from pixels to points; got {type(extractor).__name__}"
        )
    if hasattr(extractor, "name"):
        return str(extractor.name)
    if isinstance(extractor, partial):
        arguments = [_spelt(each) for each in extractor.args]
        arguments += [f"{key}={_spelt(each)}" for key, each in sorted(extractor.keywords.items())]
        return f"{extractor_name(extractor.func)}({', '.join(arguments)})"
    if (name := _own_name(extractor)) == "<lambda>":
        raise ArgumentError(f"an index can't tell one lambda from another: use def, or {_NAME_IT}")
    return name


def check_extractor(extractor: Extractor, held: str | None) -> None:
    """Raise unless this is the extractor whose name an index holds."""
    if held in ("partial", "<lambda>") and held == _own_name(extractor) and not hasattr(extractor, "name"):
        log.warning("this index knows its extractor only as %s, so it can't tell if this is the same", held)
    elif (name := extractor_name(extractor)) != held:
        raise ArgumentError(
            f"the index was made with the extractor {held or 'of its preset':.200}, not {name:.200}"
        )


def _own_name(extractor: Extractor) -> str:
    return str(getattr(extractor, "__name__", type(extractor).__name__))


def _spelt(argument: Any) -> str:
    """An argument of a partial, as text that is the same in every process. A long one becomes its hash."""
    if isinstance(argument, np.generic):
        argument = argument.item()
    if argument is None or isinstance(argument, int | float | str | bytes):
        text = repr(argument)
    elif isinstance(argument, list | tuple):
        text = f"[{', '.join(map(_spelt, argument))}]"
    elif isinstance(argument, dict):
        text = _spelt(sorted(argument.items(), key=lambda item: _spelt(item[0])))
    elif isinstance(argument, np.ndarray) and not argument.dtype.hasobject:
        text = f"{argument.dtype}{list(argument.shape)}#{xxhash.xxh3_64_hexdigest(argument.tobytes())}"
    elif isinstance(argument, partial) or (callable(argument) and hasattr(argument, "__name__")):
        text = extractor_name(argument)
    else:
        raise ArgumentError(f"an index can't know a partial again by {shown(argument)}: {_NAME_IT}")
    return text if len(text) <= 60 else "#" + xxhash.xxh3_64_hexdigest(text.encode())
