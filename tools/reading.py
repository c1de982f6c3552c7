"""What reading pictures costs: processor time against a bare decoder, and memory against the budget.

    python -m tools.reading speed     small JPEGs, phone photos, RAW, tiles and regions
    python -m tools.reading memory    each format's peak, against what it claims from the budget
    python -m tools.reading deep      accuracy on deep frames, against their 8-bit twins

Peaks are read from /proc, so `memory` needs Linux.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image

from cloudindex import Index
from cloudindex.images.decode import decode
from cloudindex.images.parts import read_parts, read_region
from cloudindex.images.reading import Reading
from cloudindex.images.resample import working_size
from tools.datasets import DATA
from tools.dng import dng
from tools.timing import header, row

AREA = 128 * 128
PEAK = """
import re, sys, time
from cloudindex.images import budget
from cloudindex.images.decode import decode
def status(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
claimed, take = [], budget.Claim.take
budget.Claim.take = lambda claim, size: (claimed.append(size), take(claim, size))
before, start = status("VmRSS"), time.process_time()
decode(sys.argv[1], 128 * 128)
print(status("VmHWM") - before, claimed[0] >> 20, time.process_time() - start)
"""


def processor_ms(works: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    """Median processor time. The works take turns."""
    times = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            start = time.process_time()
            work()
            times[name].append(1000 * (time.process_time() - start))
    return {name: statistics.median(each) for name, each in times.items()}


def bare_pillow(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        image.draft(None, working_size(*image.size, AREA))
        return np.asarray(image)


def photo(width: int, height: int) -> np.ndarray:
    """A phone photo, repeated to fill this size."""
    values = np.asarray(Image.open(min((DATA / "camera").glob("*.jpg"))))
    return np.tile(values, (-(-height // len(values)), -(-width // values.shape[1]), 1))[
        :height, :width
    ].copy()


def write_scan(path: Path, side: int) -> None:
    """A tiled TIFF whose tiles are all the same piece of a photo."""
    tile = imagecodecs.jpeg8_encode(photo(1512, 1512)[1000:, 1000:].copy(), 80)
    tiles = (tile for _ in range((-(-side // 512)) ** 2))
    tifffile.imwrite(
        path, tiles, shape=(side, side, 3), dtype="u1", tile=(512, 512), compression="jpeg", bigtiff=True
    )


def speed(folder: Path) -> None:
    header("work", "ms", "against", "ms", "ratio")

    def compare(
        ours: str, work: Callable[[], object], theirs: str, peer: Callable[[], object], count: int = 1
    ) -> None:
        first, second = processor_ms({ours: work, theirs: peer}).values()
        row(ours, first / count, theirs, second / count, first / second, digits=2)

    for name, paths in {
        "a 384x256 JPEG": sorted((DATA / "corel1k").glob("*/*.jpg"))[::5],
        "a phone's JPEG": sorted((DATA / "camera").glob("*.jpg")),
    }.items():
        compare(
            name,
            lambda paths=paths: [decode(path, AREA) for path in paths],
            "Pillow's `open` and `draft`",
            lambda paths=paths: [bare_pillow(path) for path in paths],
            len(paths),
        )
    sensor, raw, embedded = Image.fromarray(photo(6000, 4000)), folder / "raw.dng", folder / "embedded.jpg"
    for size in ((6000, 4000), (1620, 1080)):
        sensor.resize(size).save(embedded, quality=90)
        raw.write_bytes(dng(np.asarray(sensor), embedded.read_bytes()))
        compare(
            f"a 24 MP DNG with a {size[0]}x{size[1]} preview",
            lambda: decode(raw, AREA),
            "that JPEG alone",
            lambda: decode(embedded, AREA),
        )
    write_scan(scan := folder / "scan.tif", 4096)
    compare(
        "all 961 tiles of a 4096x4096 TIFF",
        lambda: sum(1 for _ in read_parts(scan, AREA, Reading(tile=256))),
        "`tifffile.imread`",
        lambda: tifffile.imread(scan, maxworkers=1),
    )
    write_scan(large := folder / "large.tif", 50_000)
    compare(
        "a 256 px region of a 2.5 GP TIFF",
        lambda: read_region(large, None, (3000, 3000, 3256, 3256), AREA),
        "that of the 4096x4096 one",
        lambda: read_region(scan, None, (3000, 3000, 3256, 3256), AREA),
    )


def memory(folder: Path) -> None:
    rgb = photo(6000, 4000)
    image, deep = Image.fromarray(rgb), rgb.astype(np.uint16) * 257
    rgba = np.dstack([rgb, rgb[..., 1]])

    def heic(chroma: int, path: Path) -> None:
        pillow_heif.from_pillow(image).save(path, chroma=chroma, enc_params={"preset": "ultrafast"})

    writers: dict[str, Callable[[Path], object]] = {
        "JPEG": lambda path: image.save(path, "JPEG"),
        "progressive JPEG": lambda path: image.save(path, "JPEG", progressive=True, subsampling=0),
        "PNG with alpha": lambda path: Image.fromarray(rgba).save(path, "PNG", compress_level=1),
        "16-bit PNG": lambda path: path.write_bytes(imagecodecs.png_encode(deep, 1)),
        "WebP": lambda path: image.save(path, "WEBP", method=0),
        "lossless WebP": lambda path: image.save(path, "WEBP", lossless=True, method=0, quality=0),
        "AVIF": lambda path: image.save(path, "AVIF", speed=10),
        "AVIF with full chroma": lambda path: image.save(path, "AVIF", speed=10, subsampling="4:4:4"),
        "HEIC": partial(heic, 420),
        "HEIC with full chroma": partial(heic, 444),
        "JPEG 2000": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(rgb, 35)),
        "JPEG XL": lambda path: path.write_bytes(imagecodecs.jpegxl_encode(rgb, 90, effort=1)),
        "lossless JPEG XL": lambda path: path.write_bytes(
            imagecodecs.jpegxl_encode(rgba, lossless=True, effort=2)
        ),
        "RAW without a preview": lambda path: path.write_bytes(dng(rgb)),
        "16-bit TIFF in one strip": lambda path: tifffile.imwrite(
            path, deep, compression="zstd", rowsperstrip=4000
        ),
        "16-bit TIFF in strips": lambda path: tifffile.imwrite(path, deep, compression="zstd"),
        "float TIFF, uncompressed": lambda path: tifffile.imwrite(path, rgb.astype(np.float32)),
        "PNG of 20,000,000x1": lambda path: Image.new("RGB", (20_000_000, 1)).save(path, "PNG"),
        "PNG of 2x3,000,000": lambda path: Image.new("RGB", (2, 3_000_000)).save(path, "PNG"),
        "WebP of 268 MP": lambda path: Image.new("RGB", (16383, 16383)).save(
            path, "WEBP", lossless=True, method=0
        ),
        "tiled TIFF of 2.5 GP": lambda path: write_scan(path, 50_000),
    }
    header("file (24 MP unless stated)", "peak MB", "claimed MB", "processor seconds")
    for number, (name, write) in enumerate(writers.items()):
        if not (path := folder / f"{number}.picture").exists():
            write(path)
        done = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, text=True, check=True)
        peak, claimed, seconds = done.stdout.split()
        row(name, peak, claimed, float(seconds))


def deep(folder: Path) -> None:
    paths = sorted((DATA / "outex13").glob("*/*"))
    random = np.random.default_rng(0)

    def twelve_bits(grey: np.ndarray) -> np.ndarray:
        return grey.astype(np.uint16) * 16 + random.integers(0, 16, grey.shape, np.uint16)

    def with_hot_pixel(grey: np.ndarray) -> np.ndarray:
        values = twelve_bits(grey)
        if random.random() < 0.5:
            values.flat[random.integers(values.size)] = 65535
        return values

    def thermal(grey: np.ndarray) -> np.ndarray:
        return twelve_bits(grey) // 4 + 29_000

    def drifting(grey: np.ndarray) -> np.ndarray:
        return thermal(grey) + int(random.integers(2000))

    header("outex13 in grey, as", "precision at 20")
    for number, (name, change, value_range) in enumerate([
        ("8 bits", lambda grey: grey, None),
        ("12 bits with noise", twelve_bits, None),
        ("the same, a hot pixel in half of the frames", with_hot_pixel, None),
        ("thermal counts of 29,000 to 30,023", thermal, None),
        ("the same, with that range stated", thermal, (29_000, 30_023)),
        ("the same counts, each frame raised by up to 2,000", drifting, None),
        ("the same, with 29,000 to 32,023 stated", drifting, (29_000, 32_023)),
    ]):  # fmt: skip
        reading = Reading(value_range=value_range)
        frames = (
            decode(change(np.asarray(Image.open(path).convert("L"))), AREA, reading).pixels for path in paths
        )
        ids = [f"{path.parent.name}/{path.name}" for path in paths]
        with Index.create(folder / f"index{number}") as index:
            index.add_many(zip(ids, frames, strict=True), workers=1)
            right = [
                hit.id.split("/")[0] == id.split("/")[0]
                for id in ids[::3]
                for hit in index.search(id=id, k=20)
            ]
        row(name, 100 * float(np.mean(right)))


def main() -> None:
    parts = {"speed": speed, "memory": memory, "deep": deep}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "--keep", type=Path, help="a folder in which `memory` keeps its files for the next run"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
