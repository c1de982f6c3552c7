"""Pages, tiles and regions, and pictures too large to hold."""

import io
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cloudindex import ArgumentError, ImageError
from cloudindex.images import parts
from cloudindex.images.decode import decode
from cloudindex.images.parts import Location, read_parts, read_region, tile_boxes
from cloudindex.images.readers import jpeg, segments
from cloudindex.images.reading import Reading
from tests.pictures import encoded, noise, scene
from tests.test_tiff import FULL, RGB, tiff

LARGE = np.asarray(scene("coffee").resize((1500, 1100)))  # more than one block


def cut(values, box):
    return values[box[1] : box[3], box[0] : box[2]]


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: (calls.append(arguments), real(*arguments))[1])
    return calls


@given(st.integers(1, 200), st.integers(1, 200), st.integers(16, 80))
def test_tiles_cover_the_page_and_overlap_by_half(width, height, tile):
    boxes, covered = tile_boxes(width, height, tile), np.zeros((height, width), bool)
    for box in boxes:
        assert cut(covered, box).shape == (min(tile, height), min(tile, width))
        cut(covered, box)[:] = True
    assert covered.all() and len(set(boxes)) == len(boxes)
    steps = np.diff(sorted({box[0] for box in boxes}))
    assert (steps[:-1] == tile // 2).all() and (steps <= tile // 2).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF"])
def test_tiles_and_regions_are_cut_from_the_upright_page(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(Image.fromarray(RGB), format, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    found = list(read_parts(content, FULL, Reading(tile=32)))
    assert [part for part, _ in found] == [
        Location(None, box) for box in tile_boxes(*upright.shape[1::-1], 32)
    ]
    for part, picture in found:
        assert (picture.size, picture.format) == (upright.shape[1::-1], format)
        np.testing.assert_array_equal(picture.pixels, cut(upright, part.box))
    np.testing.assert_array_equal(read_region(content, None, (3, 5, 40, 999), FULL).pixels, upright[5:, 3:40])


def test_a_page_that_fits_a_tile_is_whole_and_tiles_are_reduced():
    assert [part for part, _ in read_parts(RGB, FULL, Reading(tile=75))] == [Location(None, None)]
    assert {picture.pixels.shape for _, picture in read_parts(LARGE, 64**2, Reading(tile=256))} == {
        (64, 64, 3)
    }


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 9}, {"tile": (48, 80)}])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_reducing_block_by_block_gives_the_pixels_of_reducing_at_once(layout, compression):
    read = decode(tiff(LARGE, compression=compression, **layout), 128**2).pixels
    np.testing.assert_array_equal(read, Image.fromarray(LARGE).reduce(10))


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TGA"])
def test_a_large_picture_keeps_its_palette(format):
    image = Image.fromarray(RGB).quantize(64).resize(LARGE.shape[1::-1])
    np.testing.assert_array_equal(
        decode(encoded(image, format), 128**2).pixels, image.convert("RGB").reduce(10)
    )


def test_a_large_gif_keeps_its_transparency():
    image = Image.new("P", LARGE.shape[1::-1], 1)
    image.putpalette([0, 0, 0, 9, 9, 9])
    assert decode(encoded(image, "GIF", transparency=1, optimize=False), 100).pixels.min() == 255


def test_tiles_and_regions_share_the_range_of_their_page(tmp_path):
    ramp = np.add.outer(np.arange(2100.0), np.arange(2100.0)).astype(np.float32) + 5000
    with tifffile.TiffWriter(path := tmp_path / "heights.tif") as writer:
        ripple = np.resize(np.float32([-2000, 2000]), 2100)  # It averages out, so the level has less range.
        writer.write(ramp + ripple, tile=(256, 256), subifds=1)
        writer.write(ramp[2::4, 2::4], tile=(256, 256), subfiletype=1)
    whole = decode(path, FULL).pixels
    assert whole.min() == 0 and whole.max() == 255
    for part, picture in read_parts(path, FULL, Reading(tile=1024)):
        np.testing.assert_array_equal(picture.pixels, cut(whole, part.box))
        assert abs(read_region(path, *part, 256).pixels.mean() - picture.pixels.mean()) < 1
        np.testing.assert_array_equal(picture.pixels, read_region(path, *part, FULL).pixels)


