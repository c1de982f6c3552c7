"""Each format's reader, what files say about themselves, and what edition 0 got wrong."""

import base64
import io
import struct
import sys
import warnings
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import rawpy
from PIL import Image, ImageCms, ImageFile, PngImagePlugin

from cloudindex import ImageError
from cloudindex.images import edition as editions
from cloudindex.images.budget import DEFAULT_MB
from cloudindex.images.decode import decode
from cloudindex.images.edition import edition, was_misread
from cloudindex.images.formats import MAX_PIXELS, passes_for_image
from cloudindex.images.page import Need
from cloudindex.images.readers import open_pages
from cloudindex.images.resample import resample, working_size
from tests.pictures import encoded, scene
from tests.test_tiff import FULL, pixels, tiff
from tools.datasets import DATA
from tools.dng import dng

PLAIN = scene("coffee").resize((300, 200))
RGB = np.asarray(PLAIN)
DATE, EXIF_DATE = "2019-07-14T12:20:56", "2019:07:14 12:20:56"
XMP = f'<x:xmpmeta><rdf:Description xmp:CreateDate="{DATE}.25+02:00"/></x:xmpmeta>'.encode()
needs_data = pytest.mark.skipif(not (DATA / "cases").exists(), reason="the samples are not here")


def error_from(content, expected=RGB):
    return np.abs(pixels(content) - expected).mean()


def exif_with(tag):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[tag] = EXIF_DATE
    return exif


def with_chunk(png, name, content, checksum=None):
    checksum = zlib.crc32(name + content) if checksum is None else checksum
    return (
        png[:33] + struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum) + png[33:]
    )


def psd(values, mode=3, packed=False, resources=None):
    height, width, bands = values.shape
    header = struct.pack(">4sH6xHIIHH", b"8BPS", 1, bands, height, width, 8 * values.itemsize, mode)
    notes = b"".join(
        struct.pack(">4sH2xI", b"8BIM", number, len(content)) + content + bytes(len(content) % 2)
        for number, content in (resources or {}).items()
    )
    rows = [row.tobytes() for plane in values.transpose(2, 0, 1) for row in plane]
    if packed:
        rows = [imagecodecs.packbits_encode(row) for row in rows]
        rows.insert(0, np.array([len(row) for row in rows], ">u2").tobytes())
    return header + struct.pack(">II", 0, len(notes)) + notes + struct.pack(">IH", 0, packed) + b"".join(rows)


def heic(image, **options):
    pillow_heif.from_pillow(image).save(buffer := io.BytesIO(), quality=90, **options)
    return buffer.getvalue()


