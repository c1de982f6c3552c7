"""Any bit depth, colour space and transparency to 8-bit sRGB."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.errors import ImageError

# Sensors put 8 to 14 bits in 16, and files rarely say how many. The brightest value tells.
WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
OVERSHOOT = 1.25  # Filters leave float pictures a little beyond their nominal white.


def from_array(array: Array) -> Image.Image:
    """A grey, grey and alpha, RGB or RGBA array of any real type, as an 8-bit image."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (2,), (3,), (4,)) or array.size == 0:
        raise ImageError(
            f"an image array is shaped (height, width), (height, width, 3) or (height, width, 4); got "
            f"{array.shape}. Wrap local features in Cloud(points)"
        )
    if array.dtype.kind not in "buif":
        raise ImageError(f"an image array holds uint8, uint16 or float values; got {array.dtype}")
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.shape[2:] in ((2,), (4,)):
        return Image.fromarray(np.dstack([_eight_bits(array[..., :-1]), _eight_bits(array[..., -1])]))
    return Image.fromarray(_eight_bits(array))


def _eight_bits(array: Array) -> Array:
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ImageError("an image's values must be finite; this one holds NaN or infinity")
    slack = OVERSHOOT if array.dtype.kind == "f" else 1
    black, white = 0.0, float(next((level for level in WHITE_LEVELS if high <= level * slack), high))
    if low < -0.25 * white or 0 < high < white / 64:  # signed or in other units: use its own range
        black, white = min(low, 0.0), high if high > low else high + 1
    scaled = (array.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def plain_mode(image: Image.Image) -> Image.Image:
    """The image in a mode whose pixels can be averaged: L, RGB, RGBA or CMYK."""
    if image.mode[0] in "IF":
        values = np.asarray(image)
        plain = from_array(np.nan_to_num(values, posinf=0, neginf=0))  # In files, NaN marks missing data.
        if "transparency" in image.info:
            plain.putalpha(Image.fromarray(values != image.info["transparency"]))
        image = plain
    if image.mode == "La":
        image = image.convert("LA")
    if image.has_transparency_data:
        mode = "RGBA"
    else:
        mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return image if image.mode == mode else image.convert(mode)


def to_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """An opaque sRGB image from one in a plain mode."""
    # A grey profile only bends the tones, and copies of the file mostly drop it unapplied.
    if icc_profile and image.mode != "L" and (transform := _icc_transform(icc_profile, image.mode)):
        image = transform.apply(image)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, _backdrop(image)), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _backdrop(image: Image.Image) -> str:
    """White, as viewers and converters use, unless the drawing itself is white."""
    values = np.asarray(image)
    visible = values[values[..., 3] > 16]
    return "black" if len(visible) and visible[:, :3].min() > 224 else "white"


@lru_cache(maxsize=32)
def _icc_transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        if (source.profile.profile_description or "").startswith("sRGB IEC"):
            return None
        # Without its one-pixel cache, a transform can be shared between threads.
        output = "RGBA" if mode == "RGBA" else "RGB"
        return ImageCms.buildTransform(source, target, mode, output, flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers also ignore a profile that is broken or meant for another mode.
