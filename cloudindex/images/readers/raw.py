"""Camera RAW, through the `raw` extra (LibRaw). The camera's own preview is used where it is large enough."""

import io
import logging
import os
from functools import cache, partial
from typing import IO, Any

from cloudindex.errors import ImageError, UnavailableError
from cloudindex.images.files import CUT_SHORT, length_of
from cloudindex.images.formats import check_size
from cloudindex.images.notes import DATE_WRITTEN, Notes, exif_tags, iso_date, read_notes, tiff_tags
from cloudindex.images.page import Need, Page, Plan, Raster, Size
from cloudindex.images.readers import jpeg
from cloudindex.images.samples import array_raster

logger = logging.getLogger(__name__)

SHAPE_TOLERANCE = 0.03  # A preview whose shape differs more from the sensor's is cropped or has black bars.
HALF_BYTES, FULL_BYTES = 8, 16  # the peak for each of the sensor's pixels, at half size and at full
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # Exif's number for each of LibRaw's "flip" codes


def pages(file: IO[bytes], format: str) -> list[Page]:
    """The file's one page, from its header."""
    with _open(file) as raw:
        sizes = raw.sizes
        preview, preview_tags = _preview(raw)
    size = _square_pixels((sizes.width, sizes.height), sizes.pixel_aspect)
    check_size(*size)
    if preview and abs(preview.size[0] * size[1] / (preview.size[1] * size[0]) - 1) > SHAPE_TOLERANCE:
        preview = None
    # rawpy gives the date only after unpacking the sensor's data, but LibRaw also writes it into the preview.
    tags = preview_tags | tiff_tags(file)
    taken = read_notes(tags).taken or iso_date(tags.get(DATE_WRITTEN))
    return [
        Page("RAW", size, Notes(_ORIENTATIONS[sizes.flip & 7], taken), partial(_plan, file, size, preview))
    ]


def _open(file: Any) -> Any:
    try:
        import rawpy
    except ImportError:
        raise ImageError(str(UnavailableError.extra("raw", "Camera RAW")), transient=True) from None
    raw, path = rawpy.RawPy(), getattr(file, "name", None)
    # Given a path, LibRaw reads only the parts that it needs.
    if isinstance(path, str) and path.isascii() and _is_at(file, path):
        raw.open_file(path)
    else:
        file.seek(0)
        raw.open_buffer(file)
    return raw


def _is_at(file: IO[bytes], path: str) -> bool:
    return os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(file.fileno()))


def _square_pixels(size: Size, aspect: float) -> Size:
    width, height = size
    return (round(width * aspect), height) if aspect >= 1 else (width, round(height / aspect))


def _preview(raw: Any) -> tuple[Page | None, dict[int, Any]]:
    """The largest embedded preview, and its Exif tags."""
    import rawpy

    try:
        found = raw.extract_thumb()
        if found.format == rawpy.ThumbFormat.JPEG:
            content = io.BytesIO(found.data)
            return jpeg.page(content), exif_tags(jpeg.read_header(content).exif)
    except (rawpy.LibRawError, ValueError) as error:
        logger.debug("a RAW file has no usable preview: %s", error)
        return None, {}
    plan = Plan(found.data.nbytes, partial(array_raster, found.data, None))
    return Page(None, found.data.shape[1::-1], Notes(), lambda need: plan), {}


def _plan(file: IO[bytes], size: Size, preview: Page | None, need: Need) -> Plan:
    least = min(need.size[0], size[0]), min(need.size[1], size[1])
    if preview and preview.size[0] >= least[0] and preview.size[1] >= least[1]:
        return preview.plan(need)
    half = size[0] >= 2 * least[0] and size[1] >= 2 * least[1]
    cost = (HALF_BYTES if half else FULL_BYTES) * size[0] * size[1] + length_of(file)
    return Plan(cost, partial(_develop, file, half))


def _develop(file: IO[bytes], half: bool) -> Raster:
    import rawpy

    logger.debug("a RAW file is developed, since it has no preview that is large enough")
    # OpenMP hangs in the child of a process that has used it, unless it keeps to one thread.
    with _open(file) as raw, _thread_pools().limit(limits=1, user_api="openmp"):
        try:
            raw.unpack()
        except rawpy.LibRawIOError:
            raise ImageError(CUT_SHORT) from None
        # Asked for a white balance that the file lacks, LibRaw would make the picture grey on average.
        balanced = min(raw.camera_whitebalance[:3]) > 0
        # The curve is sRGB's, and turning is left to the caller.
        values = raw.postprocess(half_size=half, use_camera_wb=balanced, user_flip=0, gamma=(2.4, 12.92))
    return array_raster(values, None)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
