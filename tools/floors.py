"""The least that a build or a sync could do."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from cloudindex.threads import cores


def decode_only(folder: Path) -> None:
    def decode(files: list[Path]) -> None:
        for file in files:
            with Image.open(file) as image:
                image.draft("RGB", (128, 128))
                image.load()

    files = list(folder.rglob("*.jpg"))
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(decode, [files[start :: cores()] for start in range(cores())]))


def walk_only(folder: str | Path) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                walk_only(entry.path)
            else:
                entry.stat()


if __name__ == "__main__":
    decode_only(Path(sys.argv[1]))
