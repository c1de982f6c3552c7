"""An image, however it is given, to upright sRGB pixels at about the size that is needed."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any, TypeAlias

import cv2
import numpy as np
from PIL import Image

from cloudindex.arrays import Array, Pixels
from cloudindex.checks import check_integer
from cloudindex.errors import ArgumentError, ImageError
from cloudindex.images.colour import from_array, plain_mode, to_srgb
from cloudindex.images.formats import check_size, is_plain_tiff, is_planar, open_header
from cloudindex.images.resample import working_size
from cloudindex.threads import process_lock

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | Array

HUGE = 80_000_000  # pixels. These are decoded one at a time, to bound memory on many cores.
ONE_HUGE_IMAGE = "huge image"  # the name of that lock
READ_WHOLE = 32 << 20  # bytes. One read is quicker than many, and a larger file may yet be refused.
MAX_MISSING = 0.1  # the share of a cut JPEG's rows that may be lost

UNSUPPORTED = "damaged, or in a rare encoding: if a viewer opens it, save it again as PNG or JPEG"

_ORIENTATION, _EXIF_DIRECTORY, _DATE_TAKEN, _BITS_PER_SAMPLE = 0x0112, 0x8769, 0x9003, 0x0102
_FLIP = Image.Transpose
_UPRIGHTING = {
    2: _FLIP.FLIP_LEFT_RIGHT,
    3: _FLIP.ROTATE_180,
    4: _FLIP.FLIP_TOP_BOTTOM,
    5: _FLIP.TRANSPOSE,
    6: _FLIP.ROTATE_270,
    7: _FLIP.TRANSVERSE,
    8: _FLIP.ROTATE_90,
}


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Pixels
    size: tuple[int, int]  # the upright original's width and height
    taken: str | None = None  # the Exif date, in ISO 8601


def decode(image: ImageLike, area: float) -> Picture:
    """Reduce by whole factors while at least `area` pixels are left."""
    with as_image_errors():
        if isinstance(image, np.ndarray):
            image = from_array(image)
        if isinstance(image, Image.Image):
            check_size(*image.size)
            image.load()
            return _finish(image, image.size, area)
    with open_bytes(image) as file, as_image_errors():
        return _decode_file(file, area)


def thumbnail(image: ImageLike, side: int = 256) -> Image.Image:
    """The picture as an index sees it, within a square. `info["size"]` is the upright original's."""
    picture = decode(image, check_integer("side", side, 1) ** 2)
    small = Image.fromarray(picture.pixels)
    small.thumbnail((side, side), Image.Resampling.LANCZOS)
    small.info["size"] = picture.size
    return small


@contextmanager
def open_bytes(image: Any) -> Iterator[IO[bytes]]:
    """A seekable file over a path, bytes or a binary file. A caller's file is left open."""
    if isinstance(image, bytes | bytearray | memoryview):
        yield io.BytesIO(image)
    elif isinstance(image, str | os.PathLike):
        with as_image_errors():
            path = os.path.expanduser(image)
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
                raise ImageError("not a regular file")
            whole = status.st_size <= READ_WHOLE
            file = open(path, "rb", buffering=0 if whole else -1)  # noqa: SIM115
        with file:
            with as_image_errors():
                content = io.BytesIO(file.read()) if whole else file
            yield content
    elif hasattr(image, "read") and not isinstance(image, io.TextIOBase):
        with as_image_errors():
            if getattr(image, "seekable", bool)():
                image.seek(0)
            content = (
                image
                if isinstance(image, io.BufferedReader | io.BytesIO) and image.seekable()
                else io.BytesIO(image.read())
            )
        yield content
    else:
        raise ArgumentError(
            f"an image is a path, bytes, a binary file, a PIL image, a numpy array or a Cloud; "
            f"got {type(image).__name__}"
        )


@contextmanager
def as_image_errors() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except MemoryError:
        raise ImageError("not enough memory to decode it", transient=True) from None
    except Exception as error:  # Decoders raise nearly every kind of error on bad input.
        if isinstance(error, OSError) and error.errno:
            raise ImageError(f"can't read the file: {error.strerror}", transient=True) from None
        raise ImageError(f"{UNSUPPORTED} ({error})") from None


