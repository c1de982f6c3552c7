"""Colour and multi-scale filter energies: the cloud of the `texture` preset."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud, grid_positions
from cloudindex.clouds.pyramid import Level, side_by_side
from cloudindex.images.resample import resample, shrunk_if_large, working_size

AREA = 128 * 128
CELL = 4

# Lightness, red-green and yellow-blue, on about the scale of CIELAB. Grey has no colour at all here,
# whereas the rounding in a Lab conversion turns into features once a grey collection is whitened.
OPPONENTS = np.array([[0.299, 0.587, 0.114], [0.75, -1, 0.25], [0.3, 0.6, -0.9]], np.float32) * (100 / 255)

BAND_PASS = np.array([[-1, -2, -1], [-2, 12, -2], [-1, -2, -1]], np.float32) / 16  # what a blur takes away

# Added before the logarithm: energies below these are the noise of 8-bit, compressed pictures.
LIGHTNESS_NOISE, COLOUR_NOISE = 0.7, 0.3
_FIRST_ENERGY = 5  # The features before it are signed.
_NOISE = np.repeat(np.array([0, LIGHTNESS_NOISE, COLOUR_NOISE], np.float32), [_FIRST_ENERGY, 24, 4])

TALLEST = 1.3  # of the pictures that are filtered together, over the shortest. The room below one is wasted.


def texture_cloud(pixels: Pixels) -> Cloud:
    """One point of 33 features for each 4x4 cell of the picture at its working size.

    A point holds the cell's colour; on 3 levels of a pyramid, the log mean magnitudes of 8
    derivatives of lightness; and on the 2 coarser levels, the band-passed lightness and the log mean
    magnitudes of the band-passed colours. JPEG leaves no colour detail on the finest.
    """
    return texture_clouds([pixels])[0]


def texture_clouds(pictures: Sequence[Pixels]) -> list[Cloud]:
    """The `texture_cloud` of each picture, which does not depend on the others.

    Those of about one height go through each filter together. Every call gives up the GIL, and on one
    small picture threads lose more in retaking it than the call costs.
    """
    sizes = [_size_at(1, each) for each in pictures]
    waiting = sorted(range(len(pictures)), key=lambda at: sizes[at][1])
    clouds: dict[int, Cloud] = {}
    while waiting:
        alike = [at for at in waiting if sizes[at][1] <= TALLEST * sizes[waiting[0]][1]]
        made = _together([pictures[at] for at in alike], [sizes[at] for at in alike])
        clouds.update(zip(alike, made, strict=True))
        waiting = waiting[len(alike) :]
    return [clouds[at] for at in range(len(pictures))]


def zoomed_clouds(pixels: Pixels, scales: Sequence[float]) -> list[Cloud]:
    """For each scale, the cloud of the picture as a part, that wide and high, of a larger one.

    If there are several scales, each is at least 0.15.
    """
    return list(_together([pixels] * len(scales), [_size_at(scale, pixels) for scale in scales]))


def _size_at(scale: float, pixels: Pixels) -> tuple[int, int]:
    return working_size(pixels.shape[1], pixels.shape[0], AREA * scale**2, CELL)


def _together(pictures: Sequence[Pixels], sizes: Sequence[tuple[int, int]]) -> Iterator[Cloud]:
    resized = (
        resample(shrunk_if_large(each, *size), *size) for each, size in zip(pictures, sizes, strict=True)
    )
    level = side_by_side(resized, sizes, CELL)
    return _clouds(level._replace(canvas=cv2.transform(level.canvas, OPPONENTS)))


def _clouds(fine: Level) -> Iterator[Cloud]:
    # First, while little else is held: at a higher peak, glibc would fault the pages in anew for each call.
    fine_edges = _cell_means(_derivative_magnitudes(fine), fine.cell)
    middle = fine.halved()
    coarse = middle.halved()
    bands = [_cell_means(_bands(level), level.cell) for level in (coarse, middle)]
    edges = [_cell_means(_derivative_magnitudes(level), level.cell) for level in (coarse, middle)]
    colour = coarse.canvas[1:-1].transpose(2, 0, 1)
    parts = [colour, *(each[:1] for each in bands), *edges, fine_edges, *(each[1:] for each in bands)]
    planes = np.concatenate([each[..., : coarse.width] for each in parts])
    planes += _NOISE[:, None, None]
    for left, rows, columns in coarse.places:
        cells = planes[:, :rows, left + 1 : left + 1 + columns]
        features = cells.copy().reshape(len(planes), -1)
        cv2.log(features[_FIRST_ENERGY:], features[_FIRST_ENERGY:])  # four times as fast as numpy's
        yield Cloud(features.T, grid_positions(rows, columns))


def _derivative_magnitudes(level: Level) -> Array:
    """First, then second differences of lightness in 4 directions, without the top and bottom margins."""
    height, width, _ = level.canvas.shape
    light = np.zeros(height * width + 2, np.float32)  # The ends are neighbours for the corners.
    cv2.extractChannel(level.canvas, 0, light[1:-1].reshape(height, width))
    start, stop = 1 + level.cell * width, 1 + (height - level.cell) * width
    first, second = responses = np.empty((2, 4, stop - start), np.float32)
    for at, step in enumerate((1, width, width + 1, width - 1)):
        ahead, behind = light[start + step : stop + step], light[start - step : stop - step]
        np.subtract(ahead, behind, out=first[at])
        np.add(ahead, behind, out=second[at])
    second -= 2 * light[start:stop]
    return np.abs(responses, out=responses).reshape(8, -1, width)


def _bands(level: Level) -> Array:
    """Band-passed lightness and the magnitudes of band-passed colours, without the top and bottom margins."""
    bands = cv2.filter2D(level.canvas, -1, BAND_PASS)[level.cell : -level.cell].transpose(2, 0, 1).copy()
    np.abs(bands[1:], out=bands[1:])
    return bands


def _cell_means(planes: Array, cell: int) -> Array:
    """The means of squares of `cell` pixels. OpenCV would wake its own threads for so many."""
    if cell == 1:
        return planes
    count, height, width = planes.shape
    sums = np.einsum("ijk->ik", planes.reshape(-1, cell, width)).ravel()
    while len(sums) * cell**2 > planes.size:
        sums = sums[::2] + sums[1::2]
    sums /= cell**2
    return sums.reshape(count, height // cell, width // cell)
