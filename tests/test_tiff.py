"""TIFFs of every make-up, against the picture that they were made from and against libtiff."""

import io
import itertools
import logging

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cloudindex import ImageError
from cloudindex.images.decode import decode
from cloudindex.images.parts import read_region
from tests.pictures import encoded, scene

FULL = 1e12
PLAIN = ImageOps.autocontrast(scene("astronaut").resize((75, 53)))
RGB = np.asarray(PLAIN)
GREY = np.asarray(ImageOps.autocontrast(PLAIN.convert("L")))
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"]
LAYOUTS = {"one strip": {}, "strips": {"rowsperstrip": 7}, "tiles": {"tile": (16, 32)}}


def tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def pixels(content):
    return decode(content, FULL).pixels.astype(int)


def as_type(levels, name):
    """Levels of 0 to 255, spread over the range that the type is used with."""
    kind = np.dtype(name)
    if kind.kind == "f":
        return (levels / 255).astype(kind)
    limits = np.iinfo(kind)
    return (levels.astype(np.int64) * ((limits.max - limits.min) // 255) + limits.min).astype(kind)


BANDS = {  # what is stored, how it is declared, and what should show
    "grey": (GREY[..., None], {"photometric": "minisblack"}, GREY[..., None]),
    "white is zero": (255 - GREY[..., None], {"photometric": "miniswhite"}, GREY[..., None]),
    "two bands": (np.dstack([GREY, 255 - GREY]), {"photometric": "minisblack"}, GREY[..., None]),
    "RGB": (RGB, {"photometric": "rgb"}, RGB),
    "RGB and infrared": (np.dstack([RGB, GREY // 9]), {"photometric": "rgb", "extrasamples": [0]}, RGB),
    "RGBA": (
        np.dstack([RGB, np.where(GREY > 99, 255, 0)]),
        {"photometric": "rgb", "extrasamples": [2]},
        np.where(GREY[..., None] > 99, RGB, 255),
    ),
    "six bands": (np.dstack([RGB, 255 - RGB]), {"photometric": "minisblack"}, RGB),
}


@pytest.mark.parametrize("bands", BANDS)
@pytest.mark.parametrize("type", TYPES)
def test_every_sample_type_byte_order_layout_and_compression(type, bands):
    levels, declared, expected = BANDS[bands]
    values, several = as_type(levels, type), levels.shape[2] > 1
    compressions = [(None, False), ("zlib", False), ("lzw", True), ("zstd", True), ("packbits", False)]
    planars = ["contig", "separate"] if several else [None]
    for order, layout, planar, (compression, predictor) in itertools.product(
        "<>", LAYOUTS, planars, compressions
    ):
        stored = {"contig": values, "separate": values.transpose(2, 0, 1), None: values[..., 0]}[planar]
        options = {"byteorder": order, "planarconfig": planar, "compression": compression, **LAYOUTS[layout]}
        content = tiff(stored, predictor=predictor, bigtiff=layout == "strips", **options, **declared)
        assert np.abs(pixels(content) - expected).max() <= 1, options


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("compression", ["lzma", "lerc", "webp", "png", "jpeg2000", "jpegxl", "jpeg"])
def test_the_rarer_compressions(compression, layout):
    content = tiff(RGB, compression=compression, **LAYOUTS[layout])
    assert np.abs(pixels(content) - RGB).mean() < (6 if compression == "jpeg" else 1)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *itertools.product(["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "LAB"], ["raw", "tiff_lzw"]),
        *itertools.product(["1"], ["group3", "group4", "tiff_ccitt"]),
        *itertools.product(["L", "RGB", "YCbCr", "CMYK"], ["jpeg"]),
    ],
)
def test_what_libtiff_writes_is_read_as_libtiff_reads_it(mode, compression):
    image = PLAIN.convert(mode)
    if mode in ("LA", "RGBA"):
        image.putalpha(Image.fromarray(GREY))
    content = encoded(image, "TIFF", compression=compression)
    np.testing.assert_array_equal(pixels(content), pixels(Image.open(io.BytesIO(content))))


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_packed_bits_are_scaled_by_their_depth_however_dark_the_picture(bits, photometric):
    white = 2**bits - 1
    values = np.rint(GREY / 255 * white / (5 if bits > 4 else 1)).astype("u1" if bits < 8 else "u2")
    expected = values * (255 / white) if photometric == "minisblack" else 255 - values * (255 / white)
    content = tiff(values.astype(bool) if bits == 1 else values, bitspersample=bits, photometric=photometric)
    assert np.abs(pixels(content)[..., 0] - expected).max() <= 0.51


def test_premultiplied_alpha_and_alpha_on_inks():
    alpha = np.full_like(GREY, 128)
    on_white = RGB * (128 / 255) + 127
    premultiplied = np.dstack([np.rint(RGB * (128 / 255)).astype(np.uint8), alpha])
    assert np.abs(pixels(tiff(premultiplied, photometric="rgb", extrasamples=[1])) - on_white).max() <= 2
    inks = np.dstack([np.asarray(PLAIN.convert("CMYK")), alpha])
    for values in (inks, inks.astype(np.uint16) * 257):
        content = tiff(values, photometric="separated", planarconfig="contig", extrasamples=[2])
        assert np.abs(pixels(content) - on_white).max() <= 2


def test_a_thumbnail_that_comes_first_is_not_the_picture():
    for as_child in (False, True):
        buffer = io.BytesIO()
        with tifffile.TiffWriter(buffer) as writer:
            writer.write(RGB[::4, ::4], subfiletype=1, subifds=int(as_child), metadata=None)
            writer.write(RGB, metadata=None)
        assert decode(buffer, FULL).pages == 1
        np.testing.assert_array_equal(pixels(buffer), RGB)


def test_tiles_that_a_sparse_file_leaves_out_are_empty():
    tiles = iter([np.full((16, 16), 200, np.uint8), None])
    read = pixels(tiff(tiles, shape=(16, 32), dtype="u1", tile=(16, 16), compression="zlib"))
    assert (read[:, :16] == 200).all() and (read[:, 16:] == 0).all()


@pytest.mark.parametrize("compression", [None, "zlib", "jpeg"])
def test_a_cut_tiff_is_refused(compression):
    with pytest.raises(ImageError, match="cut short"):
        decode(tiff(RGB, compression=compression)[:-300], FULL)


def with_size(content, width, height):
    buffer = io.BytesIO(content)
    with tifffile.TiffFile(buffer) as file:
        file.pages.first.tags["ImageWidth"].overwrite(width)
        file.pages.first.tags["ImageLength"].overwrite(height)
    return buffer.getvalue()


def test_a_header_that_claims_too_much_is_refused_without_decoding():
    content = tiff(RGB, tile=(16, 16), compression="zlib")
    with pytest.raises(ImageError, match="limit of 1 to 20,000,000,000 pixels"):
        decode(with_size(content, 150_000, 150_000), 100)
    with pytest.raises(ImageError, match="too few strips or tiles"):
        decode(with_size(content, 100_000, 100_000), 100)


def test_the_librarys_complaints_are_kept_quiet_for_us_and_for_no_one_else(caplog):
    content = tiff(GREY, extratags=[(42113, "s", 0, "not a number")])
    with caplog.at_level(logging.WARNING):
        decode(content, FULL)
        assert not caplog.records
        tifffile.imread(io.BytesIO(content))
        assert caplog.records


def test_deep_colour_agrees_with_libtiff():
    values = np.random.default_rng(0).integers(0, 65536, (40, 50, 3), dtype=np.uint16)
    content = imagecodecs.tiff_encode(values, compression="lzw", predictor=True)
    assert np.abs(pixels(content) - imagecodecs.tiff_decode(content) / 257).max() <= 0.51


@pytest.mark.parametrize("orientation", range(1, 9))
def test_subsampled_ycbcr_as_old_scanners_write_it(orientation):
    stored = PLAIN.crop((0, 0, 72, 52))
    planes = (
        np.asarray(stored.convert("YCbCr"))
        .reshape(26, 2, 36, 2, 3)
        .transpose(0, 2, 4, 1, 3)
        .reshape(26, 36, 3, 4)
    )
    units = np.dstack([planes[:, :, 0], planes[:, :, 1:].mean(axis=3).round()]).astype(np.uint8)
    options = {"shape": (52, 72, 3), "dtype": "u1", "photometric": "ycbcr", "subsampling": (1, 1)}
    strip = iter([imagecodecs.lzw_encode(units.tobytes())])
    buffer = io.BytesIO(tiff(strip, compression="lzw", extratags=[(274, "H", 1, orientation)], **options))
    with tifffile.TiffFile(buffer) as file:
        file.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
    stored.getexif()[274] = orientation
    assert np.abs(pixels(buffer) - ImageOps.exif_transpose(stored)).mean() < 4


@pytest.mark.parametrize("target", ["itself", "the pixels", "beyond the end"])
def test_a_bad_link_to_a_next_page_leaves_the_first(target):
    content = bytearray(tiff(RGB))
    link = 8 + 2 + 12 * content[8]
    offset = {"itself": 8, "the pixels": len(content) - 2000, "beyond the end": 10**8}[target]
    content[link : link + 4] = offset.to_bytes(4, "little")
    assert decode(content, FULL).pages == 1
    np.testing.assert_array_equal(pixels(content), RGB)


def test_deep_lab_colour():
    shallow = encoded(PLAIN.convert("LAB"), "TIFF")
    deep = tiff(tifffile.imread(io.BytesIO(shallow)).astype(np.uint16) << 8, photometric="cielab")
    assert np.abs(pixels(deep) - pixels(shallow)).mean() < 2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_lzw_read_whole_has_the_pixels_that_it_has_in_pieces(mode, orientation):
    content = encoded(PLAIN.convert(mode), "TIFF", compression="tiff_lzw", tiffinfo={274: orientation})
    in_pieces = read_region(content, None, (0, 0, 99, 99), FULL).pixels
    np.testing.assert_array_equal(pixels(content), in_pieces)
