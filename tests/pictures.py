"""Small seeded inputs."""

import io
from functools import cache

import numpy as np
import skimage.data
from PIL import Image

from cloudindex import Cloud

SCENES = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "hubble_deep_field")
SURFACES = ("brick", "grass", "gravel")


@cache
def scene(name, side=256):
    image = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
    image.thumbnail((side, side))
    return image


def tile(name, number):
    """One of the 16 tiles of a surface."""
    top, left = 128 * (number // 4), 128 * (number % 4)
    return scene(name, 512).crop((left, top, left + 128, top + 128))


def noise(seed, size=(48, 32)):
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def cloud(seed, group=None, features=5):
    """Clouds of one group lie near each other."""
    random = np.random.default_rng(seed)
    centre = np.random.default_rng(10**6 + group).normal(size=features) * 4 if group is not None else 0
    return Cloud(centre + random.normal(size=features) + random.normal(size=(30, features)))


def ids(hits):
    return [hit.id for hit in hits]
