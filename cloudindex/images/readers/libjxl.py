"""Asking libjxl what imagecodecs does not pass on about a JPEG XL file: its colours, depth and frames.

A profile is compressed by the format's own entropy coder, so only a decoder can read it. The one that
imagecodecs has loaded is called here, through its stable C interface (jxl/decode.h).
"""

import ctypes
import logging
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from imagecodecs import _jpegxl

from cloudindex.images.hdr import can_convert

logger = logging.getLogger(__name__)

_BASIC_INFO, _COLOUR_ENCODING, _FRAME = 0x40, 0x100, 0x400  # a decoder's events
# Whose colours are asked for. A lossy file that has a profile is decoded into linear sRGB instead.
_OF_THE_ORIGINAL, _OF_THE_PIXELS = 0, 1
_GREY, _D65, _SRGB_PRIMARIES, _P3_PRIMARIES = 1, 1, 1, 11  # values of a JxlColorEncoding
_DISPLAY_P3 = 12  # H.273's number for P3's primaries under D65. The other numbers are the same in both.
_LINEAR_SRGB = 1, 8
_INFO = struct.Struct("12xII184x")  # of a JxlBasicInfo: the bits of a sample, and those of its exponent
_ENCODING = struct.Struct("II16xI52xI20x")  # of a JxlColorEncoding: space, white, primaries, transfer


class Facts(NamedTuple):
    """What a file's headers say. Its colours are given by codes if we know those, and else by a profile."""

    white: int | None = None  # the greatest value of a sample, if they are integers
    colour_codes: tuple[int, int] | None = None
    icc_profile: bytes | None = None
    frames: int = 1


def facts_of(content: bytes) -> Facts:
    """Read the headers of a file, as far as they are sound. No pixel is decoded."""
    library, facts, frames = _library(), Facts(), 0
    if library is None:
        return facts
    decoder = ctypes.c_void_p(library.JxlDecoderCreate(None))
    try:
        for event in _events(library, decoder, content):
            if event == _BASIC_INFO:
                facts = Facts(_white(library, decoder))
            elif event == _COLOUR_ENCODING:
                facts = _with_colours(facts, library, decoder)
            else:
                frames += 1
    finally:
        library.JxlDecoderDestroy(decoder)
    return facts._replace(frames=max(frames, 1))


@cache
def _library() -> Any:
    """libjxl, as the extension's dependency. Windows' wheels link it statically, which hides it."""
    library = ctypes.CDLL(_jpegxl.__file__)
    if not hasattr(library, "JxlDecoderCreate"):
        logger.warning("libjxl can't be reached here, so every JPEG XL picture is taken to be in sRGB")
        return None
    library.JxlDecoderCreate.restype = ctypes.c_void_p
    return library


def _events(library: Any, decoder: Any, content: bytes) -> Iterator[int]:
    wanted = _BASIC_INFO, _COLOUR_ENCODING, _FRAME
    library.JxlDecoderSubscribeEvents(decoder, sum(wanted))
    library.JxlDecoderSetInput(decoder, content, ctypes.c_size_t(len(content)))
    while (event := library.JxlDecoderProcessInput(decoder)) in wanted:
        yield event


def _white(library: Any, decoder: Any) -> int | None:
    library.JxlDecoderGetBasicInfo(decoder, info := ctypes.create_string_buffer(_INFO.size))
    bits, exponent_bits = _INFO.unpack(info)
    return None if exponent_bits else 2**bits - 1


def _with_colours(facts: Facts, library: Any, decoder: Any) -> Facts:
    # The format has no way to state no colours, so imagecodecs calls every deep array linear. Such values
    # are left as they are, and so match a TIFF or PNG of the same array.
    if (facts.white or 256) > 255 and _colour_codes(library, decoder, _OF_THE_ORIGINAL) == _LINEAR_SRGB:
        return facts
    codes = _colour_codes(library, decoder, _OF_THE_PIXELS)
    return Facts(facts.white, codes, None if codes else _profile(library, decoder))


def _colour_codes(library: Any, decoder: Any, whose: int) -> tuple[int, int] | None:
    encoding = ctypes.create_string_buffer(_ENCODING.size)
    if library.JxlDecoderGetColorAsEncodedProfile(decoder, whose, encoding):
        return None  # It has only a profile.
    space, white, primaries, transfer = _ENCODING.unpack(encoding)
    primaries = (
        _SRGB_PRIMARIES if space == _GREY else _DISPLAY_P3 if primaries == _P3_PRIMARIES else primaries
    )
    return (primaries, transfer) if white == _D65 and can_convert(primaries, transfer) else None


def _profile(library: Any, decoder: Any) -> bytes | None:
    size = ctypes.c_size_t()
    if library.JxlDecoderGetICCProfileSize(decoder, _OF_THE_PIXELS, ctypes.byref(size)):
        return None
    profile = ctypes.create_string_buffer(size.value)
    library.JxlDecoderGetColorAsICCProfile(decoder, _OF_THE_PIXELS, profile, size)
    return profile.raw
