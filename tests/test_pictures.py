"""Pictures as users save them. Each must find its plain twin, ahead of what a wrong decoder would see."""

import io
import struct
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw, ImageEnhance, ImageFile, ImageOps

from cloudindex import ImageError, Index, thumbnail
from tests.conftest import python
from tests.pictures import SCENES, encoded, ids, noise, scene
from tools.datasets import DATA

PLAIN = scene("chelsea")
GREY = PLAIN.convert("L")
RGB, LEVELS = np.asarray(PLAIN), np.asarray(GREY)
SWAP = [2, 1, 0]


def tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def heic(image):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(image).save(buffer, quality=90)
    return buffer.getvalue()


def odd_profile():
    """sRGB with its red and blue primaries exchanged: far enough from it to fool a decoder."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def turned(orientation, format):
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(PLAIN.transpose(undo[orientation]) if orientation > 1 else PLAIN, format, exif=exif)


def frames(format):
    return encoded(PLAIN, format, save_all=True, append_images=[scene("coffee").resize(PLAIN.size)])


TWINS = {
    **{
        format: ("plain", lambda f=format: encoded(PLAIN, f))
        for format in ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"]
    },
    **{
        f"{format} orientation {turn}": ("plain", lambda t=turn, f=format: turned(t, f))
        for format, turns in {
            "JPEG": range(1, 9),
            "PNG": [6],
            "WEBP": [8],
            "TIFF": [3, 6],
            "AVIF": [6],
        }.items()
        for turn in turns
    },
    **{
        f"{format} frames": ("plain", lambda f=format: frames(f))
        for format in ["GIF", "TIFF", "WEBP", "PNG", "MPO"]
    },
    "HEIC": ("plain", lambda: heic(PLAIN)),
    "broken Exif": ("plain", lambda: encoded(PLAIN, "JPEG", exif=b"Exif\0\0garbage that is no TIFF")),
    "16-bit grey": ("grey", lambda: encoded(Image.fromarray(LEVELS.astype(np.uint16) * 257))),
    "12 bits in 16, grey": ("grey", lambda: tiff(LEVELS.astype(np.uint16) * 16)),
    "big-endian grey": ("grey", lambda: tiff(LEVELS.astype(np.uint16) * 257, byteorder=">")),
    "16-bit colour PNG": (
        "plain",
        lambda: cv2.imencode(".png", RGB[..., SWAP].astype(np.uint16) * 257)[1].tobytes(),
    ),
    "12 bits in 16, colour PNG": (
        "plain",
        lambda: cv2.imencode(".png", RGB[..., SWAP].astype(np.uint16) * 16)[1].tobytes(),
    ),
    "12 bits in 16, colour TIFF": ("plain", lambda: tiff(RGB.astype(np.uint16) * 16)),
    "16-bit TIFF, turned": (
        "plain",
        lambda: tiff(np.rot90(RGB).astype(np.uint16) * 257, extratags=[(274, "H", 1, 6)]),
    ),
    "16-bit TIFF in planes": (
        "plain",
        lambda: tiff(
            RGB.transpose(2, 0, 1).astype(np.uint16) * 256, photometric="rgb", planarconfig="separate"
        ),
    ),
    "compressed 16-bit planes": (
        "plain",
        lambda: tiff(
            RGB.transpose(2, 0, 1).astype(np.uint16) * 256,
            photometric="rgb",
            planarconfig="separate",
            compression="zlib",
        ),
    ),
    "float grey": ("grey", lambda: tiff(LEVELS.astype(np.float32) / 255)),
    "float colour": ("plain", lambda: tiff(RGB.astype(np.float32) / 255, photometric="rgb")),
    "1-bit": ("bilevel", lambda: encoded(GREY.convert("1", dither=Image.Dither.NONE))),
    "palette": ("plain", lambda: encoded(PLAIN.quantize(256))),
    "CMYK": ("plain", lambda: encoded(PLAIN.convert("CMYK"), "JPEG", quality=95)),
    "ICC profile": ("plain", lambda: encoded(Image.fromarray(RGB[..., SWAP]), icc_profile=odd_profile())),
    "broken ICC profile": ("plain", lambda: encoded(PLAIN, icc_profile=b"nonsense")),
    "no end marker": ("plain", lambda: encoded(PLAIN, "JPEG")[:-2]),
    "last bytes lost": ("plain", lambda: encoded(PLAIN, "JPEG", quality=95)[:-60]),
    "progressive, last bytes lost": ("plain", lambda: encoded(PLAIN, "JPEG", progressive=True)[:-200]),
    "grey array": ("grey", lambda: LEVELS),
    "one-channel array": ("grey", lambda: LEVELS[..., None]),
    "RGBA array": ("plain", lambda: np.asarray(PLAIN.convert("RGBA"))),
    "float RGBA array": ("plain", lambda: np.asarray(PLAIN.convert("RGBA")) / 255),
    "uint16 array": ("plain", lambda: RGB.astype(np.uint16) * 257),
    "float array to 255": ("plain", lambda: RGB.astype(np.float32)),
    "strided array": ("plain", lambda: np.asfortranarray(RGB[:, ::-1])[:, ::-1]),
    "binary file": ("plain", lambda: io.BytesIO(encoded(PLAIN))),
    "PIL image with Exif": ("plain", lambda: Image.open(io.BytesIO(turned(6, "JPEG")))),
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    pictures = {"plain": PLAIN, "grey": GREY, "bilevel": GREY.point(lambda level: 255 * (level >= 128))}
    pictures |= {f"turned {way.name}": PLAIN.transpose(way) for way in Image.Transpose}
    pictures |= {
        f"{each.mode} x{gain}": ImageEnhance.Brightness(each).enhance(gain)
        for each in (PLAIN, GREY)
        for gain in (0, 1 / 16, 0.5, 99)
    }
    pictures |= {"swapped": Image.fromarray(RGB[..., SWAP]), "negative": ImageOps.invert(PLAIN)}
    with Index.create(tmp_path_factory.mktemp("twins")) as index:
        index.add_many([*pictures.items(), *((name, scene(name)) for name in SCENES if name != "chelsea")])
        yield index


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", TWINS)
def test_a_picture_matches_its_plain_twin(twins, index, kind):
    twin, make = TWINS[kind]
    assert twins.search(make(), k=1)[0].id == twin
    index.add("it", make())
    assert index["it"].size == PLAIN.size and ImageFile.LOAD_TRUNCATED_IMAGES is False


def test_any_suffix_is_read_and_other_files_are_left_quietly(index, tmp_path):
    names = ["a.JPG", "b.jpeg", "c.Tif", "png-really.jpg", "d.jfif", "no-suffix", "wrong.txt"]
    (folder := tmp_path / "files").mkdir()
    for number, name in enumerate(names):
        (folder / name).write_bytes(encoded(noise(number)))
    (folder / "notes.txt").write_text("BMW service dates")
    report = index.sync(folder)
    assert (set(index), report.skipped, report.ignored) == (set(names), {}, 1)


def test_hidden_colours_do_not_count(index):
    def cut_out(hidden):
        image = hidden.resize(PLAIN.size).convert("RGBA")
        image.putalpha(0)
        image.paste(PLAIN.crop((60, 40, 200, 140)), (60, 40))
        return encoded(image)

    index.add_many(
        [("one", cut_out(scene("coffee"))), ("other", cut_out(scene("rocket"))), ("coffee", scene("coffee"))]
    )
    np.testing.assert_allclose(index.profile("one"), index.profile("other"), atol=1e-6)


@pytest.mark.parametrize("ink", ["black", "white"])
def test_line_drawings_on_clear_backgrounds_differ(index, ink):
    def drawing(shape):
        image = Image.new("RGBA", (128, 128), (*Image.new("RGB", (1, 1), ink).getpixel((0, 0)), 0))
        getattr(ImageDraw.Draw(image), shape)((20, 20, 100, 100), outline=ink, width=3)
        return encoded(image)

    index.add_many([(shape, drawing(shape)) for shape in ("ellipse", "rectangle")])
    first, second = index.search(drawing("rectangle"))
    assert first.id == "rectangle" and second.distance > 0.1 and not index.duplicates()


@pytest.mark.parametrize("preset", ["texture", "svdd", "mahalanobis", "svdd-colour", "centroid"])
def test_extreme_shapes_and_flat_colours(tmp_path, preset):
    pictures = {colour: Image.new("RGB", (40, 40), colour) for colour in ("red", "blue", "black")}
    pictures |= {
        "dot": Image.new("RGB", (1, 1), "yellow"),
        "tall": noise(1, (3, 9000)),
        "wide": noise(2, (9000, 3)),
    }
    with Index.create(tmp_path / "index", preset, regions=preset == "texture") as index:
        assert index.add_many(pictures.items()).added == 6
        for picture in pictures.values():
            assert np.isfinite([(hit.score, hit.distance) for hit in index.search(picture)]).all()
        assert index.search(Image.new("RGB", (9, 9), "blue"), within=["red", "blue"])[0].id == "blue"


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((8, 8), np.nan), "finite"),
        (np.zeros((3, 8, 8)), "shaped"),
        (np.zeros(8), "shaped"),
        (np.zeros((0, 8)), "shaped"),
        (np.zeros((8, 8), complex), "uint8"),
        (b"", "empty"),
        (b"plain text", "not a JPEG"),
        (encoded(PLAIN)[:3000], "damaged"),
        (encoded(PLAIN, "JPEG")[:3000], "cut short"),
        ("no/such/file.jpg", "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_get_their_reason(index, image, message):
    for attempt in (lambda: index.add("bad", image), lambda: index.search(image)):
        with pytest.raises(ImageError, match=message) as raised:
            attempt()
        assert raised.value.transient == isinstance(image, str)
    assert len(index) == 0


CAPPED = """
import resource, sys
from cloudindex import Index
import faiss
index = Index.create(sys.argv[1])
index.add("first", sys.argv[2] + "/small.png")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
report = index.sync(sys.argv[2], workers=1)
nearest = index.search(id="small.png", within=["huge.jpg", "other.png"])[0]
print(nearest.id, index["huge.jpg"].size, report.skipped)
"""


def test_200_megapixels_are_read_and_more_than_the_limit_refused_under_a_memory_cap(tmp_path):
    (folder := tmp_path / "files").mkdir()
    GREY.resize((16_400, 12_300), Image.Resampling.NEAREST).save(folder / "huge.jpg", quality=50)
    GREY.resize((164, 123)).save(folder / "small.png")
    scene("coffee").save(folder / "other.png")
    small, header = encoded(PLAIN), b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    (folder / "bomb.png").write_bytes(
        small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    )
    printed = python(CAPPED, tmp_path / "index", folder)
    assert printed.startswith("huge.jpg (16400, 12300) {'bomb.png': '60000x60000 pixels is outside the limit")


def test_heic_without_its_extra_names_the_command_and_is_tried_again(index, tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "photo.heic").write_bytes(heic(PLAIN))
    code = "import sys; sys.modules['pillow_heif'] = None; from cloudindex import Index; "
    printed = python(
        code + "print(Index.open(sys.argv[1], True).sync(sys.argv[2]).skipped)", index.path, folder
    )
    assert 'pip install ".[heic]"' in printed
    assert index.sync(folder).added == 1 and index.failures() == {}


@pytest.mark.skipif(not (DATA / "formats").exists(), reason="the format samples are not here")
def test_every_format_sample_is_read(index):
    report = index.sync(DATA / "formats")
    assert report.skipped == {}
    hits = index.search(DATA / "formats/exif-orientation/Landscape_1.jpg", k=8)
    assert all(id.startswith("exif-orientation/") for id in ids(hits))


def test_a_thumbnail_is_upright_and_knows_the_original_size():
    small = thumbnail(turned(6, "JPEG"), 64)
    assert small.width == 64 > small.height and small.info["size"] == PLAIN.size


@pytest.mark.parametrize("missing", ["module", "function"])
def test_a_broken_library_is_not_taken_for_a_damaged_file(missing, index, tmp_path, monkeypatch):
    (folder := tmp_path / "files").mkdir()
    (folder / "photo.jpg").write_bytes(encoded(PLAIN, "JPEG"))
    index.sync(folder)
    (folder / "photo.jpg").write_bytes(encoded(PLAIN, "JPEG" if missing == "function" else "GIF", quality=50))
    with monkeypatch.context() as broken:
        broken.setitem(sys.modules, "PIL.GifImagePlugin", None)
        broken.delattr(Image, "new")
        report = index.sync(folder)
    assert "install cloudindex again" in report.skipped["photo.jpg"] and list(index) == ["photo.jpg"]
    assert index.sync(folder).updated == 1 and index.failures() == {}
