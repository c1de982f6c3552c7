"""Comparing two pictures: near copies, which has lost less, and shared parts."""

import io
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cloudindex.copies.compression import compression_of, faded_grey
from cloudindex.copies.content import outside_content
from cloudindex.copies.decoding import decoded
from cloudindex.copies.drift import NO_DRIFT, fit_drift
from cloudindex.copies.edited import EDIT_AREA, Sketch, shared_part
from cloudindex.copies.nominate import (
    BRIGHTNESS_SHARE,
    CONTRAST_SHARE,
    NOISE,
    _connected,
    distances,
    key_reach,
    keys_of,
    patterns,
)
from cloudindex.copies.orientation import ORIENTATIONS, followed_by, oriented, undoing
from cloudindex.copies.pair import near_pair
from cloudindex.copies.rounding import centred_blocks, cosines
from cloudindex.copies.signature import GREY, signature, thumbnails
from cloudindex.images.decode import decode
from tests.pictures import encoded, noise, scene, tile
from tools import copies_unlike as unlike
from tools.copies_edits import COPIES, EDITS, edited_file, in_screenshot
from tools.datasets import jpeg


def seeded(seed=0):
    return np.random.default_rng(seed)


def opened(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


def content_of(image):
    return outside_content(image, signature(decode(image, 128**2).pixels))


def verdict(one, other):
    contents = content_of(one), content_of(other)
    pair = patterns(contents[0].signature + contents[1].signature)
    return near_pair(
        *contents, int(distances(pair[0], pair[1:]).argmin()), partial(decoded, None), None, True
    )


def lead(one, other):
    return verdict(one, other).lead


def sketch(image):
    return Sketch(decode(image, EDIT_AREA).pixels)


def test_thumbnail_distances_are_those_of_turned_pictures():
    pixels, other = np.asarray(noise(1, (64, 64))), np.asarray(noise(2, (64, 64)))
    pair = patterns(signature(pixels) + signature(other))
    for orientation, distance in zip(ORIENTATIONS, distances(pair[0], pair[1:])[0], strict=True):
        turned = oriented(pixels, orientation)
        assert np.array_equal(oriented(turned, undoing(orientation)), pixels)
        a, b = thumbnails(signature(turned) + signature(other)) * 16
        contrast = min(a[:GREY].var(), b[:GREY].var())
        pattern = (a - b)[:GREY].var() + ((a - b)[GREY:] ** 2).sum() / GREY
        literal = pattern / (NOISE**2 + CONTRAST_SHARE**2 * contrast)
        literal += (a - b)[:GREY].mean() ** 2 / (NOISE**2 + BRIGHTNESS_SHARE**2 * contrast)
        assert distance == pytest.approx(literal**0.5, rel=0.01)
        assert keys_of(patterns(signature(turned)))[0] == pytest.approx(keys_of(pair)[0], abs=0.05)


def test_keys_are_never_further_apart_than_their_thumbnails():
    many = patterns(b"".join(signature(np.asarray(noise(seed))) for seed in range(40)))
    gaps = np.linalg.norm(keys_of(many) - keys_of(many)[0], axis=1)
    assert (gaps <= distances(many[0], many).min(axis=1) * key_reach(many[0]) + 0.01).all()


def test_components_are_those_of_scipy():
    for seed in range(20):
        pairs = seeded(seed).integers(60, size=(3 * seed, 2))
        links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(60, 60))
        assert _connected(pairs, 60).tolist() == connected_components(links, directed=False)[1].tolist()


def test_a_planted_drift_is_recovered():
    grey = cv2.GaussianBlur(np.asarray(scene("astronaut").convert("L")), (5, 5), 1.1)
    moved = cv2.warpAffine(
        grey, np.array([[1, 0, 0.3], [0, 1, -0.2]]), (256, 256), borderMode=cv2.BORDER_REPLICATE
    )
    everywhere = np.ones((32, 32), np.uint8)
    assert fit_drift(grey, moved, everywhere, 8).shift == pytest.approx((0.3, -0.2), abs=0.04)
    assert fit_drift(grey, grey, everywhere, 8) is NO_DRIFT


@pytest.mark.parametrize("kind", COPIES)
def test_copies_are_near(kind):
    for picture in (scene("coffee", 400), scene("astronaut", 512), tile("gravel", 3)):
        original = jpeg(picture, 90)
        assert verdict(original, COPIES[kind](opened(original), seeded()))


@pytest.mark.parametrize("method", list(Image.Resampling))
def test_a_page_is_near_its_copy_under_any_filter_but_a_changed_digit_is_not(method):
    page, changed = unlike.invoice(seeded(3))
    size = page.width * 2 // 3, page.height * 2 // 3
    assert verdict(page, page.resize(size, method))
    assert verdict(page, changed.resize(size, method)) is None


@pytest.mark.parametrize("make", [*unlike.DRAWN, *unlike.FROM_PHOTOS], ids=lambda make: make.__name__)
def test_look_alikes_are_not_near(make):
    for seed in range(1 if make in unlike.LARGE else 4):
        first, second = (
            make(seeded(seed)) if make in unlike.DRAWN else make(seeded(seed), scene("coffee", 400))
        )
        assert verdict(jpeg(first, 90), jpeg(second, 90)) is None
        for kind in ("quality 40", "half size"):
            assert verdict(jpeg(first, 90), COPIES[kind](second, seeded())) is None