def _decode_file(file: IO[bytes], area: float, mended: bool = False) -> Picture:
    try:
        image: Any = open_header(file)
    except SyntaxError:
        if not is_plain_tiff(file):
            raise
        return _decode_deep(file, {}, area)  # Pillow has no mode for float colour TIFFs.
    size: tuple[int, int] = image.size
    image.draft(None, working_size(*size, area))
    huge = image.width * image.height > HUGE
    with process_lock(ONE_HUGE_IMAGE) if huge else nullcontext():
        deep = _is_deep_colour(image)
        if image.format == "TIFF" and is_planar(image.tag_v2):
            image.tile = [_deep_plane(tile, image.tag_v2.prefix) if deep else tile for tile in image.tile]
        elif deep or (huge and image.format == "TIFF"):
            return _decode_deep(file, image.info, area)
        is_jpeg = image.format in ("JPEG", "MPO")
        try:
            image.load()
        except OSError:
            if mended or not is_jpeg:
                raise
        else:
            if mended and (lost := _lost_share(image)) > MAX_MISSING:
                raise ImageError(f"the JPEG is cut short: {lost:.0%} of it is missing")
            return _finish(image, size if is_jpeg else image.size, area)
    file.seek(0)
    return _decode_file(io.BytesIO(file.read() + b"\xff\xd9"), area, mended=True)  # an end marker


def _lost_share(image: Image.Image) -> float:
    """libjpeg fills the rows that it has no data for with mid-grey."""
    rows = np.asarray(image).reshape(image.height, -1)
    filled = (rows.min(axis=1) >= 127) & (rows.max(axis=1) <= 128)
    return float(np.logical_and.accumulate(filled[::-1]).mean())


def _is_deep_colour(image: Any) -> bool:
    """Pillow keeps only the high byte of these, which leaves 12-bit data nearly black."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return bool(np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 8)) > 8)
    return image.format == "PNG" and bool(image.tile) and ";16" in image.tile[0].args


def _deep_plane(tile: Any, byte_order: bytes) -> Any:
    """Pillow would read an uncompressed plane of 16-bit values as if they had 8."""
    if tile.codec_name != "raw":
        return tile
    return tile._replace(args=(tile.args[0] + (";16L" if byte_order == b"II" else ";16B"), *tile.args[1:]))


def _decode_deep(file: IO[bytes], info: dict[Any, Any], area: float) -> Picture:
    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ImageError(UNSUPPORTED)
    if values.ndim == 3:
        values = values[..., [2, 1, 0, 3][: values.shape[2]]]
    image = from_array(np.nan_to_num(values, copy=False, posinf=0, neginf=0))
    image.info = {key: info[key] for key in ("exif", "icc_profile") if key in info}
    return _finish(image, image.size, area)


def _finish(image: Image.Image, size: tuple[int, int], area: float) -> Picture:
    orientation, taken = _read_exif(image)
    icc_profile = image.info.get("icc_profile")
    image = plain_mode(image)
    width, height = working_size(*size, area)
    factor = min(image.width // width, image.height // height)
    image = to_srgb(image.reduce(factor) if factor > 1 else image, icc_profile)
    if orientation in _UPRIGHTING:
        image = image.transpose(_UPRIGHTING[orientation])
        size = size[::-1] if orientation >= 5 else size
    return Picture(np.asarray(image), size, taken)


def _read_exif(image: Image.Image) -> tuple[int, str | None]:
    orientation, taken = 1, None
    with suppress(Exception):  # Broken Exif says nothing about the pixels.
        if exif := image.getexif():
            orientation = int(exif.get(_ORIENTATION, 1))
            date = exif.get_ifd(_EXIF_DIRECTORY)[_DATE_TAKEN]
            taken = datetime.fromisoformat(date[:19].replace(":", "-", 2)).isoformat()
    return orientation, taken
