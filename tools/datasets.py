"""The labelled sets that the benchmarks read, and pictures made from them."""

import io
import os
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
