"""The `neural` preset beside DINOv2-small under transformers, on the same files and cores."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import faiss
import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from cloudindex import Index
from cloudindex.networks.network import DINOV2
from cloudindex.profiles.combining import unit
from cloudindex.profiles.reranking import POOL, rerank
from tools.datasets import DATA, SETS, files_of, labels_of
from tools.quality import precision_by_id
from tools.timing import COMMAND, header, row


def peer(files: list[Path], processor: AutoImageProcessor, model: AutoModel) -> np.ndarray:
    """The usual recipe: short side 256, centre 224, single precision, the pooled vector."""
    vectors = []
    for start in range(0, len(files), 16):
        images = [Image.open(file).convert("RGB") for file in files[start : start + 16]]
        with torch.inference_mode():
            vectors.append(model(**processor(images, return_tensors="pt")).pooler_output.numpy())
    return unit(np.concatenate(vectors))


def peer_precisions(vectors: np.ndarray, labels: np.ndarray, k: int) -> list[float]:
    """Searched exactly, and then with our re-ranking."""
    squares, nearest = faiss.knn(vectors, vectors, POOL)
    scores = rerank(vectors, vectors[nearest], np.sqrt(squares.clip(0)))
    reranked = np.take_along_axis(nearest, np.argsort(-scores, kind="stable"), axis=1)
    return [100 * np.mean(labels[each[:, :k]] == labels[:, None]) for each in (nearest, reranked)]


PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    sets = {name: SETS[name] for name in parser.parse_args().sets}
    processor, model = (
        AutoImageProcessor.from_pretrained(DINOV2.repository, revision=DINOV2.revision),
        AutoModel.from_pretrained(DINOV2.repository, revision=DINOV2.revision).eval(),
    )
    quality, speed = defaultdict(list), defaultdict(list)
    for name, k in sets.items():
        files, start = files_of(name), time.perf_counter()
        vectors = peer(files, processor, model)
        theirs = len(files) / (time.perf_counter() - start)
        with tempfile.TemporaryDirectory() as scratch:
            build, start = [COMMAND, "build", DATA / name, scratch, "--preset", "neural"], time.perf_counter()
            megabytes = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *build]))
            ours = len(files) / (time.perf_counter() - start)
            found = [precision_by_id(Index.open(scratch), k, reranked) for reranked in (False, True)]
        names = "DINOv2", "DINOv2, re-ranked", "neural, no re-ranking", "neural"
        for label, value in zip(names, peer_precisions(vectors, labels_of(files), k) + found, strict=True):
            quality[label].append(value)
        names = "DINOv2, images/s", "whole `cloudindex build`, images/s", "ratio", "its peak memory, MB"
        for label, value in zip(names, (theirs, ours, ours / theirs, megabytes), strict=True):
            speed[label].append(value)
    header("precision", *sets, "mean error")
    for label, values in quality.items():
        row(label, *values, 100 - np.mean(values))
    header("speed", *sets)
    for label, values in speed.items():
        row(label, *values)


if __name__ == "__main__":
    main()
