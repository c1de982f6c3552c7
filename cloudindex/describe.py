"""Pixels to the description that the store keeps. Writes and queries share these steps."""

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import MAX_FEATURES, Batched, Cloud
from cloudindex.copies.signature import signature, signatures_of
from cloudindex.errors import ArgumentError
from cloudindex.images.decode import ImageLike
from cloudindex.images.files import as_image_errors, open_bytes
from cloudindex.images.formats import check_size
from cloudindex.profiles.channel import Models
from cloudindex.recipe import Pipeline
from cloudindex.regions.windows import preview_of, window_points
from cloudindex.store.records import Description, Windows
from cloudindex.threads import GATE

ImageInput: TypeAlias = ImageLike | Cloud
Clouds: TypeAlias = Mapping[str, Cloud]  # by channel


class Begun(NamedTuple):
    """What was made of a picture together with others, and need not be made again."""

    clouds: Clouds
    models: Models
    signature: bytes | None


NOT_BEGUN = Begun({}, {}, None)


def begin_together(pipeline: Pipeline, pictures: Sequence[Pixels]) -> list[Begun]:
    """Take the steps that are quicker on many pictures at once. None of them can refuse a picture."""
    if not pictures:
        return []
    clouds: list[dict[str, Cloud]] = [{} for _ in pictures]
    models: list[dict[str, Array]] = [{} for _ in pictures]
    for channel in pipeline.channels:
        if isinstance(channel.extractor, Batched):
            extracted = channel.extractor.many(pictures)
            with GATE:
                described = channel.model.describe_all([cloud.points for cloud in extracted])
            for at, (cloud, model) in enumerate(zip(extracted, described, strict=True)):
                clouds[at][channel.name], models[at][channel.name] = cloud, model
    return list(map(Begun, clouds, models, signatures_of(pictures)))


def clouds_of(
    pipeline: Pipeline, content: Pixels | Cloud, known: Collection[str] = (), begun: Begun = NOT_BEGUN
) -> Clouds:
    """An image's cloud in each channel, but for those whose models are `known` already."""
    if isinstance(content, Cloud):
        if len(pipeline.channels) > 1:
            raise ArgumentError(
                f"the {pipeline.recipe.preset} preset takes two clouds from an image, so not a Cloud"
            )
        return {pipeline.channels[0].name: content}
    wanted = [each for each in pipeline.channels if each.name not in known or each is pipeline.windowed]
    found = {each.name: begun.clouds.get(each.name) or each.extractor(content) for each in wanted}
    return {name: cloud if isinstance(cloud, Cloud) else Cloud(cloud) for name, cloud in found.items()}


def describe(
    pipeline: Pipeline,
    clouds: Clouds,
    pixels: Pixels | None,
    with_windows: bool = False,
    begun: Begun = NOT_BEGUN,
) -> Description:
    """The models of some clouds, and what is kept of the pixels that they came from."""
    models, windows = {}, None
    with GATE:  # OpenBLAS hangs a fork that comes while its threads are at work.
        for channel in pipeline.channels:
            if (name := channel.name) in clouds:
                ready = begun.models.get(name)
                models[name] = channel.model.describe(clouds[name].points) if ready is None else ready
        if with_windows and (windowed := pipeline.windowed):
            parts = windowed.model.describe(window_points(clouds[windowed.name]))
            windows = Windows(parts, b"" if pixels is None else preview_of(pixels))
    return Description(models, None if pixels is None else begun.signature or signature(pixels), windows)


def features_of(clouds: Clouds) -> dict[str, int]:
    return {name: cloud.points.shape[1] for name, cloud in clouds.items()}


def check_features(found: Mapping[str, int], held: Mapping[str, int]) -> None:
    """Raise unless an image's clouds are as wide as those that the index holds."""
    for name, count in held.items():
        if found[name] != count:
            raise ArgumentError(
                f"this index holds clouds of {count} features, and this one has {found[name]}"
            )


def unit_vectors(pipeline: Pipeline, matrix: Any, name: str) -> Array:
    """A caller's rows as an index of vectors stores them. Only their directions count."""
    if not pipeline.preset.takes_vectors:
        raise ArgumentError(
            f"the {pipeline.recipe.preset} preset describes pictures: for your own embeddings, "
            "create an index with the preset 'vectors'"
        )
    try:
        rows = np.asarray(matrix)
    except ValueError:  # Its rows differ in length.
        rows = np.empty(0)
    if rows.ndim != 2 or rows.dtype.kind not in "fiub" or not 0 < rows.shape[1] <= MAX_FEATURES:
        raise ArgumentError(
            f"{name} must be numbers, 1 to {MAX_FEATURES} a vector; got {rows.dtype} shaped {rows.shape}"
        )
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64, casting="same_kind"))
    if len(unusable := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
        raise ArgumentError(
            f"{name} needs a direction: row {unusable[0]} is all zeros, or holds NaN or infinity"
        )
    return np.divide(rows, lengths[:, None], out=np.empty(rows.shape, np.float32))


def detach(image: Any) -> Any:
    """A copy that can wait: the caller may reuse a buffer, or close a file, once it has yielded it."""
    if isinstance(image, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(image))
    if isinstance(image, Cloud | np.ndarray):
        return copy.deepcopy(image)
    if isinstance(image, Image.Image):
        check_size(*image.size)
        with as_image_errors():
            return image.copy()
    with open_bytes(image) as file, as_image_errors():
        return file.read()