@pytest.mark.parametrize("make", [unlike.screenshot, unlike.invoice], ids=lambda make: make.__name__)
@pytest.mark.parametrize("tag", [1, 6])
def test_one_stroke_tells_a_half_size_copy_from_another_page(make, tag):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    for seed in range(12 if tag == 1 else 3):
        page, changed = make(seeded(seed))
        original, size = encoded(page, "JPEG", quality=90, exif=exif), (page.width // 2, page.height // 2)
        own, other = (each.resize(size, Image.Resampling.LANCZOS) for each in (opened(original), changed))
        assert verdict(original, encoded(own, "JPEG", exif=exif))
        assert verdict(original, encoded(other, "JPEG", exif=exif)) is None


def test_a_large_screen_is_not_reduced_below_its_copy():
    page = unlike.large_screen(seeded(1))[0]
    found = verdict(jpeg(page, 90), COPIES["shrunk, saved twice"](page, seeded()))
    assert found is None or found.holds_more[1]


def test_coarse_copies_of_a_grainy_photo_have_no_new_noise():
    original = opened(jpeg(unlike.still(seeded(), scene("coffee", 400))[0], 90))
    poor, half = jpeg(original, 25), jpeg(original.reduce(2), 75)
    assert verdict(poor, half) and verdict(jpeg(original, 90), jpeg(opened(poor), 95))


def test_a_faded_jpeg_shows_the_coefficients_that_clipping_hides():
    page = unlike.invoice(seeded())[0]
    file, places = jpeg(page, 40), np.arange(2000, 4000)
    steps = compression_of(file).steps
    source = centred_blocks(np.asarray(page.convert("L")), places) @ cosines()
    plain = centred_blocks(np.asarray(opened(file).convert("L")), places) @ cosines()
    faded, gains = faded_grey(file, 1)
    restored = centred_blocks(faded, places) @ cosines() * gains
    assert (np.abs(restored - source) - steps / 2).max() < 8 < (np.abs(plain - source) - steps / 2).max()


def test_pictures_of_any_shape_can_be_compared():
    random = seeded()
    for _ in range(150):
        size = random.choice([1, 2, 3, 7, 8, 9, 17, 40, 300], 2).tolist()
        picture = scene("coffee").resize(size).convert(random.choice(["RGB", "L", "CMYK"]))
        smaller = picture.resize([max(int(side * 0.6), 1) for side in size])
        original = encoded(picture, "JPEG", quality=90, progressive=random.random() < 0.5)
        verdict(original, encoded(smaller, "JPEG", quality=int(random.integers(1, 100))))
        assert verdict(original, original + bytes(1))


def test_orientations_in_turn_are_one():
    pixels = np.arange(6, dtype=np.uint8).reshape(2, 3)
    for first in ORIENTATIONS:
        for second in ORIENTATIONS:
            both = oriented(pixels, followed_by(first, second))
            assert np.array_equal(both, oriented(oriented(pixels, first), second))


def test_steps_are_read_as_pillow_reads_them():
    file = jpeg(scene("coffee"), 63)
    assert compression_of(file).steps.tolist() == Image.open(io.BytesIO(file)).quantization[0]


def test_the_earlier_generation_has_lost_less_whatever_the_later_one_was_saved_as():
    master = scene("coffee", 301)
    original = jpeg(master, 80)
    later = opened(original)
    for copy in (
        jpeg(later, 25),
        jpeg(later, 95),
        jpeg(ImageOps.mirror(later), 95),
        jpeg(later.rotate(90, expand=True), 80),
        encoded(later),
        encoded(opened(jpeg(later, 25))),
        encoded(later, "WEBP"),
    ):
        assert (lead(original, copy), lead(copy, original)) == (1, -1)
    assert lead(encoded(master), original) == lead(jpeg(master, 95), original) == 1


def test_a_mirrored_copy_at_the_same_quality_came_later():
    original = jpeg(scene("astronaut", 256), 85)  # Its blocks mirror exactly.
    copy = jpeg(ImageOps.mirror(opened(original)), 85)
    assert (lead(original, copy), lead(copy, original)) == (1, -1)


@pytest.mark.parametrize("tag", range(2, 9))
def test_generations_are_told_apart_under_any_exif_orientation(tag):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    upright = encoded(scene("coffee", 301), "JPEG", quality=97, exif=exif)
    later = encoded(opened(upright), "JPEG", quality=70, exif=exif)
    assert lead(later, jpeg(Image.fromarray(decode(later, 10**8).pixels), 95)) == 1


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.__name__)
def test_keypoints_alone_find_each_edit_and_no_other_picture(edit):
    edited = sketch(edited_file(scene("astronaut", 512), edit, seeded(1)))
    assert shared_part(edited, sketch(scene("astronaut", 512)))
    assert shared_part(edited, sketch(scene("coffee", 400))) is None


def test_one_template_is_not_a_shared_picture():
    same_place = np.eye(3)
    screens = [in_screenshot(scene(name).resize((300, 200)), seeded(4)) for name in ("coffee", "chelsea")]
    pages = [unlike.receipt(seeded(seed))[0] for seed in (0, 1)]
    for one, other in (screens, pages, (tile("brick", 0), tile("brick", 5))):
        assert shared_part(sketch(one), sketch(other), same_place) is None
        assert shared_part(sketch(one), sketch(one), same_place)
