"""12 colour and 21 texture features: the cloud of Lai et al., section 4.2.

The paper names the families only. docs/papers.md lists what is chosen here.
"""

from itertools import product

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud
from cloudindex.clouds.gabor import Gabor, at_working_size, gabor_magnitudes, local_mean, sample_points

HISTOGRAM_BINS = 8
GABORS = [Gabor(*scale, degrees) for scale in ((2.0, 0.25), (4.0, 0.125)) for degrees in (0, 45, 90, 135)]


def colour_texture_cloud(pixels: Pixels) -> Cloud:
    rgb = at_working_size(pixels)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    colour = [plane for channel in cv2.split(rgb) for plane in _colour_statistics(channel)]
    texture = [*_cosine_magnitudes(grey), *gabor_magnitudes(grey, GABORS), *_wavelet_magnitudes(grey)]
    return sample_points(colour + [local_mean(plane) for plane in texture])


def _colour_statistics(channel: Array) -> list[Array]:
    """The energy and entropy of the local histogram, and the local mean and variance."""
    bins = np.minimum(channel * HISTOGRAM_BINS, HISTOGRAM_BINS - 1).astype(np.uint8)
    shares = np.stack([local_mean((bins == each).astype(np.float32)) for each in range(HISTOGRAM_BINS)])
    energy, entropy = (shares**2).sum(axis=0), -(shares * np.log2(shares.clip(1e-9))).sum(axis=0)
    mean = local_mean(channel)
    return [energy, entropy, mean, (local_mean(channel**2) - mean**2).clip(0)]


def _cosine_magnitudes(grey: Array) -> list[Array]:
    """The 9 coefficients of a 3x3 discrete cosine transform around each pixel."""
    basis = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
    return [np.abs(cv2.sepFilter2D(grey, -1, across, down)) for down, across in product(basis, basis)]


def _wavelet_magnitudes(grey: Array) -> list[Array]:
    """The details on 4 levels of an undecimated Haar transform, each over its three directions."""
    magnitudes = []
    for level in range(4):
        smooth = np.zeros(2**level + 1)
        smooth[[0, -1]] = 0.5
        detail = smooth * np.linspace(1, -1, len(smooth))
        grey, *details = (cv2.sepFilter2D(grey, -1, x, y) for x, y in product((smooth, detail), repeat=2))
        magnitudes.append(np.sqrt(np.square(details).sum(axis=0)))
    return magnitudes
