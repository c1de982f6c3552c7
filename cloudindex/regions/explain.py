"""Why an image matched: which of its points the query's model accepts."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud, grid_positions
from cloudindex.errors import ArgumentError
from cloudindex.images.resample import resample, working_size
from cloudindex.profiles.fit import ChannelFit
from cloudindex.regions.part import SCALES
from cloudindex.regions.windows import window_points
from cloudindex.threads import serial_faiss

OVERLAY_AREA = 640 * 480
_MAP_AREA = 48 * 48
_SHADE = np.array([24, 28, 56], np.float32)  # a dark blue, which few pictures' own shadows have
_LEAST_SHOWN = 0.15  # A rejected part keeps this share of its colour, so that it can still be made out.


@dataclass(frozen=True, eq=False)
class Explanation:
    """Where in a hit the query applies, as `Index.explain` gives it."""

    acceptance: Array  # for each of the hit's points, from 0 to 1; the model accepts those above 0.5
    positions: Array  # the points' x and y, as shares of the picture's width and height
    map: Array  # the acceptance as a small raster over the picture
    pixels: Pixels  # the hit, at the size of an overlay

    def overlay(self) -> Image.Image:
        """The hit, shaded where the query's model rejects it."""
        height, width, _ = self.pixels.shape
        shown = _LEAST_SHOWN + (1 - _LEAST_SHOWN) * resample(self.map, width, height)[..., None]
        return Image.fromarray((self.pixels * shown + _SHADE * (1 - shown)).astype(np.uint8))


def explain(fit: ChannelFit, asked: Cloud, cloud: Cloud, pixels: Pixels, part: Pixels | None) -> Explanation:
    """How far the model of the query's cloud, `asked`, accepts each point of a hit's `cloud`.

    `pixels` are the hit's, to draw on. A query that may be a `part` is taken at its best scale.
    """
    import faiss

    if cloud.positions is None:
        raise ArgumentError("an overlay needs the extractor to give positions: Cloud(points, positions)")
    if part is not None and fit.channel.zoom:
        asked = _at_best_scale(fit, [asked, *fit.channel.zoom(part, SCALES)], cloud)
    acceptance = fit.channel.model.acceptance(asked.points, fit.scaling, cloud.points).astype(np.float32)
    columns, rows = working_size(pixels.shape[1], pixels.shape[0], _MAP_AREA)
    cells, points = (
        np.array([columns, rows]) * each for each in (grid_positions(rows, columns), cloud.positions)
    )
    nearest = serial_faiss(faiss.knn, cells, points, 1)[1]
    return Explanation(acceptance, cloud.positions, acceptance[nearest].reshape(rows, columns), pixels)


def _at_best_scale(fit: ChannelFit, scaled: list[Cloud], hit: Cloud) -> Cloud:
    """The query's cloud that is nearest to the hit, or to any of its windows."""
    clouds = [cloud.points for cloud in scaled] + [hit.points, *window_points(hit)]
    queries, windows = np.split(fit.profiles([*map(fit.channel.model.describe, clouds)]), [len(scaled)])
    return scaled[(queries @ windows.T).max(axis=1).argmax()]
