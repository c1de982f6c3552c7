"""Copies, beside PDQ and pHash: python -m tools.copies [near] [unlike] [edits] [speed]"""

import argparse
import io
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import imagehash
import numpy as np
import pdqhash
from PIL import Image

from cloudindex import Index
from tools.copies_edits import COPIES, EDITS, edited_file
from tools.copies_unlike import DRAWN, FROM_PHOTOS, LARGE
from tools.datasets import DATA, files_of, jpeg, random_crop
from tools.timing import header, row

PDQ_BITS, PHASH_BITS = 31, 10
PEERS = ("PDQ", "pHash")


def opened(file):
    return Image.open(io.BytesIO(file) if isinstance(file, bytes) else file).convert("RGB")


def hashes(file):
    """PDQ in its 8 orientations, the upright first; and pHash."""
    image = opened(file)
    image.thumbnail((512, 512))  # as PDQ's own programs do
    return np.array(pdqhash.compute_dihedral(np.asarray(image))[0]), imagehash.phash(image).hash.ravel()


def peers_match(one, other):
    return (one[0] != other[0][0]).sum(axis=1).min() <= PDQ_BITS, (one[1] != other[1]).sum() <= PHASH_BITS


def built(workspace, files, preset="texture"):
    """An index of these encoded files, by name. They are written in the order given."""
    folder = Path(tempfile.mkdtemp(dir=workspace))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    index = Index.create(tempfile.mkdtemp(dir=workspace), preset)
    index.sync(folder)
    return index


def drawn(random, names, count):
    files = [file for name in names for file in files_of(name)]
    return [files[at] for at in random.choice(len(files), count, replace=False)]


def near(workspace, random, options):
    """Each original has one copy, which is written first, so that no date gives the order away."""
    sources = drawn(
        random, ["corel1k", "ukbench", "objects", "steel", "vistex", "outex13"], options.count * len(COPIES)
    )
    files, pairs = {}, defaultdict(list)
    for number, source in enumerate(sources):
        kind = list(COPIES)[number % len(COPIES)]
        files[f"{number}a.jpg"] = COPIES[kind](opened(source), random)
        files[f"{number}b.jpg"] = source.read_bytes()
        pairs[kind].append((f"{number}b.jpg", f"{number}a.jpg"))
    with built(workspace, files) as index:
        found = [group for group in index.duplicates() if group.kind == "near"]
    groups = {id: group.ids for group in found for id in group.ids}
    redundant = {member.id for group in found for member in group.members if member.redundant}
    header("copy, %", "grouped", "with the original first", "redundant", "the original redundant", *PEERS)
    for kind, each in pairs.items():
        grouped = [
            (
                copy in groups.get(source, ()),
                groups.get(copy, [""])[0] == source,
                copy in redundant,
                source in redundant,
            )
            for source, copy in each
        ]
        peers = [peers_match(hashes(files[copy]), hashes(files[source])) for source, copy in each]
        row(kind, *100 * np.mean(grouped, axis=0), *100 * np.mean(peers, axis=0))


def unlike(workspace, random, options):
    """Pairs that must not be grouped: saved alike, and with the second degraded in several ways."""
    photos = iter(drawn(random, ["corel1k", "ukbench"], options.count * len(FROM_PHOTOS)))
    views = iter(range(0, 1000, 4))
    makers = {make.__name__: lambda make=make: make(random) for make in DRAWN}
    makers |= {make.__name__: lambda make=make: make(random, opened(next(photos))) for make in FROM_PHOTOS}
    makers["second view"] = lambda: [opened(file) for file in files_of("ukbench")[next(views) :][:2]]
    large = [make.__name__ for make in LARGE]
    savings = {
        "saved alike": lambda image: jpeg(image, 90),
        "quality 40": lambda image: jpeg(image, 40),
        "half size": lambda image: COPIES["half size"](image, random),
        "saved twice": lambda image: COPIES["shrunk, saved twice"](image, random),
        "WebP": lambda image: COPIES["WebP"](image, random),
    }
    header("wrongly grouped (and redundant)", "pairs", *savings, *(f"{peer}, saved alike" for peer in PEERS))
    for name, make in makers.items():
        count = options.count // (5 if name in large else 1)
        pairs = [make() for _ in range(count)]
        firsts, wrong = {f"{n}a.jpg": jpeg(first, 90) for n, (first, _) in enumerate(pairs)}, []
        for save in savings.values():
            seconds = {f"{n}b.jpg": save(second) for n, (_, second) in enumerate(pairs)}
            with built(workspace, firsts | seconds) as index:
                copies = [member for group in index.duplicates() for member in group.members[1:]]
            lost = sum(member.redundant for member in copies)
            wrong.append(f"{len(copies)} ({lost})" if copies else 0)
        peers = [peers_match(*(hashes(jpeg(image, 90)) for image in pair)) for pair in pairs]
        row(name, count, *wrong, *np.sum(peers, axis=0))