def test_pages_are_not_thumbnails_masks_or_levels():
    pages, buffer = [np.asarray(noise(seed, (64, 48))) for seed in range(3)], io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(pages[0], tile=(16, 16), description="Aperio Image Library", metadata=None)
        writer.write(pages[0][::2, ::2], tile=(16, 16), metadata=None)  # a level, unmarked as in slides
        writer.write(pages[1], tile=(16, 16), metadata=None)
        writer.write(pages[1][:9, :9], subfiletype=1, metadata=None)
        writer.write(np.ones((48, 64), bool), subfiletype=4, photometric="mask", metadata=None)
        writer.write(pages[2][::2, ::2], metadata=None)  # a smaller page of a document
    pages[2] = pages[2][::2, ::2]
    found = list(read_parts(buffer, FULL, Reading(pages=True)))
    assert [(part, picture.pages) for part, picture in found] == [
        (Location(page, None), 3) for page in range(3)
    ]
    for part, picture in found:
        np.testing.assert_array_equal(picture.pixels, pages[part.page])
        np.testing.assert_array_equal(read_region(buffer, *part, FULL).pixels, pages[part.page])
    assert [(part, picture.pages) for part, picture in read_parts(buffer, FULL)] == [
        (Location(None, None), 3)
    ]
    with pytest.raises(ImageError, match="no page 3"):
        read_region(buffer, 3, None, FULL)
    with pytest.raises(ArgumentError, match="no pixel"):
        read_region(buffer, 0, (64, 0, 99, 9), FULL)


def test_a_long_stack():
    stack = np.arange(300, dtype=np.uint16)[:, None, None] + np.zeros((8, 8), np.uint16)
    reading = Reading(pages=True, value_range=(100, 355))
    found = [picture.pixels[0, 0, 0] for _, picture in read_parts(tiff(stack), FULL, reading)]
    assert found == [0] * 100 + list(range(200))


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_gives_its_first_frame_and_counts_them_all(format):
    content = encoded(noise(0), format, save_all=True, append_images=[noise(1), noise(2)])
    ((part, picture),) = read_parts(content, FULL, Reading(pages=True))
    assert (part, picture.pages) == (Location(None, None), 3)
    np.testing.assert_array_equal(picture.pixels, Image.open(io.BytesIO(content)).convert("RGB"))


def test_too_many_parts_are_refused_before_any_is_decoded(monkeypatch):
    content, decoded = (
        tiff(np.stack([RGB] * 2), compression="zlib"),
        counted(monkeypatch, segments, "_decode"),
    )
    monkeypatch.setattr(parts, "MAX_PARTS", 23)
    with pytest.raises(ImageError, match=r"24 pages and tiles.*larger tile"):
        next(read_parts(content, FULL, Reading(tile=32, pages=True)))
    assert not decoded


def test_a_region_reads_only_its_segments_from_the_least_level_that_will_do(monkeypatch):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(LARGE, tile=(128, 128), subifds=2)
        for factor in (2, 4):
            writer.write(np.asarray(Image.fromarray(LARGE).reduce(factor)), tile=(128, 128), subfiletype=1)
    decoded = counted(monkeypatch, segments, "_decode")
    for area, widths in {FULL: [1500] * 4, 100**2: [750], 50**2: [375]}.items():
        decoded.clear()
        region = read_region(buffer, None, (256, 512, 512, 768), area).pixels
        assert [directory.imagewidth for _, directory, _ in decoded] == widths
        expected = Image.fromarray(LARGE[512:768, 256:512]).reduce(1500 // widths[0])
        np.testing.assert_array_equal(region, expected)


@pytest.mark.parametrize("layout", [{"rowsperstrip": 9}, {"tile": (64, 64)}])
def test_tiling_decodes_each_segment_once(monkeypatch, layout):
    content, decoded = tiff(LARGE, compression="zstd", **layout), counted(monkeypatch, segments, "_decode")
    for _ in read_parts(content, 64, Reading(tile=256)):
        pass
    assert len(decoded) == len({index for _, _, index in decoded}) > 100


def test_a_page_is_decoded_once_for_many_regions_and_again_when_it_changes(tmp_path, monkeypatch):
    Image.fromarray(LARGE).save(path := tmp_path / "scan.jpg")
    loaded = counted(monkeypatch, jpeg, "_load")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda left: read_region(path, None, (left, 0, left + 99, 99), 100), range(20)))
    assert len(loaded) == 1
    Image.new("RGB", (200, 200), "white").save(tmp_path / "new.jpg")
    os.replace(tmp_path / "new.jpg", path)
    assert read_region(path, None, (0, 0, 99, 99), 100).pixels.min() == 255


def test_a_scan_beyond_the_limit_of_other_formats_is_streamed(tmp_path):
    side, path = 20 * 1024, tmp_path / "scan.tif"  # 419 megapixels
    tiles = (tifffile.TIFF.COMPRESSORS[50000](bytes([10 * (number % 20)]) * 1024**2) for number in range(400))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype="u1", tile=(1024, 1024), compression="zstd")
    tracemalloc.start()
    try:
        picture = decode(path, 40**2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert picture.size == (side, side) and peak < 160 << 20
    assert np.abs(picture.pixels[20, 1::2, 0].astype(int) - np.arange(0, 200, 10))[:19].max() <= 1


@pytest.mark.parametrize("size", [(3_000_000, 2), (2, 3_000_000), (20_000_000, 1)])
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_very_thin_picture_is_reduced_along_its_length(format, size):
    picture = decode(encoded(Image.new("L", size, 200), format), 128**2)
    assert picture.size == size and picture.pixels.size < 60_000 and (picture.pixels == 200).all()
