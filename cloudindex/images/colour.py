"""Any colour space and transparency to opaque sRGB."""

import io
import logging
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from cloudindex.images.hdr import differs_from_srgb, is_hdr, to_standard
from cloudindex.images.notes import Notes

logger = logging.getLogger(__name__)

SRGB_TOLERANCE = 3  # levels of 255. The true sRGB profiles of different makers agree this closely.


def to_srgb(image: Image.Image, notes: Notes) -> Image.Image:
    """An opaque sRGB image from one in mode L, RGB, RGBA or CMYK."""
    if notes.colour_codes and uses_colour_codes(notes):
        image = to_standard(image, *notes.colour_codes)
    # A grey profile only bends the tones, and copies of the file mostly drop it unapplied.
    elif notes.icc_profile and image.mode != "L" and (transform := _transform(notes.icc_profile, image.mode)):
        image = transform.apply(image)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, _backdrop(image)), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def uses_colour_codes(notes: Notes) -> bool:
    """Whether the colours are converted by their H.273 codes. A profile wins, unless they say HDR."""
    if notes.colour_codes is None:
        return False
    primaries, transfer = notes.colour_codes
    return is_hdr(transfer) or (differs_from_srgb(primaries, transfer) and not notes.icc_profile)


def _backdrop(image: Image.Image) -> str:
    """White, as viewers and converters use, unless the drawing itself is white."""
    values = np.asarray(image)
    visible = values[values[..., 3] > 16]
    return "black" if len(visible) and visible[:, :3].min() > 224 else "white"


@lru_cache(maxsize=32)
def is_named_srgb(profile: bytes) -> bool:
    """Whether a profile calls itself the standard sRGB. Some that do are linear."""
    from PIL import ImageCms

    try:
        name = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.profile_description
    except (OSError, ImageCms.PyCMSError):
        return False
    return (name or "").startswith("sRGB IEC")


def is_applied(profile: bytes) -> bool:
    """Whether a profile changes the pixels of an RGB picture."""
    return _transform(profile, "RGB") is not None


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        # Without its one-pixel cache, a transform can be shared between threads.
        output = "RGBA" if mode == "RGBA" else "RGB"
        transform = ImageCms.buildTransform(source, target, mode, output, flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError) as error:
        logger.debug("a colour profile that is broken, or meant for another mode, is ignored: %s", error)
        return None
    return None if is_named_srgb(profile) and _changes_nothing(transform, mode) else transform


def _changes_nothing(transform: Any, mode: str) -> bool:
    levels = np.array([64, 128, 192], np.uint8)  # Near zero, rounding in a profile is magnified.
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    converted = np.asarray(transform.apply(Image.fromarray(colours).convert(mode)))[..., :3]
    return bool(np.abs(converted.astype(int) - colours).max() <= SRGB_TOLERANCE)
