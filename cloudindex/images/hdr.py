"""High dynamic range and wide gamuts, as video formats code them (ITU-T H.273), to sRGB."""

import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.images.samples import blocks

_SRGB_PRIMARIES = 1
_LINEAR, _SRGB_CURVE, _PQ, _HLG = 8, 13, 16, 18  # transfers
REFERENCE_WHITE = 203  # cd/m2: where ITU-R BT.2408 puts the white of ordinary pictures
KNEE = 0.85  # Light up to this share of white is kept as it is, and highlights are pressed into the rest.

# From linear light in these primaries to linear sRGB.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)  # of BT.2020's primaries


def is_hdr(transfer: int) -> bool:
    """Whether a transfer is one of the two for high dynamic range."""
    return transfer in (_PQ, _HLG)


def differs_from_srgb(primaries: int, transfer: int) -> bool:
    """Whether `to_standard` changes a picture that has these codes."""
    return primaries in _TO_SRGB or transfer in (_LINEAR, _PQ, _HLG)


def can_convert(primaries: int, transfer: int) -> bool:
    """Whether `to_standard` knows both codes. It takes any other for sRGB's."""
    return primaries in (_SRGB_PRIMARIES, *_TO_SRGB) and transfer in (_LINEAR, _SRGB_CURVE, _PQ, _HLG)


def to_standard(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """The image in sRGB, with its alpha unchanged."""
    pixels = np.array(image if image.mode == "RGBA" else image.convert("RGB"))
    table = _light(np.linspace(0, 1, 256), transfer).astype(np.float32)
    for left, top, right, bottom in blocks((0, 0, *image.size), (1, 1), 1):
        colour = pixels[top:bottom, left:right, :3]
        light = table[colour]
        if transfer == _HLG:  # BT.2100's system gamma of 1.2, on a display of 1,000 cd/m2
            light *= 1000 / REFERENCE_WHITE * np.einsum("yxc,c->yx", light, _LUMINANCE)[..., None] ** 0.2
        if primaries in _TO_SRGB:  # einsum keeps BLAS, and so its threads, out of decoding.
            light = np.einsum("yxc,dc->yxd", light, np.array(_TO_SRGB[primaries], np.float32))
        if is_hdr(transfer):
            light = np.where(light > KNEE, KNEE + (1 - KNEE) * np.tanh((light - KNEE) / (1 - KNEE)), light)
        light = light.clip(0, 1)
        colour[:] = np.rint(
            255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        )
    return Image.fromarray(pixels)


def _light(signal: Array, transfer: int) -> Array:
    """Linear light, by the formulas of ITU-R BT.2100 and of sRGB. 1 is white, or for HLG the peak."""
    if transfer == _PQ:
        power = signal ** (32 / 2523)
        ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 299 / 16 * power)
        return 10_000 / REFERENCE_WHITE * ratio ** (8192 / 1305)
    if transfer == _HLG:
        return np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    if transfer == _LINEAR:
        return signal
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
