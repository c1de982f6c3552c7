"""Finding a picture inside another: within a border, on a screen, or lying on a table."""

import cv2
import numpy as np

from cloudindex.arrays import Array, Pixels

FRAMES_AREA = 160 * 160  # pixels. Lines of text are then thin enough to be rubbed out.
_TEXT = np.ones((7, 7), np.uint8)
_PLAIN = 5  # A background changes by no more than this many levels between neighbours.
_LEAST, _MOST = 0.1, 0.93  # the shares of the whole that a picture inside it may cover
UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


def inner_frames(pixels: Pixels) -> list[Array]:
    """Where a picture may lie inside this one, which has about FRAMES_AREA pixels.

    Each frame is four corners, clockwise from the top left, as shares of the width and height.
    """
    frames: list[Array] = []
    for mask in (_unlike_the_rim(pixels), _not_plain(pixels)):
        solid = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, _TEXT)
        outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if not outlines:
            continue
        hull = cv2.convexHull(max(outlines, key=cv2.contourArea))[:, 0]
        for corners in (_upright_corners(hull), _outermost_corners(hull)):
            frame = ((corners + UNIT_SQUARE) / pixels.shape[1::-1]).astype(np.float32)
            is_new = all(np.abs(frame - other).max() > 0.025 for other in frames)
            if is_new and _LEAST < cv2.contourArea(frame) < _MOST and cv2.isContourConvex(frame):
                frames.append(frame)
    return frames


def _unlike_the_rim(pixels: Pixels) -> Array:
    """Against the commonest colour at the edges, which uneven light may shade by a fifth."""
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])[::2]
    planes = np.ascontiguousarray(rim.T, np.int16)
    apart = np.abs(planes[:, ::4, None] - planes[:, None]).max(axis=0)
    typical = np.count_nonzero(apart <= 2 * _PLAIN, axis=1).argmax()
    near = np.sort(apart[typical][apart[typical] < 50])
    unlike = cv2.absdiff(pixels, np.tile(rim[4 * typical], (*pixels.shape[:2], 1)))
    return _largest(unlike) > 2 * _PLAIN + near[len(near) * 3 // 4]


def _not_plain(pixels: Pixels) -> Array:
    """All that a flood over plain ground, from the edges, doesn't reach."""
    busy = _largest(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))) > _PLAIN
    ground = np.pad(busy.astype(np.uint8), 1)
    cv2.floodFill(ground, None, (0, 0), (2,))
    return ground[1:-1, 1:-1] != 2


def _largest(colours: Array) -> Array:
    """Of the three channels. `max(axis=2)` takes ten times as long."""
    red, green, blue = cv2.split(colours)
    return cv2.max(cv2.max(red, green), blue)


def _upright_corners(hull: Array) -> Array:
    return hull.min(axis=0) + UNIT_SQUARE * np.ptp(hull, axis=0)


def _outermost_corners(hull: Array) -> Array:
    return hull[(hull @ (2 * UNIT_SQUARE - 1).T).argmax(axis=0)]
