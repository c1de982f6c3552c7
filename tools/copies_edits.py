"""The ways in which pictures are copied and edited. Each takes a picture and a seeded generator."""

import io

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from tools.copies_unlike import font, sentence
from tools.datasets import jpeg, random_crop

BICUBIC, LANCZOS = Image.Resampling.BICUBIC, Image.Resampling.LANCZOS


def _colour(random):
    return tuple(random.integers(0, 256, 3).tolist())


def _scaled(image, scale, method=LANCZOS):
    return image.resize((max(int(image.width * scale), 1), max(int(image.height * scale), 1)), method)


def _saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def mirrored(image, random):
    return ImageOps.mirror(image)


def turned(image, random):
    return image.rotate(90 * random.integers(1, 4), expand=True)


def straightened(image, random):
    """Turned by 2 to 8 degrees. Half are then cut to hide the empty corners."""
    image = image.rotate(random.uniform(2, 8) * random.choice([-1, 1]), BICUBIC)
    return ImageOps.crop(image, (image.width // 10, image.height // 10)) if random.random() < 0.5 else image


def cropped(image, random):
    return image.crop(random_crop(image, random.uniform(0.6, 0.9, 2), random))


def stretched(image, random):
    factor = random.uniform(1.2, 1.5) ** random.choice([-1, 1])
    return image.resize((round(image.width * factor), image.height), BICUBIC)


def padded(image, random):
    side = round(max(image.size) * (1.25 if image.width == image.height else 1))
    square = Image.new("RGB", (side, side), ["white", "black", _colour(random)][random.integers(3)])
    square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
    return square


def captioned(image, random):
    """Large outlined words over the top, and a bar with more of them below."""
    size = image.height // 9
    image = ImageOps.expand(image, (0, 0, 0, 2 * size * random.integers(2)), "white")
    draw = ImageDraw.Draw(image)
    for top in (size // 3, image.height - size * 3 // 2):
        words = sentence(random, 3).upper()
        draw.text((size // 2, top), words, "white", font(size), stroke_width=2, stroke_fill="black")
    return image


def in_screenshot(image, random):
    """On a phone or in a browser's window, among lines of text."""
    size = [(720, 1400), (1400, 900)][random.integers(2)]
    paper, ink = [("white", "#222222"), ("#18181c", "#dddddd")][random.integers(2)]
    screen = Image.new("RGB", size, paper)
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, size[0], 80), _colour(random))
    for top in range(100, size[1], 56):
        draw.text((30, top), sentence(random, random.integers(2, 9)), ink, font(24))
    share = random.uniform(0.8, 1) if size[0] < size[1] else random.uniform(0.5, 0.75)
    image = ImageOps.contain(image, (round(size[0] * share), round(size[1] * 0.75)), LANCZOS)
    screen.paste(image, tuple(random.integers((0, 90), np.subtract(size, image.size) + 1).tolist()))
    return screen


def filtered(image, random):
    values = (np.asarray(image) / 255) ** random.uniform(0.7, 1.4) * random.uniform(0.8, 1.2, 3)
    image = Image.fromarray((values * 255).clip(0, 255).astype(np.uint8))
    image = ImageEnhance.Color(image).enhance(random.uniform(0.4, 1.7))
    return ImageEnhance.Contrast(image).enhance(random.uniform(0.8, 1.3))


def grey(image, random):
    return image.convert("L").convert("RGB")


def photographed(image, random):
    """A print on a table, seen at an angle in uneven light, a little blurred and noisy."""
    image = _scaled(image, 700 / max(image.size))
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)])
    seen = (0.12 + 0.76 * corners + random.uniform(-0.1, 0.1, (4, 2))) * image.size
    view = cv2.getPerspectiveTransform(np.float32(corners * image.size), np.float32(seen))
    values = cv2.warpPerspective(np.asarray(image), view, image.size, borderValue=_colour(random))
    light = np.linspace(*random.uniform(0.7, 1.1, 2), image.width)[:, None] * random.uniform(0.9, 1.1, 3)
    values = values * light + random.normal(0, 4, values.shape)
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(1))


def several(image, random):
    for edit in (cropped, [mirrored, straightened][random.integers(2)], filtered, captioned):
        image = edit(image, random)
    return image


EDITS = (
    *(mirrored, turned, straightened, cropped, stretched, padded, captioned),
    *(in_screenshot, filtered, grey, photographed, several),
)


def edited_file(image, edit, random):
    """The edit, at 400 to 800 pixels and quality 75."""
    image = edit(image, random)
    return jpeg(_scaled(image, random.uniform(400, 800) / max(image.size)), 75)


# Near copies, as files. The target is for the first four.
COPIES = {
    "half size": lambda image, random: jpeg(_scaled(image, 0.5), 75),
    "quality 40": lambda image, random: jpeg(image, 40),
    "mirrored": lambda image, random: jpeg(mirrored(image, random), int(random.choice([75, 85, 95]))),
    "turned": lambda image, random: jpeg(turned(image, random), int(random.choice([75, 85, 95]))),
    "any size and filter": lambda image, random: jpeg(
        _scaled(image, random.uniform(0.3, 0.95), Image.Resampling(random.integers(1, 6))), 80
    ),
    "half size, quality 40": lambda image, random: jpeg(image.reduce(2), 40),
    "quality 25, then PNG": lambda image, random: _saved(
        Image.open(io.BytesIO(jpeg(image, 25))), "PNG", compress_level=1
    ),
    "shrunk, saved twice": lambda image, random: jpeg(
        Image.open(io.BytesIO(jpeg(_scaled(image, 0.6), 80))), 70
    ),
    "enlarged": lambda image, random: jpeg(_scaled(image, random.uniform(1.2, 3), BICUBIC), 85),
    "WebP": lambda image, random: _saved(image, "WEBP", quality=75, method=0),
}
