"""Laying one picture over another by matching ORB keypoints (Rublee et al., 2011)."""

from dataclasses import dataclass

import cv2
import numpy as np

from cloudindex.arrays import Array

_COUNT = 500
_SCALES, _SCALE_STEP = 5, 1.25  # One picture may show the other at 2.4 times the size.
_RIM = 17  # pixels, about half of a descriptor's patch. OpenCV's default loses half of a small picture.
_CONTRAST = 5  # levels: a quarter of OpenCV's default, which finds nothing in mist or on faint surfaces
_RATIO = 0.85  # A match differs in under this share of the runner-up's bits.
_BEST_MATCHES = 60  # Worse ones are mostly wrong, and only slow the fit down.
_TOLERANCE = 0.015  # of the picture's side
_LEAST_MATCHES = 6
_ENOUGH_FOR_PERSPECTIVE = 14  # Fewer matches leave a homography's eight numbers loose.


@dataclass(frozen=True, eq=False)
class Keypoints:
    points: Array  # (n, 2), as shares of the width and height
    descriptors: Array  # (n, 32) bytes


def keypoints(grey: Array, within: tuple[float, ...] = (0, 0, 1, 1)) -> Keypoints:
    """The strongest keypoints of `grey`, which shows this left, top, width and height of a picture."""
    orb = cv2.ORB.create(_COUNT, _SCALE_STEP, _SCALES, edgeThreshold=_RIM, fastThreshold=_CONTRAST)
    found, descriptors = orb.detectAndCompute(grey, None) if min(grey.shape) > 2 * _RIM else ((), None)
    if descriptors is None:
        return Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 32), np.uint8))
    points = (np.asarray(cv2.KeyPoint.convert(found)) + 0.5) / grey.shape[::-1] * within[2:] + within[:2]
    return Keypoints(points.astype(np.float32), descriptors)


def homography(one: Keypoints, other: Keypoints) -> Array | None:
    """The mapping from the first picture to the second, if enough matches agree on one."""
    if min(len(one.points), len(other.points)) < _LEAST_MATCHES:
        return None
    ours, theirs = _matches(one.descriptors, other.descriptors)
    if len(ours) < _LEAST_MATCHES:
        return None
    points = one.points[ours], other.points[theirs]
    affine, agree = cv2.estimateAffine2D(*points, ransacReprojThreshold=_TOLERANCE, maxIters=300)
    # One corner is found at several scales, and counts once.
    if affine is None or len(np.unique(points[1][agree.ravel() > 0] // _TOLERANCE, axis=0)) < _LEAST_MATCHES:
        return None
    if len(ours) >= _ENOUGH_FOR_PERSPECTIVE:
        perspective, more = cv2.findHomography(*points, cv2.RANSAC, _TOLERANCE, maxIters=300)
        if perspective is not None and more.sum() >= max(1.15 * agree.sum(), _ENOUGH_FOR_PERSPECTIVE):
            return perspective
    return np.vstack([affine, (0, 0, 1)])


def _matches(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """The places of the best pairs of descriptors that are clearly alike. None is in two pairs."""
    gaps, nearest = cv2.batchDistance(ours, theirs, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    clear = np.flatnonzero(gaps[:, 0] < _RATIO * gaps[:, 1])
    clear = clear[np.argsort(gaps[clear, 0], kind="stable")]
    best = clear[np.sort(np.unique(nearest[clear, 0], return_index=True)[1])][:_BEST_MATCHES]
    return best, nearest[best, 0]