def edits(workspace, random, options):
    """Edits of pictures of one set, looked up among all of it; and pictures of other sets, which are new."""
    files = files_of(options.set)
    stored = [hashes(file) for file in files]
    results, strays = defaultdict(list), []
    with built(
        workspace, {f"{n}.jpg": file.read_bytes() for n, file in enumerate(files)}, options.preset
    ) as index:
        start = time.process_time()
        for number in range(options.count * len(EDITS)):
            edit, source = EDITS[number % len(EDITS)], int(random.integers(len(files)))
            query = edited_file(opened(files[source]), edit, random)
            found = {int(Path(hit.id).stem) for hit in index.copies(query)}
            strays += [(files[source].name, files[other].name) for other in found - {source}]
            for name in (edit.__name__, "all"):
                results[name].append((source in found, *peers_match(hashes(query), stored[source])))
        each = (time.process_time() - start) / len(results["all"])
        others = [name for name in ("corel1k", "captioned", "ukbench", "objects") if name != options.set]
        new = [file.name for file in drawn(random, others, 4 * options.count) if index.copies(file)]
    header(f"edit found in {options.set}, %", options.preset, *PEERS)
    for name in [*(edit.__name__ for edit in EDITS), "all"]:
        row(name, *100 * np.mean(results[name], axis=0))
    print(f"\n{each:.2f} s of processor time a query, making it included")
    print(f"new pictures with any hit: {len(new)} of {4 * options.count} {new}")
    print(f"hits other than the source, to be looked at: {sorted(set(strays))}")


def speed(workspace, random, options):
    """Photos are blends of two of corel1k, cut at random, at its size. A tenth are copies."""
    photos = [opened(file).resize((384, 256)) for file in files_of("corel1k")]

    def photo():
        one, other = (photos[at] for at in random.integers(len(photos), size=2))
        cuts = [it.resize(it.size, box=random_crop(it, (0.8, 0.8), random)) for it in (one, other)]
        return jpeg(Image.blend(*cuts, 0.3), 90)

    def large_photo():
        """A phone's photo, with its grain, and a blend faintly over it."""
        ground = phones[random.integers(len(phones))]
        return jpeg(Image.blend(ground, opened(photo()).resize(ground.size), 0.3), 95)

    phones = [opened(file) for file in sorted((DATA / "camera").glob("*.jpg"))]
    header("photos", "groups", "build, s", "duplicates, s", "over build", "second run, s", "new picture, ms")
    for make, count in [*((photo, count) for count in options.sizes), (large_photo, options.large)]:
        folder = Path(tempfile.mkdtemp(dir=workspace))
        for number in range(count * 9 // 10):
            (folder / f"{number}.jpg").write_bytes(content := make())
            if number % 9 == 0:
                copy = list(COPIES.values())[number // 9 % 4](opened(content), random)
                (folder / f"{number}-copy.jpg").write_bytes(copy)
        new = drawn(random, ["ukbench"], 20)
        with Index.create(tempfile.mkdtemp(dir=workspace), options.preset) as index:
            build, _ = processor_time(index.sync, folder)
            (first, groups), (second, _) = (processor_time(index.duplicates) for _ in range(2))
            lookup = 1000 * np.median([processor_time(index.copies, file)[0] for file in new])
        name = f"{count} large" if make is large_photo else count
        row(name, len(groups), build, first, first / build, second, lookup, digits=2)


def processor_time(work, *arguments):
    start, result = time.process_time(), work(*arguments)
    return time.process_time() - start, result


def main():
    parts = {part.__name__: part for part in (near, unlike, edits, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--count", type=int, default=50, help="of each kind of copy, pair or edit (50)")
    parser.add_argument("--preset", default="texture")
    parser.add_argument("--set", default="corel1k", help="the pictures that are edited (corel1k)")
    parser.add_argument("--sizes", type=int, nargs="+", default=[2500, 10_000])
    parser.add_argument("--large", type=int, default=120, help="photos of 8 megapixels (120)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as workspace:
            parts[name](workspace, np.random.default_rng(options.seed), options)


if __name__ == "__main__":
    main()
