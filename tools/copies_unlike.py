"""Pairs of pictures that look alike and are not copies. Each maker takes a seeded generator."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

WORDS = "total amount paid order item water green delivery account number north bread office invoice".split()  # noqa: SIM905
# The first four pairs differ by a single short stroke.
DIGITS = ("38", "68", "08", "56", "17", "49", "27")


def font(size):
    return ImageFont.load_default(size)


def sentence(random, words):
    return " ".join(random.choice(WORDS, words))


def _with_digits(page, random, text_size, ink):
    """The page twice, with one digit of an amount changed."""
    place = random.uniform(0.1, 0.7) * page.width, page.height - 3.3 * text_size
    amount, pair = random.integers(100, 999), []
    for digit in random.choice(DIGITS):
        pair.append(page.copy())
        ImageDraw.Draw(pair[-1]).text(place, f"Total {amount}.{digit}0", ink, font(text_size))
    return pair


def _page(random, size, text_size, paper, ink):
    page = Image.new("RGB", size, paper)
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, size[0], size[1] // 12), tuple(random.integers(0, 200, 3).tolist()))
    for top in range(size[1] // 9, int(size[1] * random.uniform(0.3, 0.85)), text_size * 3 // 2):
        words = random.integers(2, max(size[0] // (4 * text_size), 3))
        draw.text((size[0] // 12, top), sentence(random, words), ink, font(text_size))
    return page


def invoice(random):
    """A4 at 100 or 150 dots an inch, in type of 9 points."""
    zoom = random.choice([1, 1.5])
    size, text_size = (round(827 * zoom), round(1169 * zoom)), round(13 * zoom)
    return _with_digits(_page(random, size, text_size, "white", "black"), random, text_size, "black")


def large_page(random):
    """A4 at 300 dots an inch, in type of 6 to 9 points."""
    text_size = int(random.integers(25, 38))
    return _with_digits(_page(random, (2480, 3508), text_size, "white", "black"), random, text_size, "black")


def screenshot(random):
    """Grey type on a light or a dark screen."""
    paper, ink = [("#f4f4f6", "#666666"), ("#1e1e22", "#a0a0a0")][random.integers(2)]
    size, text_size = [((1920, 1080), 14), ((750, 1334), 24), ((1366, 768), 13)][random.integers(3)]
    return _with_digits(_page(random, size, text_size, paper, ink), random, text_size, ink)


def receipt(random):
    """Faded print on grainy paper. Even the grain is the same in both."""
    pair = _with_digits(_page(random, (600, 1300), 20, "#e8e4da", "#606068"), random, 20, "#606068")
    grain = random.normal(0, 4, (1300, 600, 1))
    return [_from_floats(np.asarray(page.filter(ImageFilter.GaussianBlur(0.7))) + grain) for page in pair]


def _written(page, text, place, height, ink):
    """In another typeface, drawn by OpenCV."""
    pixels, face = np.array(page), cv2.FONT_HERSHEY_DUPLEX
    cv2.putText(pixels, text, place, face, cv2.getFontScaleFromHeight(face, height), ink, 1, cv2.LINE_AA)
    return Image.fromarray(pixels)


def form(random):
    """Rows of boxes, of which one more has a small pencil tick."""
    page, side = _page(random, (850, 1100), 16, "white", "black"), int(random.integers(10, 16))
    for top in range(122, 1000, 24):
        ImageDraw.Draw(page).rectangle((30, top, 30 + side, top + side), outline="black")
    top, ticked = 122 + 24 * int(random.integers(36)), page.copy()
    ImageDraw.Draw(ticked).line([(33, top + 5), (35, top + 8), (38, top + 3)], "#707070")
    return [page, ticked]


def statement(random):
    """A scan of columns of figures, in which one amount has lost its decimal point or gained a minus."""
    page = Image.new("RGB", (900, 1200), "#f2f0ea")
    places = [(left, top) for left in (90, 330, 570) for top in range(80, 1100, 60)]
    texts = [f"{random.integers(10, 9999)}.{random.integers(10, 99)}" for _ in places]
    at, ink = random.integers(len(places)), (40, 40, 50)
    for place, text in zip(places, texts, strict=True):
        page = page if place == places[at] else _written(page, text, place, 14, ink)
    pair = [_written(page, texts[at] + mark, places[at], 14, ink) for mark in ("", random.choice(["-", ","]))]
    tilt, grain = random.uniform(-2, 2), random.normal(0, 3, (1200, 900, 1))
    return [
        _from_floats(it.rotate(tilt, Image.Resampling.BICUBIC, fillcolor="#f2f0ea") + grain) for it in pair
    ]


def large_screen(random):
    """An 8.3-megapixel screen, in grey type of 14 to 24 pixels."""
    text_size = int(random.integers(14, 25))
    page = _page(random, (3840, 2160), text_size, "#ffffff", "#444444")
    return _with_digits(page, random, text_size, "#444444")


def slide(random):
    """One more short line, in a pale colour."""
    first = _page(random, (1280, 720), 32, "#fdfdf8", "#203050")
    second = first.copy()
    ImageDraw.Draw(second).text((1000, 670), sentence(random, 1), "#c8c8c8", font(20))
    return [first, second]


def product(random):
    """One shape in two colours that differ by 12 to 40 levels, all over or in a badge."""
    colour = random.integers(45, 210, 3)
    shift = random.permutation([1, -1, 0]) * random.integers(12, 40)
    corners = [tuple(corner) for corner in random.integers(60, 540, (7, 2)).tolist()]
    badge, pair = random.random() < 0.5, []
    for shade in (colour, colour + shift):
        pair.append(Image.new("RGB", (600, 600), "white"))
        draw = ImageDraw.Draw(pair[-1])
        draw.polygon(corners, tuple((colour if badge else shade).tolist()))
        draw.ellipse((280, 280, 330, 330), tuple(shade.tolist()))
    return pair


def stamped(random, photo):
    """A camera's clock in the corner, a second apart."""
    return _with_digits(photo, random, max(photo.width // 50, 14), "#ffe040" if _is_dark(photo) else "black")


def moved(random, photo):
    """A burst on a tripod: the most detailed of ten small places moves by a few pixels."""
    side = max(min(photo.size) // 14, 12)
    corners = random.integers(4, np.subtract(photo.size, side + 8), (10, 2)).tolist()
    left, top = max(
        corners, key=lambda at: np.std(photo.crop((*at, at[0] + side, at[1] + side)).convert("L"))
    )
    second = photo.copy()
    second.paste(photo.crop((left + 3, top + 2, left + side + 3, top + side + 2)), (left, top))
    return [photo, second]


def blinked(random, photo):
    """A burst on a tripod, under faint new noise, in which a spot of 5 by 3 pixels changes its shade."""
    values = np.asarray(photo, np.float32)
    spot = np.zeros(values.shape[:2], np.float32)
    top, left = random.integers(10, np.subtract(spot.shape, 10))
    spot[top : top + 3, left : left + 5] = 50 if values[top, left].mean() < 128 else -50
    frames = values, values + cv2.GaussianBlur(spot, (0, 0), 0.7)[..., None]
    return [_from_floats(frame + random.normal(0, 1, frame.shape)) for frame in frames]


def shaken(random, photo):
    """A burst by hand: all moves by 0.4 to 2 pixels, under new sensor noise."""
    angle, length = random.uniform(0, 2 * np.pi), random.uniform(0.4, 2)
    shift = (1, 0, length * np.cos(angle), 0, 1, length * np.sin(angle))
    frames = photo, photo.transform(photo.size, Image.Transform.AFFINE, shift, Image.Resampling.BICUBIC)
    frames = [np.asarray(frame)[3:-3, 3:-3] for frame in frames]
    return [_from_floats(frame + random.normal(0, 2, frame.shape)) for frame in frames]


def still(random, photo):
    """A burst on a tripod in which nothing moves. Only the sensor's noise is new."""
    values = np.asarray(photo.filter(ImageFilter.GaussianBlur(0.8)))
    return [_from_floats(values + random.normal(0, 4, (*values.shape[:2], 1))) for _ in range(2)]


def retouched(random, photo):
    """A slight change of exposure, contrast, colour or focus."""
    change = random.integers(4)
    if change == 3:
        return [photo, photo.filter(ImageFilter.GaussianBlur(2))]
    enhancer, factor = [
        (ImageEnhance.Brightness, 1.07),
        (ImageEnhance.Contrast, 1.12),
        (ImageEnhance.Color, 0.7),
    ][change]
    return [photo, enhancer(photo).enhance(factor)]


def faint(random):
    """Two pieces of one surface, whose grain is a level or three."""
    shade, depth = random.integers(60, 200, 3), random.uniform(1, 3)
    return [_from_floats(shade + random.normal(0, depth, (200, 200, 1))) for _ in range(2)]


def _is_dark(photo):
    return np.asarray(photo)[-photo.height // 5 :].mean() < 128


def _from_floats(values):
    return Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))


DRAWN = (invoice, large_page, screenshot, large_screen, receipt, form, statement, slide, product, faint)
LARGE = (large_page, large_screen)
FROM_PHOTOS = (stamped, moved, blinked, shaken, still, retouched)
