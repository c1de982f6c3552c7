"""AVIF: its depths and kinds of colour, its animations, and the items beside its pixels."""

import io
import struct
import warnings

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cloudindex import ImageError
from cloudindex.images.decode import decode
from cloudindex.images.readers import open_pages
from cloudindex.images.readers.items import Items
from tests.pictures import encoded
from tests.test_formats import DATE, PLAIN, RGB, error_from, exif_with
from tests.test_pictures import turned
from tests.test_tiff import pixels

CLEAR = Image.merge("RGBA", [*PLAIN.split(), PLAIN.getchannel(1)])


def avif(image=PLAIN, **options):
    return encoded(image, "AVIF", speed=10, **options)


def animation(image=PLAIN, **options):
    return avif(image, save_all=True, append_images=[image.rotate(90), image.rotate(180)], **options)


def deep(values, bits=10):
    scaled = np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)
    return imagecodecs.avif_encode(scaled, 100, bitspersample=bits, speed=10)


def box(name, *content):
    return struct.pack(">I4s", 8 + sum(map(len, content)), name) + b"".join(content)


@pytest.mark.parametrize(
    "make",
    [
        lambda: avif(PLAIN.convert("L"), range="limited"),
        lambda: avif(CLEAR),
        lambda: avif(CLEAR, alpha_premultiplied=True),
        lambda: avif(CLEAR, subsampling="4:0:0"),
        lambda: avif(subsampling="4:2:2", range="limited"),
        lambda: animation(CLEAR),
        lambda: deep(RGB[..., 1]),
        lambda: deep(np.asarray(CLEAR)),
        lambda: deep(np.asarray(CLEAR)[..., 2:]),
    ],
)
def test_the_pixels_are_those_that_pillow_gives(make):
    content = make()
    assert error_from(content, pixels(Image.open(io.BytesIO(content))).astype(int)) < 0.5


@pytest.mark.parametrize("bits", [10, 12])
def test_a_dark_deep_picture_stays_dark(bits):
    dark = RGB // 8
    assert error_from(deep(dark, bits), dark.astype(int)) < 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_it_is_made_upright(orientation):
    assert error_from(turned(orientation, "AVIF"), pixels(turned(1, "PNG")).astype(int)) < 6


def test_only_the_first_frame_of_an_animation_is_decoded(monkeypatch):
    shapes = []

    def noting(*arguments, **options):
        shapes.append((values := imagecodecs.avif_decode(*arguments, **options)).shape)
        return values

    monkeypatch.setattr("cloudindex.images.readers.avif.avif_decode", noting)
    assert error_from(animation()) < 6 and shapes == [RGB.shape]


def test_an_animation_without_a_still_is_read():
    content = animation().replace(b"meta", b"free", 1).replace(b"avif", b"avis", 1)
    assert error_from(content) < 6
    with open_pages(content) as [page]:
        assert page.count == 3


@pytest.mark.parametrize("make", [avif, animation])
def test_broken_exif_raises_no_warning_and_sound_exif_gives_the_date(make):
    content = make(exif=exif_with(0x9003).tobytes())
    assert decode(content, 100).taken == DATE
    at = content.index(b"MM\0*")
    for broken in (content[: at + 8] + b"\x7f\xff" + content[at + 10 :], content.replace(b"MM\0*", b"junk")):
        with warnings.catch_warnings(action="error"):
            assert error_from(broken) < 6


def test_one_beyond_its_decoders_limit_is_not_called_damaged():
    content = avif().replace(struct.pack(">II", 300, 200), struct.pack(">II", 20000, 14000))
    with pytest.raises(ImageError, match="limit of 1 to 268,435,456"):
        decode(content, 100)


@settings(max_examples=60, derandomize=True)
@given(st.integers(0, 2), *[st.sampled_from([4, 8])] * 2, *[st.sampled_from([0, 4])] * 2)
def test_an_item_is_found_in_every_layout_of_its_table(version, offset, length, base, index):
    number, in_meta = 4 if version == 2 else 2, version == 1

    def entry(item, start, pieces):
        piece = bytes(index if version else 0) + (start - base).to_bytes(offset) + (5).to_bytes(length)
        heading = item.to_bytes(number) + (in_meta.to_bytes(2) if version else b"") + bytes(2)
        return heading + base.to_bytes(base) + pieces.to_bytes(2) + piece * pieces

    kinds = [
        box(b"infe", bytes([3 if number == 4 else 2, 0, 0, 0]), item.to_bytes(number), bytes(2), kind, b"\0")
        for item, kind in ((1, b"av01"), (7, b"Exif"))
    ]
    heading = bytes([version, 0, 0, 0, offset << 4 | length, base << 4 | index]) + (2).to_bytes(number)
    meta = box(
        b"meta",
        bytes(4),
        box(b"iinf", bytes(4), (2).to_bytes(2), *kinds),
        box(b"iloc", heading, entry(1, 8, 3), entry(7, 13, 1)),
        box(b"idat", bytes(13), b"inner"),
    )
    items = Items(io.BytesIO(box(b"mdat", b"first", b"outer") + meta))
    assert (items.content(b"Exif"), items.content(b"mime")) == (b"inner" if in_meta else b"outer", b"")
