"""The caller's own vectors, which need no describing and so no workers."""

from collections.abc import Iterable, Mapping
from typing import Any

import xxhash

from cloudindex.checks import check_id, check_list, check_metadata
from cloudindex.describe import check_features, unit_vectors
from cloudindex.errors import ArgumentError
from cloudindex.ingest.jobs import Described, Job
from cloudindex.ingest.writer import MAX_COMMIT, Writer
from cloudindex.store.records import Description, File


def add_vectors(
    writer: Writer, ids: Iterable[str], matrix: Any, metadata: Iterable[Mapping[str, Any] | None] | None
) -> None:
    """Check all of the vectors, and then store them in commits of bounded size."""
    ids = [check_id(id) for id in check_list("ids", ids)]
    vectors = unit_vectors(writer.pipeline, matrix, "vectors")
    if len(ids) != len(vectors):
        raise ArgumentError(
            f"there are {len(ids)} ids for {len(vectors)} vectors: give a matrix with one row for each id"
        )
    if isinstance(metadata, Mapping):
        raise ArgumentError("metadata is a list with a dict for each vector, as in [{'label': 'cat'}, ...]")
    fields = [{}] * len(ids) if metadata is None else [*map(check_metadata, check_list("metadata", metadata))]
    if len(fields) != len(ids):
        raise ArgumentError(
            f"there are {len(fields)} metadata dicts for {len(ids)} vectors: give one for each"
        )
    channel = writer.pipeline.channels[0].name
    features = {channel: vectors.shape[1]}
    check_features(features, writer.store.read(lambda view: view.state.features if view.state.count else {}))

    def result(at: int) -> tuple[Job, Described]:
        file = File(ids[at], xxhash.xxh3_128_digest(vectors[at]), None, {}, {})
        described = Described(file, [Description({channel: vectors[at]})], features)
        return Job(ids[at], described, fields[at]), described

    for start in range(0, len(ids), MAX_COMMIT):
        end = min(start + MAX_COMMIT, len(ids))
        writer.commit([result(at) for at in range(start, end)], building=end < len(ids))
        if writer.workers.progress:
            writer.workers.progress(end, len(ids))
    writer.settle()
