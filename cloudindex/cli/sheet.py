"""A contact sheet of queries and their hits."""

import math
import os
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from PIL import Image, ImageColor, ImageDraw, ImageFont

import cloudindex
from cloudindex import ArgumentError, Hit, ImageError, Index, Item
from cloudindex.cli.output import printable, say

SIDE, GAP, CAPTION, COLUMNS = 180, 10, 34, 6
WIDTH, ROW_HEIGHT = COLUMNS * (SIDE + GAP) + GAP, SIDE + CAPTION + GAP
MAX_TILES = 2000
PAPER, INK, ACCENT = "#f6f6f3", "#222222", "#e8590c"


def save_sheet(
    path: str, index: Index, answered: list[tuple[dict[str, Any], list[Hit]]], options: Namespace
) -> None:
    """Draw each query, given as the arguments of `search`, and then its hits."""
    box = options.box
    if sum(len(hits) for _, hits in answered) > MAX_TILES:
        raise ArgumentError(f"a sheet holds up to {MAX_TILES} hits: lower -k")
    check_sheet_path(path)
    rows = []
    for query, hits in answered:
        tiles = []
        if "image" in query:
            own = cloudindex.thumbnail(query["image"], SIDE)
            tiles.append(tile_of(own, own.info["size"], box, "query", ""))
        elif query:
            tiles.append(
                tile_of(_picture(index, query["id"]), *_framed(index[query["id"]], box), "query", query["id"])
            )
        asked = {"text": options.text} if options.text else query and query | {"box": box}
        for rank, hit in enumerate(hits, 1):
            picture = _picture(index, hit.id, asked if options.why else None)
            tiles.append(
                tile_of(picture, *_framed(index[hit.id], hit.box), f"{rank}.  score {hit.score:.3f}", hit.id)
            )
        rows.append(tiles)
    save_tiles(path, rows)


def check_sheet_path(path: str) -> None:
    """Refuse a name at which saving a sheet would destroy anything but an earlier sheet."""
    if os.path.splitext(path)[1].lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise ArgumentError(f"a sheet's name ends in .png, .jpg or .webp; got {path:.300}")
    if os.path.isfile(path) and os.path.getsize(path) and not _is_sheet(path):
        raise ArgumentError(f"the sheet would overwrite {path}, which is not a sheet: choose another name")


def _is_sheet(path: str) -> bool:
    """Whether a file has just the width, the height and the margin that `save_tiles` gives one."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as picture:
        if picture.width == WIDTH and picture.height % ROW_HEIGHT == GAP:
            corner = picture.convert("RGB").getpixel((0, 0))
            return math.dist(corner, ImageColor.getrgb(PAPER)) < 10  # type: ignore[arg-type]  # JPEG's error
    return False


def save_tiles(path: str, groups: Iterable[Sequence[Image.Image]]) -> None:
    """Lay out the cells that `tile_of` made. Each group starts a row."""
    rows = [group[at : at + COLUMNS] for group in groups for at in range(0, len(group), COLUMNS)]
    sheet = Image.new("RGB", (WIDTH, len(rows) * ROW_HEIGHT + GAP), PAPER)
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            sheet.paste(tile, (GAP + column * (SIDE + GAP), GAP + row * ROW_HEIGHT))
    sheet.save(path)


def _framed(item: Item, box: Sequence[float] | None) -> tuple[tuple[int, int] | None, Sequence[float] | None]:
    """The size of what a thumbnail shows, and a box within that. A tile's shows only the tile."""
    if item.box is None:
        return item.size, box
    left, top, right, bottom = item.box
    return (right - left, bottom - top), box and (box[0] - left, box[1] - top, box[2] - left, box[3] - top)


def _picture(index: Index, id: str, query: dict[str, Any] | None = None) -> Image.Image | None:
    try:
        return index.explain(id, **query).overlay() if query else index.thumbnail(id, SIDE)
    except ImageError as error:
        say(f"cloudindex: {error}")
        return None


def tile_of(
    picture: Image.Image | None,
    size: tuple[int, int] | None,
    box: Sequence[float] | None,
    title: str,
    id: str,
) -> Image.Image:
    """One cell of a sheet: a picture of this original size, with a box on it and two lines below."""
    tile, font = Image.new("RGB", (SIDE, SIDE + CAPTION), PAPER), ImageFont.load_default(12)
    draw = ImageDraw.Draw(tile)
    if picture:
        scale = SIDE / max(picture.size)
        picture = picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
        if box and size and tuple(box) != (0, 0, *size):
            ImageDraw.Draw(picture).rectangle(
                [edge * SIDE / max(size) for edge in box], outline=ACCENT, width=2
            )
        tile.paste(picture, (0, SIDE - picture.height))
    else:
        draw.rectangle((0, 0, SIDE - 1, SIDE - 1), outline="#bbbbbb")
        draw.text((SIDE / 2, SIDE / 2), "no picture to show", INK, font, anchor="mm")
    name = printable(id)
    draw.text((0, SIDE + 3), title, ACCENT if title == "query" else INK, font)
    draw.text((0, SIDE + 18), name if len(name) <= 28 else "..." + name[-25:], INK, font)
    return tile
