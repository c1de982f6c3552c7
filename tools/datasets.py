"""The labelled sets that the benchmarks read, and pictures made from them."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from cloudindex.arrays import Array
from cloudindex.images.formats import has_image_suffix

DATA = Path(os.environ.get("CLOUDINDEX_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
SETS = {"vistex": 16, "outex13": 20, "corel1k": 20, "steel": 50, "objects": 30}  # with the k of each


def files_of(name: str) -> list[Path]:
    files = sorted(path for path in (DATA / name).rglob("*") if has_image_suffix(path.name))
    if not files:
        raise SystemExit(f"no images in {DATA / name}: set CLOUDINDEX_DATA to the folder that holds the sets")
    return files


def labels_of(files: list[Path]) -> Array:
    return np.unique([file.parent.name for file in files], return_inverse=True)[1]


def id_of(file: Path) -> str:
    return f"{file.parent.name}/{file.name}"


def jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def half_size_copy(file: Path) -> bytes:
    with Image.open(file) as image:
        return jpeg(image.resize((image.width // 2, image.height // 2), Image.Resampling.LANCZOS), 70)


def random_crop(
    image: Image.Image, share: tuple[float, float], random: np.random.Generator
) -> tuple[int, ...]:
    """A box with these shares of the width and height, anywhere."""
    extent = np.multiply(share, image.size)
    corner = random.uniform(0, np.subtract(image.size, extent))
    return tuple(np.rint([*corner, *(corner + extent)]).astype(int).tolist())


def write_photos(folder: Path, count: int, pixels: int | None = None) -> Path:
    """Cuts of the camera photos, scaled to this many pixels, or else nearly whole."""
    folder.mkdir(parents=True)
    photos, random = (
        [Image.open(file).convert("RGB") for file in files_of("camera")],
        np.random.default_rng(0),
    )
    for number in range(count):
        photo, share = photos[number % len(photos)], random.uniform(0.4, 1) if pixels else 0.98
        cut = photo.crop(random_crop(photo, (share, share), random))
        zoom = (pixels / (cut.width * cut.height)) ** 0.5 if pixels else 1
        cut.resize((round(cut.width * zoom), round(cut.height * zoom)), reducing_gap=2).save(
            folder / f"{number}.jpg", quality=90
        )
    return folder


def patches(count: int, seed: int = 0) -> Iterator[Array]:
    """Square cuts of every size from the pictures of all five sets, half of them mirrored."""
    pictures = [np.asarray(Image.open(file).convert("RGB")) for name in SETS for file in files_of(name)]
    shares = np.cumsum([picture.shape[0] * picture.shape[1] for picture in pictures])
    random = np.random.default_rng(seed)
    for _ in range(count):
        picture = pictures[shares.searchsorted(random.integers(shares[-1]))]
        side = round(min(picture.shape[:2]) * random.uniform(0.25, 0.8))
        top, left = (random.integers(length - side + 1) for length in picture.shape[:2])
        yield picture[top : top + side, left : left + side][:, :: random.choice((1, -1))]


def write_tiny_files(folder: Path, count: int, seed: int = 0) -> Path:
    for number, patch in enumerate(patches(count, seed)):
        (parent := folder / f"{number % max(count // 500, 10):04}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(patch).save(parent / f"{number}.jpg", quality=85)
    return folder
