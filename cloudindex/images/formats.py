"""Which files are images, and opening one as far as its header."""

import importlib
from functools import cache
from typing import IO, Any

from PIL import Image

from cloudindex.errors import ImageError, UnavailableError

MAX_PIXELS = 300_000_000

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".png", ".apng", ".webp", ".avif", ".tif", ".tiff"),
    *(".bmp", ".dib", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif"),
)

# Pillow knows many more formats, and some of those start other programs.
_PLUGINS = ("Jpeg", "Png", "WebP", "Tiff", "Bmp", "Gif", "Ppm", "Avif")
_PLANAR_CONFIGURATION = 0x011C
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


class _NotAnImage(ImageError):
    pass


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def passes_for_image(path: str) -> bool:
    """By its suffix or else its header. One that is too large, or needs an extra, still passes."""
    if has_image_suffix(path):
        return True
    try:
        with open(path, "rb") as file:
            open_header(file)
    except Exception as error:
        return isinstance(error, ImageError) and not isinstance(error, _NotAnImage)
    return True


def open_header(file: IO[bytes]) -> Image.Image:
    """An image that is not yet decoded. Its content chooses the format, whatever its name.

    `Image.open` would apply Pillow's process-wide pixel limit, which phone photos exceed.
    """
    prefix = file.read(16)
    if not prefix:
        raise _NotAnImage("the file is empty")
    is_heif = prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS
    for plugin in _PLUGINS:
        factory, accepts = Image.OPEN[_load_plugin(plugin)]
        if accepts and accepts(prefix) is True:
            file.seek(0)
            try:
                return _within_limit(factory(file, ""))
            except SyntaxError:
                if not is_heif:  # AVIF shares two of HEIF's brands.
                    raise
    if is_heif:
        file.seek(0)
        return _within_limit(_open_heif(file))
    raise _NotAnImage("not a JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF, PPM or HEIC image")


def is_plain_tiff(file: IO[bytes]) -> bool:
    """Whether a file that Pillow has no mode for is a TIFF that OpenCV may be given."""
    from PIL import TiffImagePlugin as tiff

    file.seek(0)
    header = file.read(8)
    if header[:4] not in (b"II*\0", b"MM\0*"):
        return False
    tags = tiff.ImageFileDirectory_v2(header)
    file.seek(tags.next or 0)
    tags.load(file)
    check_size(tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH])
    return bool(tags.get(tiff.SAMPLESPERPIXEL, 1) <= 4 and not is_planar(tags))


def is_planar(tags: Any) -> bool:
    """Whether a TIFF holds its channels one after another, which OpenCV reads wrongly beyond 8 bits."""
    return bool(tags.get(_PLANAR_CONFIGURATION, 1) == 2)


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ImageError(f"{width}x{height} pixels is outside the limit of 1 to {MAX_PIXELS:,} pixels")


def _within_limit(image: Image.Image) -> Image.Image:
    check_size(*image.size)
    return image


@cache
def _load_plugin(plugin: str) -> str:
    importlib.import_module(f"PIL.{plugin}ImagePlugin")
    return plugin.upper()


def _open_heif(file: IO[bytes]) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError(str(UnavailableError.extra("heic", "HEIC")), transient=True) from None
    return HeifImageFile(file)