def linear_srgb_profile():
    """The standard profile's name and primaries, with a straight tone curve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    start = profile.index(b"para")
    profile[start + 8 : start + 16] = struct.pack(">H2xI", 0, 1 << 16)
    return bytes(profile).replace("sRGB built-in".encode("utf-16-be"), "sRGB IEC61966".encode("utf-16-be"))


def light_of(rgb):
    return np.where(rgb <= 10, rgb / 255 / 12.92, ((rgb / 255 + 0.055) / 1.055) ** 2.4)


def hdr_signal(transfer):
    """The picture in BT.2020 with its white at 203 cd/m2, by the encoding formulas of BT.2100."""
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    nits = 203 * light_of(RGB) @ to_2020.T
    if transfer == 16:
        power = (nits / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    luminance = np.maximum(nits / 1000 @ [0.2627, 0.6780, 0.0593], 1e-9)[..., None]
    light = nits / 1000 * luminance ** (-0.2 / 1.2)
    high = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-9)) + 0.55991073
    return np.where(light <= 1 / 12, np.sqrt(3 * light), high)


def hdr_file(format, transfer):
    signal = hdr_signal(transfer)
    deep = np.rint(signal * 65535).astype(np.uint16)
    if format == "PNG":
        return with_chunk(imagecodecs.png_encode(deep), b"cICP", bytes([9, transfer, 0, 1]))
    if format == "AVIF":
        codes = {"primaries": 9, "transfer": transfer, "matrix": 9}
        return imagecodecs.avif_encode(deep >> 6, 95, bitspersample=10, speed=10, **codes)
    codes = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    heif = pillow_heif.from_bytes("RGB;16", PLAIN.size, deep.tobytes())
    heif.save(buffer := io.BytesIO(), quality=95, chroma=444, full_range_flag=1, **codes)
    return buffer.getvalue()


FILES = {
    **{
        format: lambda format=format: encoded(PLAIN, format)
        for format in [
            "JPEG",
            "PNG",
            "WEBP",
            "AVIF",
            "TIFF",
            "BMP",
            "DIB",
            "GIF",
            "PPM",
            "JPEG2000",
            "TGA",
            "DDS",
        ]
    },
    "JPEG progressive": lambda: encoded(PLAIN, "JPEG", progressive=True),
    "JPEG lossless": lambda: imagecodecs.jpeg8_encode(RGB, lossless=True),
    "PNG deep": lambda: imagecodecs.png_encode(RGB.astype(np.uint16) * 257),
    "WEBP lossless": lambda: encoded(PLAIN, "WEBP", lossless=True),
    "JPEG2000 bare": lambda: encoded(PLAIN, "JPEG2000", no_jp2=True),
    "TGA packed": lambda: encoded(PLAIN, "TGA", rle=True),
    "DDS packed": lambda: encoded(PLAIN, "DDS", pixel_format="DXT1"),
    "JXL": lambda: imagecodecs.jpegxl_encode(RGB, 95, effort=2),
    "JXL boxed": lambda: imagecodecs.jpegxl_encode(RGB, lossless=True, effort=2, usecontainer=True),
    "PSD": lambda: psd(RGB),
    "PSD deep": lambda: psd((RGB * 257.0).astype(">u2"), packed=True),
    "TIFF LZW": lambda: encoded(PLAIN, "TIFF", compression="tiff_lzw"),
    "HEIF": lambda: heic(PLAIN),
    "RAW": lambda: dng(RGB),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_format_is_read_and_refused_when_cut_whatever_the_host_has_set(kind, monkeypatch):
    content = FILES[kind]()
    assert decode(content, 100).format == kind.split()[0] and error_from(content) < 6
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(ImageError) as raised:
        decode(content[: len(content) // 2], 128**2)
    assert not raised.value.transient


@pytest.mark.parametrize("kind", FILES)
def test_damage_gives_a_picture_or_an_image_error_and_no_other_sign(kind, capfd, caplog):
    content, random = FILES[kind](), np.random.default_rng(0)
    with warnings.catch_warnings(record=True) as raised:
        for _ in range(12):
            damaged = np.frombuffer(content, np.uint8).copy()
            damaged[random.integers(0, [40, 300, len(content)])] = random.integers(0, 256, 3)
            try:
                assert decode(damaged.tobytes(), 64**2).pixels.shape[2] == 3
            except ImageError as error:
                assert len(str(error)) < 400
    assert (raised, caplog.records, capfd.readouterr().err) == ([], [], "")


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("area", [20**2, 50**2, 100**2, FULL])
def test_a_jpeg_has_the_pixels_that_pillows_plugin_gives(mode, area):
    content = encoded(PLAIN.convert(mode).crop((0, 0, 299, 197)), "JPEG")
    image, least = Image.open(io.BytesIO(content)), working_size(299, 197, area)
    image.draft(None, least)
    expected = image.reduce(max(min(image.width // least[0], image.height // least[1]), 1)).convert("RGB")
    np.testing.assert_array_equal(decode(content, area).pixels, expected)
    padded = content[:20] + b"junk\xff\xff" + content[20:] if mode != "CMYK" else content
    np.testing.assert_array_equal(decode(padded, area).pixels, expected)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_read_only_if_little_is_missing(progressive):
    content = encoded(PLAIN, "JPEG", progressive=progressive)
    assert error_from(content[: int(0.97 * len(content))]) < 8
    for share in (0.1, 0.3, 0.6):
        with pytest.raises(ImageError, match="cut short"):
            decode(content[: int(share * len(content))], 100)


@pytest.mark.parametrize("size", [(8, 8), (48, 32), (640, 360), (601, 7), (9000, 3)])
def test_jpeg_xls_header_gives_its_size(size):
    content = imagecodecs.jpegxl_encode(np.zeros(size[::-1], np.uint8), effort=1)
    assert decode(content, FULL).size == size


def test_jpeg_xl_keeps_the_orientation_and_date_of_the_jpeg_that_it_holds():
    exif = exif_with(0x9003)
    exif[0x0112] = 6
    content = imagecodecs.jpegxl_encode_jpeg(encoded(PLAIN.rotate(90, expand=True), "JPEG", exif=exif))
    assert error_from(content) < 6 and decode(content, 100).taken == DATE


# Flat pictures of 8x8 pixels that cjxl wrote, since imagecodecs can't state colours.
ORANGE = 200, 120, 40
JXL_COLOURS = {
    "lossy, with an Adobe RGB profile": (
        "/wpBQApvFQNyYiKAsBpug0pLDNmc7+dLbGdwgXv50SKG2tILGnYbMEYaIGYaML72jyUsaD8kFYlMDBaZEF/704tsPAGQOWzO"
        "5Sd4i8daCTaOqaUKoAP3REOrQmZyFDTx2QwmHX/Id5D4FJaCln1aFBQ6fDahQWpSyCyVvCBPByT4UGChgJb0oQUFFOLAhw0h"
        "BqSYUCDDQiU3wkEnm8FjcfgkFofzZY5O2DDgwYIDHxKuh5N74F/z81hzR+J3j/RieIvhvgH9poTPxcNJ08CAxXA8FZSdAYl6"
        "GH84ILZzAAASiADcAL/KKAEAUKEyyrjBy7meLz90WEzbuM7QVtsWliSKjGOTdAKHJLEQbFyAYRgYBjBzvIneQLAqSQA="
    ),
    "PQ in BT.2020": ("/wpBBBCQR484HAAAAAACCAIBAFwASxiLFcJBguEFIgCYX6gDAAAAAAAAAAA="),
    "linear grey": ("/wpBQFC0CAgCAQBEAEsYixXCQQFODgAAAAAAAAAA"),
}


@pytest.mark.parametrize("kind", JXL_COLOURS)
def test_jpeg_xls_colours_are_converted(kind):
    assert error_from(base64.b64decode(JXL_COLOURS[kind]), 150 if "grey" in kind else ORANGE) < 2.5


def test_jpeg_xl_keeps_the_profile_of_the_jpeg_that_it_holds():
    linear = Image.fromarray(np.rint(255 * light_of(RGB)).astype(np.uint8))
    jpeg = encoded(linear, "JPEG", quality=100, subsampling=0, icc_profile=linear_srgb_profile())
    assert error_from(imagecodecs.jpegxl_encode_jpeg(jpeg)) < 4


def test_jpeg_xls_frames_are_counted_and_its_stated_depth_is_white():
    frames = imagecodecs.jpegxl_encode(np.stack([RGB, 255 - RGB, RGB]), lossless=True, effort=1)
    assert decode(frames, 100).pages == 3 and error_from(frames) == 0
    for bits, dark in (4, RGB // 68), (12, RGB.astype(np.uint16) * 3):
        content = imagecodecs.jpegxl_encode(dark, lossless=True, effort=1, bitspersample=bits)
        assert error_from(content, dark * (255 / (2**bits - 1))) < 0.5


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("type", ["u1", ">u2", ">f4"])
def test_psd_at_each_depth(type, packed):
    values = RGB * {"u1": 1, ">u2": 257.0, ">f4": 1 / 255}[type]
    content = psd(values.astype(type), packed=packed, resources={1060: XMP + b"odd"})
    assert error_from(content) == 0 and decode(content, 100).taken == DATE


@pytest.mark.parametrize(("mode", "number"), [("L", 1), ("CMYK", 4), ("LAB", 9)])
def test_psds_colour_modes(mode, number):
    image = PLAIN.convert(mode)
    bands = np.dstack([np.asarray(band) for band in image.split()])
    stored = 255 - bands if mode == "CMYK" else bands
    np.testing.assert_array_equal(pixels(psd(stored, number)), pixels(image))
    assert error_from(psd((stored * 257.0).astype(">u2"), number), pixels(image)) < 1


def test_a_psds_saved_selection_is_not_transparency():
    masked = np.dstack([RGB, np.zeros_like(RGB[..., 0])])
    masked[:100, :, 3] = 255
    assert error_from(psd(masked, resources={1053: (3).to_bytes(4)})) == 0
    assert (pixels(psd(masked, resources={1053: bytes(4)}))[100:] == 255).all()


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_an_ordinary_avif_or_heic_fits_the_budget_up_to_the_pixel_limit(format):
    large = PLAIN.resize((640, 480))
    with open_pages(encoded(large, "AVIF", speed=10) if format == "AVIF" else heic(large)) as [page]:
        pixel_bytes = page.plan(Need(page.size)).cost / (640 * 480)
    assert pixel_bytes * MAX_PIXELS < DEFAULT_MB << 20


def test_a_jpeg_2000_that_openjpeg_would_complain_of_is_refused_first(capfd):
    content = bytearray(FILES["JPEG2000 bare"]())
    content[46] = 3  # the second component's step across
    with pytest.raises(ImageError, match="subsampled"):
        decode(bytes(content), 100)
    assert capfd.readouterr().err == ""


def test_a_cut_dng_is_refused_before_libraw_can_complain(capfd):
    with pytest.raises(ImageError, match="cut short"):
        decode(dng(RGB)[:-999], 100)
    assert capfd.readouterr().err == ""


def test_png_text_and_profiles_of_any_size_or_checksum_do_not_stop_the_pixels():
    png, large = encoded(PLAIN), zlib.compress(XMP + b" " * 20_000_000)
    assert decode(with_chunk(png, b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + large), 100).taken == DATE
    for chunk in ((b"iCCP", b"name\0\0" + large), (b"tEXt", b"a\0b", 0), (b"zTXt", b"exif\0\0broken")):
        assert error_from(with_chunk(png, *chunk)) == 0


@pytest.mark.parametrize("transfer", [16, 18])
@pytest.mark.parametrize("format", ["HEIF", "AVIF", "PNG"])
def test_hdr_matches_its_ordinary_twin(format, transfer):
    assert error_from(hdr_file(format, transfer)) < 3.5


def test_a_linear_profile_is_applied_whatever_its_name_and_a_true_srgb_one_is_not():
    linear = Image.fromarray(np.rint(255 * light_of(RGB)).astype(np.uint8))
    assert error_from(encoded(linear, icc_profile=linear_srgb_profile())) < 2
    true = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert error_from(encoded(PLAIN, icc_profile=true)) == 0


def test_a_heic_with_a_thumbnail_has_its_true_size():
    content = heic(PLAIN, thumbnails=[96])
    assert decode(content, 50**2).pixels.shape == (64, 96, 3) and decode(content, 50**2).size == PLAIN.size
    assert error_from(content) < 4


@pytest.mark.parametrize("format", ["WEBP", "AVIF", "JPEG", "PNG", "BMP"])
def test_a_file_is_not_held_to_pillows_limit(format, monkeypatch):
    content = encoded(PLAIN, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert error_from(content) < 6


def test_an_animated_webps_first_frame_lies_on_its_canvas():
    frames = [Image.new("RGBA", (64, 48)) for _ in range(2)]
    frames[0].paste(PLAIN.resize((20, 10)), (30, 20))
    frames[1].paste(PLAIN.resize((20, 10)), (2, 2))
    content = encoded(frames[0], "WEBP", save_all=True, append_images=frames[1:], lossless=True)
    np.testing.assert_array_equal(pixels(content), pixels(frames[0]))


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_raw_uses_its_preview_where_that_is_large_enough(orientation, tmp_path):
    stored = np.rot90(RGB, {1: 0, 3: 2, 6: 1, 8: 3}[orientation])
    preview = encoded(
        Image.fromarray(255 - stored).reduce(2), "JPEG", quality=95
    )  # a negative, to tell it by
    (path := tmp_path / "picture.dng").write_bytes(dng(stored, preview, orientation) + bytes(2 << 20))
    small, large = decode(path, 80**2), decode(path, FULL)
    assert (small.size, large.size, small.taken) == (PLAIN.size, PLAIN.size, DATE)
    assert np.abs(255.0 - small.pixels - PLAIN.reduce(2)).mean() < 6
    assert np.abs(large.pixels.astype(int) - RGB).mean() < 6


def test_a_raw_preview_is_read_without_unpacking_the_sensor_unless_it_is_cropped(monkeypatch):
    class Packed(rawpy.RawPy):
        def unpack(self):
            raise RuntimeError("unpacked")

    monkeypatch.setattr(rawpy, "RawPy", Packed)
    assert decode(dng(RGB, encoded(PLAIN, "JPEG")), 100).taken == DATE
    with pytest.raises(ImageError, match="unpacked"):
        decode(dng(RGB, encoded(PLAIN.crop((0, 0, 200, 200)), "JPEG")), 100)


@pytest.mark.parametrize(
    "content", [dng(RGB), b"\0\0\0\x18ftypcrx \0\0\0\1", b"FUJIFILMCCD-RAW 0201"], ids=len
)
def test_raw_without_its_extra_names_the_command(content, monkeypatch):
    with_extra = edition()
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(ImageError, match=r"pip install .*\[raw\]") as raised:
        decode(content, 100)
    assert raised.value.transient and edition() not in (0, with_extra)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("OpenEXR", b"v/1\x01\x02\0\0\0"),
        ("SVG", b'<?xml version="1.0"?>\n<!-- drawn -->\n<svg width="1"/>'),
        *((format, encoded(PLAIN, format)) for format in ("ICO", "PCX", "SGI")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_picture_format_that_is_not_read_is_named(name, content, tmp_path):
    (path := tmp_path / "picture").write_bytes(content)
    assert passes_for_image(str(path))
    with pytest.raises(ImageError, match=f"{name} pictures are not read"):
        decode(path, 100)


@pytest.mark.parametrize(
    "content", [b"BMW service dates", b"P1 is the first point", b"<html><svg>", bytes(600), b""]
)
def test_other_files_do_not_pass_for_pictures(content, tmp_path):
    (path := tmp_path / "notes").write_bytes(content)
    assert not passes_for_image(str(path))


def png_with_xmp():
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    return encoded(PLAIN, pnginfo=text)


DATED = {
    **{
        f"{format} {tag:x}": lambda format=format, tag=tag: encoded(
            PLAIN, format, exif=exif_with(tag).tobytes()
        )
        for format in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF")
        for tag in (0x9003, 0x9004)
    },
    **{
        f"{format} XMP": lambda format=format: encoded(PLAIN, format, xmp=XMP)
        for format in ("JPEG", "WEBP", "AVIF")
    },
    "PNG XMP": png_with_xmp,
    "HEIF XMP": lambda: heic(PLAIN, xmp=XMP),
    "deep TIFF XMP": lambda: tiff(RGB.astype(np.uint16), extratags=[(700, "B", len(XMP), XMP)]),
    "deep TIFF": lambda: tiff(RGB.astype(np.uint16), datetime=EXIF_DATE),
}


@pytest.mark.parametrize("kind", DATED)
def test_the_date_is_found_wherever_it_is(kind, tmp_path):
    (path := tmp_path / "picture").write_bytes(DATED[kind]())
    assert decode(path, 100).taken == DATE
    assert was_misread(str(path), 0) == (not kind.endswith("9003"))


@pytest.mark.parametrize("shape", [(1, 384), (384,), (384, 1)])
def test_a_vector_is_not_taken_for_a_picture(shape):
    with pytest.raises(ImageError, match="'vectors'"):
        decode(np.ones(shape, np.float32), 100)


MISREAD = {
    "deep": lambda: tiff(RGB.astype(np.int16), photometric="rgb"),
    "infrared": lambda: tiff(np.dstack([RGB, RGB[..., 0]]), photometric="rgb", extrasamples=[0]),
    "thumbnail": lambda: heic(PLAIN, thumbnails=[96]),
    "HDR": lambda: hdr_file("AVIF", 16),
    "linear": lambda: encoded(PLAIN, icc_profile=linear_srgb_profile()),
    "RAW": lambda: dng(RGB),
    "cut": lambda: encoded(PLAIN, "JPEG", progressive=True)[:2000],
    "animated": lambda: encoded(PLAIN, "WEBP", save_all=True, append_images=[PLAIN.rotate(9)]),
    "thin": lambda: encoded(Image.new("L", (100_000, 2))),
}


@pytest.mark.parametrize(
    "kind", [*MISREAD, "JPEG", "JPEG progressive", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "HEIF"]
)
def test_only_what_edition_0_misread_is_read_again(kind, tmp_path, monkeypatch):
    (path := tmp_path / "picture").write_bytes((MISREAD | FILES)[kind]())
    assert was_misread(str(path), 0) == (kind in MISREAD)
    monkeypatch.setattr(editions, "open_bytes", None)
    assert not was_misread(str(path), edition() ^ 1)


def test_a_file_whose_header_cannot_be_read_for_now_is_not_cleared(tmp_path, monkeypatch):
    (path := tmp_path / "picture").write_bytes(heic(PLAIN, thumbnails=[96]))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert was_misread(str(path), 0)


@needs_data
def test_the_samples_agree_with_opencv():
    """It has its own builds of the codecs, and its own handling of palettes, depths and orientation."""
    compared = 0
    for path in sorted((DATA / "formats").glob("*/*.*")):
        theirs = (
            cv2.imread(str(path))
            if path.suffix in (".png", ".jpg", ".webp", ".bmp", ".ppm", ".tiff")
            else None
        )
        if (
            theirs is None
            or path.name.startswith("rgb32f")
            or "12" in path.name
            or "hpredict_cmyk" in path.name
        ):
            continue
        with Image.open(path) as image:
            if image.has_transparency_data or "icc_profile" in image.info:  # OpenCV ignores both.
                continue
        assert error_from(path, theirs[..., ::-1]) < 1.5, path.name
        compared += 1
    assert compared > 140


@needs_data
def test_each_case_looks_like_its_twin():
    twin = Image.open(DATA / "cases/pictures/twin.png")
    for path in (DATA / "cases/pictures").iterdir():
        read = resample(decode(path, FULL).pixels, *twin.size).astype(float)
        errors = [np.abs(read - each).mean() for each in (twin, twin.convert("L").convert("RGB"))]
        assert min(errors) < (8 if path.suffix == ".dng" else 4), path.name
    assert {decode(path, 128**2).size for path in (DATA / "cases/raw").iterdir()} == {
        (768, 512),
        (1734, 1156),
    }
