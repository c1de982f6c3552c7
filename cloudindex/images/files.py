"""Opening a picture's bytes, and naming what goes wrong while they are read."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import ismodule
from typing import IO, Any

from cloudindex.errors import ArgumentError, ImageError

READ_WHOLE = 1 << 20  # bytes. One read is quicker than many, and of a larger file only a part may be needed.
MAX_DETAIL = 200  # characters of a decoder's own message

UNSUPPORTED = "damaged, or in a rare encoding: if a viewer opens it, save it again as PNG or JPEG"
MISMATCH = "a library that reads it is broken or does not fit: install cloudindex again, or upgrade it"
CUT_SHORT = "damaged: the file is cut short, so copy it again from its source"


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
    """Turn whatever a decoder or the file system raises into an ImageError that gives the reason."""
    try:
        yield
    except (ImageError, ArgumentError):
        raise
    except MemoryError:
        raise ImageError("not enough memory to decode it", transient=True) from None
    except Exception as error:  # Decoders raise nearly every kind of error on bad input.
        # A seek to an absurd offset is the file's fault, and will fail again.
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            raise ImageError(f"can't read the file: {error.strerror}", transient=True) from None
        if _is_of_the_installation(error):
            raise ImageError(f"{MISMATCH} ({str(error)[:MAX_DETAIL]})", transient=True) from None
        raise ImageError(f"{UNSUPPORTED} ({str(error)[:MAX_DETAIL]})") from None


def _is_of_the_installation(error: Exception) -> bool:
    """Whether a library is missing, or lacks something that is used, which says nothing about the file."""
    return isinstance(error, ImportError) or (isinstance(error, AttributeError) and ismodule(error.obj))


def length_of(file: IO[bytes]) -> int:
    """The size of a file in bytes."""
    return file.seek(0, io.SEEK_END)


def read_at(file: IO[bytes], start: int, size: int = -1) -> bytes:
    """Up to `size` bytes from `start`, or all the rest."""
    file.seek(start)
    return file.read(size)
