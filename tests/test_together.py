"""Work that is done on many pictures at once gives each what it would get alone."""

import numpy as np
import pytest
from scipy import linalg

from cloudindex.clouds.texture import texture_cloud, texture_clouds, zoomed_clouds
from cloudindex.copies.signature import LAYOUT, signature, signatures_of
from cloudindex.models.gaussian import LogEuclidean
from cloudindex.models.logarithm import SPAN, logarithms


def pictures_of_many_shapes(seed):
    random = np.random.default_rng(seed)
    shapes = [*random.integers(60, 300, (20, 2)), (1, 1), (3, 900), (900, 3), (128, 128), (128, 128)]
    return [random.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes]


def test_a_cloud_and_its_model_are_the_same_in_any_company():
    pictures, model = pictures_of_many_shapes(0), LogEuclidean()
    clouds = texture_clouds(pictures)
    models = model.describe_all([cloud.points for cloud in clouds])
    for pixels, cloud, described in zip(pictures, clouds, models, strict=True):
        alone = texture_cloud(pixels)
        np.testing.assert_array_equal(cloud.points, alone.points)
        np.testing.assert_array_equal(cloud.positions, alone.positions)
        np.testing.assert_array_equal(described, model.describe(alone.points))


def test_a_cloud_at_one_scale_is_the_same_beside_other_scales():
    scales = [0.15, 0.6, 0.3, 1]
    for pixels in pictures_of_many_shapes(2):
        together = zoomed_clouds(pixels, scales)
        for scale, cloud in zip(scales, together, strict=True):
            np.testing.assert_array_equal(cloud.points, zoomed_clouds(pixels, [scale])[0].points)
            assert len(cloud.points) == pytest.approx(1024 * scale**2, rel=0.3)
        np.testing.assert_array_equal(together[-1].points, texture_cloud(pixels).points)


def test_a_signature_is_the_same_in_any_company():
    pictures = pictures_of_many_shapes(1)
    assert signatures_of(pictures) == [signature(pixels) for pixels in pictures]


def test_a_signature_holds_the_mean_grey_of_each_square_and_the_colour_of_each_quarter():
    pixels = np.random.default_rng(2).integers(0, 256, (4, 4, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    red, green, blue = pixels[::4, ::4].astype(float).transpose(2, 0, 1)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    chroma = np.dstack([-0.169 * red - 0.331 * green + 0.5 * blue, 0.5 * red - 0.419 * green - 0.081 * blue])
    [fields] = np.frombuffer(signature(pixels), LAYOUT)
    np.testing.assert_allclose(fields["low"] + fields["step"] * fields["grey"], grey.ravel(), atol=0.5)
    np.testing.assert_allclose(
        fields["colour"], chroma.reshape(2, 8, 2, 8, 2).mean((1, 3)).ravel(), atol=0.05
    )


@pytest.mark.parametrize("size", [2, 33, 70])
def test_logarithms_are_those_of_the_matrices_whatever_their_scale_and_company(size):
    random, ridge = np.random.default_rng(size), 0.02
    factors = random.normal(size=(100, size, size)) * random.uniform(0, 1, (100, 1, size)) ** 6
    covariances = factors @ factors.mT
    norms = [0, 0.999 * (SPAN - 1) * ridge, *np.geomspace(1e-4, 1e5, 98)]
    covariances *= (norms / np.linalg.norm(covariances, axis=(1, 2)))[:, None, None]
    found = logarithms(covariances, ridge)
    for covariance, logarithm in zip(covariances, found, strict=True):
        values, vectors = linalg.eigh(covariance + ridge * np.eye(size))
        np.testing.assert_allclose(logarithm, vectors * np.log(values) @ vectors.T, atol=5e-4)
        np.testing.assert_array_equal(logarithm, logarithms(covariance[None], ridge)[0])
