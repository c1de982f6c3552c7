"""Gabor magnitudes at random points: the cloud of Lai et al., section 4.1.1."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud
from cloudindex.images.resample import resample, working_size

AREA = 128 * 128
POINTS = 500
NEIGHBOURHOOD = (9, 9)


class Gabor(NamedTuple):
    sigma: float  # pixels
    frequency: float  # cycles a pixel
    degrees: int


BANK = tuple(Gabor(*each) for each in product((1.0, 2.0, 4.0), (0.05, 0.1, 0.2, 0.4), (0, 45, 90, 135)))

# What `python -m tools.gabor_selection` keeps of the bank.
SELECTED = (
    Gabor(sigma=2.0, frequency=0.2, degrees=0),
    Gabor(sigma=2.0, frequency=0.4, degrees=0),
    Gabor(sigma=4.0, frequency=0.1, degrees=0),
    Gabor(sigma=4.0, frequency=0.1, degrees=90),
    Gabor(sigma=4.0, frequency=0.2, degrees=0),
    Gabor(sigma=4.0, frequency=0.2, degrees=45),
    Gabor(sigma=4.0, frequency=0.2, degrees=90),
    Gabor(sigma=4.0, frequency=0.2, degrees=135),
    Gabor(sigma=4.0, frequency=0.4, degrees=0),
    Gabor(sigma=4.0, frequency=0.4, degrees=90),
)


def gabor_cloud(pixels: Pixels, filters: Sequence[Gabor] = SELECTED) -> Cloud:
    grey = cv2.cvtColor(at_working_size(pixels), cv2.COLOR_RGB2GRAY)
    return sample_points([local_mean(magnitude) for magnitude in gabor_magnitudes(grey, filters)])


def at_working_size(pixels: Pixels) -> Array:
    """Values from 0 to 1. The paper's 128x128 tiles keep their size."""
    size = working_size(pixels.shape[1], pixels.shape[0], AREA, 4)
    return resample(pixels, *size).astype(np.float32) / 255


def gabor_magnitudes(grey: Array, filters: Sequence[Gabor]) -> list[Array]:
    """Each filter is applied as a product of spectra, with the picture mirrored at its edges."""
    height, width = grey.shape
    margin = max(_reach(each) for each in filters)
    rows, columns = cv2.getOptimalDFTSize(height + 2 * margin), cv2.getOptimalDFTSize(width + 2 * margin)
    borders = margin, rows - height - margin, margin, columns - width - margin
    spectrum = cv2.dft(cv2.copyMakeBorder(grey, *borders, cv2.BORDER_REFLECT), flags=cv2.DFT_COMPLEX_OUTPUT)
    responses = _gains(tuple(filters), rows, columns) * spectrum.view(np.complex64)[..., 0]
    for response in responses.view(np.float32).reshape(len(filters), *spectrum.shape):
        cv2.idft(response, response)
    return list(np.abs(responses[:, margin : margin + height, margin : margin + width]))


@lru_cache(maxsize=16)
def _gains(filters: tuple[Gabor, ...], rows: int, columns: int) -> Array:
    """The filters' spectra. Those of the usual shapes of picture are kept, at about a megabyte each."""
    return np.array([np.outer(*_frequency_response(each, rows, columns)) for each in filters])


def _reach(gabor: Gabor) -> int:
    return math.ceil(3 * gabor.sigma)


@lru_cache(maxsize=1024)
def _frequency_response(gabor: Gabor, rows: int, columns: int) -> tuple[Array, Array]:
    """The filter is separable: this is its spectrum down the rows, and along the columns."""
    offsets, angle = np.arange(-_reach(gabor), _reach(gabor) + 1), math.radians(gabor.degrees)
    envelope = np.exp(-0.5 * (offsets / gabor.sigma) ** 2) / (math.sqrt(2 * math.pi) * gabor.sigma)

    def along(length: int, frequency: float) -> Array:
        waves = np.cos(2 * math.pi * np.outer(np.fft.fftfreq(length) - frequency, offsets))
        return (waves @ envelope / length).astype(np.float32)

    return along(rows, gabor.frequency * math.sin(angle)), along(columns, gabor.frequency * math.cos(angle))


def local_mean(plane: Array) -> Array:
    return cv2.blur(plane, NEIGHBOURHOOD, borderType=cv2.BORDER_REFLECT)


def sample_points(planes: Sequence[Array]) -> Cloud:
    """The same seeded points for every picture of one shape, so a file always gives the same cloud."""
    places, positions = _drawn(*planes[0].shape)
    return Cloud(np.stack([plane.take(places) for plane in planes], axis=1), positions)


@lru_cache(maxsize=256)
def _drawn(height: int, width: int) -> tuple[Array, Array]:
    """The points as places in a flattened plane, and as `Cloud.positions`."""
    places = np.random.default_rng(0).choice(height * width, POINTS, replace=False)
    y, x = np.divmod(places, width)
    return places, np.stack([(x + 0.5) / width, (y + 0.5) / height], axis=1)
