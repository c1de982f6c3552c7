"""A query's picture, or a marked example, described before any transaction begins."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cloudindex.arrays import Pixels
from cloudindex.boxes import PixelBox
from cloudindex.checks import check_list
from cloudindex.clouds.cloud import Cloud
from cloudindex.describe import Clouds, ImageInput, clouds_of, describe, detach, unit_vectors
from cloudindex.errors import ArgumentError, ImageError
from cloudindex.images.decode import Picture, decode
from cloudindex.images.parts import read_region, tile_boxes
from cloudindex.profiles.channel import Models
from cloudindex.recipe import FULL_SIZE, Pipeline
from cloudindex.sources.pixels import StoredPicture
from cloudindex.store.records import Description

QUERY_TILES = 25  # A larger query is judged by a sample of its tiles, whose mean has settled by then.
READ_WHOLE = 50_000_000  # pixels. A query up to this size is decoded once, and a larger one tile by tile.
NEARLY_A_TILE = 0.9  # A query whose side is this share of a tile's is described as a tile is.


class Patch(NamedTuple):
    """The part of a query by which its place in a tiled picture is found. It is at most one tile."""

    pixels: Pixels  # at their own resolution
    models: Models
    corner: tuple[int, int]  # within the query
    query_size: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Outside:
    """An image that is not in the index, or a box of any image."""

    description: Description
    clouds: Clouds
    pixels: Pixels | None  # reduced as far as the channels allow; None for a cloud
    image: Any = None  # as the caller gave it, unless this is only a box of it
    size: tuple[int, int] | None = None  # of that image, upright
    box: PixelBox | None = None  # if it is a part of a picture
    id: str | None = None  # of the stored entry whose page it is a part of
    # In an index with tiles:
    patch: Patch | None = None
    tiles: Sequence[Models] = ()  # if it is larger than a tile
    is_small: bool = False  # whether it is smaller than a tile; its patch is then described as a part


def describe_outside(pipeline: Pipeline, image: ImageInput, box: Any = None) -> Outside:
    """An image that the caller gave, or a box of it."""
    if pipeline.preset.takes_vectors and not isinstance(image, str | bytes | os.PathLike | Cloud):
        image = vector_cloud(pipeline, image, "a vector")
    if isinstance(image, Cloud):
        if box is not None:
            raise ArgumentError("box= needs an image, not a Cloud")
        clouds = clouds_of(pipeline, image)
        return Outside(describe(pipeline, clouds, None), clouds, None)

    if hasattr(image, "read"):  # It is read more than once, and may not be able to go back.
        image = detach(image)

    def read(area: float, part: PixelBox | None) -> Picture:
        return read_region(image, None, part, area, pipeline.reading)

    try:
        picture = decode(image, pipeline.area, pipeline.reading)
        if box is None:
            whole = replace(_described(pipeline, picture.pixels), image=image, size=picture.size)
            return _with_tiles(pipeline, whole, (0, 0, *picture.size), read)
        box = box_within(box, picture.size)
        part = replace(_described(pipeline, read(pipeline.area, box).pixels), box=box)
        return _with_tiles(pipeline, part, box, read)
    except ImageError as error:
        name = f"{os.fspath(image):.300}: " if isinstance(image, str | os.PathLike) else ""
        raise ImageError(f"{name}{error}", error.transient) from None


def vector_cloud(pipeline: Pipeline, vector: Any, name: str) -> Cloud:
    """One embedding as a cloud. It may be a matrix of one row, as encoders return it."""
    is_matrix = len(getattr(vector, "shape", ())) == 2
    rows = unit_vectors(pipeline, vector if is_matrix else [vector], name)
    if len(rows) != 1:
        raise ArgumentError(f"{name} must be one vector, and has {len(rows)} rows: see search_many(vectors=)")
    return Cloud(rows)


def describe_stored(pipeline: Pipeline, stored: StoredPicture, box: Any = None) -> Outside:
    """A stored entry as its pixels show it, or a box of its page."""
    if box is not None and stored.entry.size:
        box = box_within(box, stored.entry.size)
    outside = replace(
        _described(pipeline, stored.read(pipeline.area, box).pixels), box=box, id=stored.entry.id
    )
    return _with_tiles(pipeline, outside, box, stored.read) if box else outside


def box_within(box: Any, size: tuple[int, int]) -> PixelBox:
    """A caller's box in whole pixels, cut to a picture of this size."""
    try:
        left, top, right, bottom = map(float, check_list("box", box))
    except (TypeError, ValueError):
        left = top = right = bottom = math.nan
    if not (-math.inf < left < right < math.inf and -math.inf < top < bottom < math.inf):
        raise ArgumentError(f"box is (left, top, right, bottom) in pixels, with some area; got {box!r:.80}")
    corners = np.array([np.floor([left, top]), np.ceil([right, bottom])]).clip(0, size).astype(int)
    if (corners[0] == corners[1]).any():
        raise ArgumentError(f"the box {box} lies outside the picture, which is {size[0]}x{size[1]} pixels")
    return tuple(corners.ravel().tolist())


def _described(pipeline: Pipeline, pixels: Pixels) -> Outside:
    clouds = clouds_of(pipeline, pixels)
    return Outside(describe(pipeline, clouds, pixels), clouds, pixels)


def _with_tiles(
    pipeline: Pipeline, outside: Outside, box: PixelBox, read: Callable[[float, PixelBox], Picture]
) -> Outside:
    """Describe a box of a picture also at the magnification of the index's tiles, if it has any."""
    tile, (left, top, right, bottom) = pipeline.recipe.tile, box
    if tile is None:
        return outside
    size = right - left, bottom - top
    boxes = tile_boxes(*size, tile)
    if len(boxes) > QUERY_TILES:
        boxes = [boxes[at] for at in np.random.default_rng(0).choice(len(boxes), QUERY_TILES, replace=False)]
    if math.prod(size) <= READ_WHOLE:
        whole = read(FULL_SIZE, box).pixels
        if whole.shape[1::-1] != size:  # Its file is away, and only a smaller stand-in was kept.
            return outside
        parts = [whole[y:y_end, x:x_end] for x, y, x_end, y_end in boxes]
    else:
        parts = [read(FULL_SIZE, tuple(np.add(each, (left, top) * 2).tolist())).pixels for each in boxes]
    if len(parts) > 1:
        tiles = [_models(pipeline, decode(part, pipeline.area).pixels) for part in parts]
        at = int(np.argmax([part[::8, ::8].std() for part in parts]))  # A flat tile could lie anywhere.
        return replace(outside, tiles=tiles, patch=Patch(parts[at], tiles[at], boxes[at][:2], size))
    scale, models = math.sqrt(math.prod(size)) / tile, outside.description.models
    zoomed = [channel for channel in pipeline.channels if channel.zoom and scale < NEARLY_A_TILE]
    clouds = {channel.name: channel.zoom(parts[0], [scale])[0] for channel in zoomed if channel.zoom}
    models = {**models, **describe(pipeline, clouds, None).models}
    return replace(outside, patch=Patch(parts[0], models, (0, 0), size), is_small=scale < NEARLY_A_TILE)


def _models(pipeline: Pipeline, pixels: Pixels) -> Models:
    return describe(pipeline, clouds_of(pipeline, pixels), None).models
