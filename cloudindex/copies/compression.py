"""What a file's header says of how it was compressed."""

import io
import re
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.images.budget import Claim
from cloudindex.images.files import as_image_errors, open_bytes, read_at
from cloudindex.images.notes import exif_tags, read_notes
from cloudindex.images.page import Need
from cloudindex.images.readers import jpeg

JPEG_START = b"\xff\xd8\xff"
# Evidence has this comment, with the mean step and the number of pages of the image that it stands for.
NOTE = b"cloudindex step %.2f pages %d"
_NOTED = re.compile(rb"cloudindex step (\d+\.\d+) pages (\d+)")
_HEAD = 1 << 16  # bytes, in which a WebP names its encoding
_OF_EXIF = {2: 1, 3: 3, 4: 2, 5: 4, 6: 5, 7: 7, 8: 6}  # Exif's orientations, as ours
_SUBSAMPLINGS = {0x21: 1, 0x22: 2}  # by the samples of brightness, across and down, to one of colour
_TABLES = re.compile(rb"\xff\xdb(..)", re.DOTALL)  # a marker and its length. Table 0 is that of brightness.
# Where each step lies in a table, which runs to and fro along the block's diagonals.
_ROWS, _COLUMNS = np.divmod(np.arange(64), 8)
_ZIGZAG = np.lexsort((np.where((_ROWS + _COLUMNS) % 2, _ROWS, _COLUMNS), _ROWS + _COLUMNS)).argsort()


@dataclass(frozen=True, eq=False)
class Compression:
    mean_step: float
    steps: Array | None = None  # the 64 to which a JPEG rounds the cosine coefficients of brightness
    colour_steps: Array | None = None  # the same for colour
    subsampling: int = 0  # of colour, as Pillow numbers it
    upright: int = 0  # the orientation that sets a JPEG's stored blocks upright
    profile: bytes | None = None  # a JPEG's colour profile
    pages: int | None = None  # of the image that it stands for, if it is evidence

    @property
    def coarse_step(self) -> float:
        """The mean step of a JPEG's lowest frequencies, which hold most of a picture."""
        return self.mean_step if self.steps is None else float(self.steps.reshape(8, 8)[:3, :3].mean())

    def has_steps_of(self, other: "Compression") -> bool:
        """Whether both are JPEGs that round brightness alike."""
        return self.steps is not None and other.steps is not None and np.array_equal(self.steps, other.steps)


LOSSLESS = Compression(1.0)
# These have no one step. Cameras write HEIC, at about JPEG's quality 95; the others are made for the web.
_FROM_A_CAMERA, _FOR_THE_WEB = Compression(5.0), Compression(60.0)


def compression_of(image: Any) -> Compression:
    """That of an image which `decode` reads."""
    if image is None or isinstance(image, np.ndarray | Image.Image):
        return LOSSLESS
    with open_bytes(image) as file, as_image_errors():
        head = read_at(file, 0, _HEAD)
        if head.startswith(JPEG_START):
            return _of_jpeg(file)
    if head[4:8] == b"ftyp":
        return _FOR_THE_WEB if head[8:11] == b"avi" else _FROM_A_CAMERA
    is_lossy_webp = head[8:12] == b"WEBP" and b"VP8L" not in head
    return _FOR_THE_WEB if is_lossy_webp or head.startswith(b"GIF8") else LOSSLESS


def compressed(pixels: Array, like: Compression) -> Array:
    """Grey or colour pixels, after they were compressed as this JPEG was."""
    tables = [each.astype(int).tolist() for each in (like.steps, like.colour_steps) if each is not None]
    subsampling = like.subsampling if pixels.ndim == 3 else 0
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.save(file, "JPEG", qtables=tables, subsampling=subsampling)
    return np.asarray(Image.frombytes(image.mode, image.size, file.getvalue(), "jpeg", image.mode, ""))


def stored_grey(image: Any) -> Array:
    """The whole brightness of a JPEG that has `steps`. It takes a third of the time of its colours."""
    with open_bytes(image) as file, as_image_errors():
        return _grey(read_at(file, 0), 1)


def faded_grey(image: Any, factor: int) -> tuple[Array, Array]:
    """The same at half the contrast, reduced by a factor; and the gain that restores each coefficient.

    With its steps halved, a JPEG decodes without losing the ringing beyond black and white.
    """
    with open_bytes(image) as file, as_image_errors():
        start = _tables(_head(file, jpeg.read_header(file)))[0]
        content = bytearray(read_at(file, 0))
        steps = _steps_at(content, start)
        content[start : start + 64] = (step - step // 2 for step in content[start : start + 64])
        return _grey(bytes(content), factor), steps / _steps_at(content, start)


def _grey(content: bytes, factor: int) -> Array:
    page = jpeg.page(io.BytesIO(content))
    size = -(-page.size[0] // factor), -(-page.size[1] // factor)
    with Claim() as claim:
        claim.take(page.plan(Need(size)).cost)
        return np.asarray(Image.frombytes("L", size, content + jpeg.END, "jpeg", "L", "", factor, 0))


def _of_jpeg(file: IO[bytes]) -> Compression:
    header = jpeg.read_header(file)
    head = _head(file, header)
    if noted := _NOTED.search(head):
        return Compression(float(noted[1]), pages=int(noted[2]))
    tables = {number: _steps_at(head, start) for number, start in _tables(head).items()}
    if 0 not in tables:  # Its steps are too coarse for a byte.
        return _FOR_THE_WEB
    mean_step = round(float(tables[0].mean()), 2)
    if header.bits != 8 or len(header.sampling) > 3:  # Its pixels are not what was rounded, as with inks.
        return Compression(mean_step)
    return Compression(
        mean_step,
        tables[0],
        tables.get(1),
        _SUBSAMPLINGS.get(header.sampling[0], 0),
        _OF_EXIF.get(read_notes(exif_tags(header.exif), header.xmp, b"").orientation, 0),
        b"".join(header.icc_pieces),
    )


def _head(file: IO[bytes], header: jpeg.Header) -> bytes:
    """What comes before the pixels, with Exif blanked, since its thumbnail has steps of its own."""
    return read_at(file, 0, header.scan_start).replace(header.exif, bytes(len(header.exif)))


def _tables(head: bytes) -> dict[int, int]:
    """Where each table of one-byte steps starts, by its number. The last of a number counts."""
    starts = {}
    for segment in _TABLES.finditer(head):
        end = min(segment.start(1) + int.from_bytes(segment[1]), len(head))
        for at in range(segment.end(), end - 64, 65):
            if head[at] > 3:
                break
            starts[head[at]] = at + 1
    return starts


def _steps_at(content: bytes | bytearray, start: int) -> Array:
    return np.maximum(np.frombuffer(content, np.uint8, 64, start)[_ZIGZAG], np.float32(1))
