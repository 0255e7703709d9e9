"""ORB corners: what the gate sees of a picture, for about 2 ms."""

import cv2
import numpy as np

from displace_ros.retrieve.rerank import PatchMatch, mutual_nearest
from displace_ros.view import to_grey

CORNER = np.dtype([("xy", "u1", 2), ("word", "<u2"), ("bits", "u1", 8)])
"""The position is in 256ths of the picture's width and height. Of ORB's 256 tests, the first 64 are the best."""
NO_CORNERS = np.zeros(0, CORNER)
COUNT, WORKING_PIXELS = 300, 57_600
MAX_DIFFERENT_BITS = 15
LAYOUT_TOLERANCE = 0.6
"""In patches."""


def find_corners(image: np.ndarray) -> np.ndarray:
    """Return them without their words."""
    grey = to_grey(image)
    scale = (WORKING_PIXELS / grey.size) ** 0.5
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    orb = cv2.ORB_create(COUNT, 1.25, 3, edgeThreshold=12, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=10)
    points = sorted(orb.detect(grey), key=lambda point: -point.response)[:COUNT]
    for point in points:  # A revisit is upright, and knowing so tells more corners apart.
        point.angle = 0
    points, bits = orb.compute(grey, points)
    corners = np.zeros(len(points), CORNER)
    if points:
        corners["xy"], corners["bits"] = 256 * cv2.KeyPoint_convert(points) / grey.shape[::-1], bits[:, :8]
    return corners


def signs(corners: np.ndarray) -> np.ndarray:
    """The bits as -1 and 1, whose inner product is 64 less twice the Hamming distance."""
    return np.unpackbits(corners["bits"], axis=1).astype(np.float32) * 2 - 1


def outside(corners: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    x, y = (corners["xy"].astype(int) * fixed.shape[::-1] // 256).T
    return np.asarray(corners[~fixed[y, x]])


def on_grid(corners: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """The positions on a patch grid of (rows, columns)."""
    return np.asarray((corners["xy"] + 0.5) * np.divide(grid[1::-1], 256), np.float32)


def match_corners(query: np.ndarray, match: np.ndarray, grid: tuple[int, ...]) -> PatchMatch:
    """Count the mutually nearest corners that one shift, turn and scale explain."""
    alike = signs(query) @ signs(match).T
    rows, columns = mutual_nearest(alike)
    close = alike[rows, columns] >= 64 - 2 * MAX_DIFFERENT_BITS
    here, there = on_grid(query[rows[close]], grid), on_grid(match[columns[close]], grid)
    agree = np.zeros(len(here), bool)
    if len(here) >= 4:
        fit = cv2.estimateAffinePartial2D(here, there, None, cv2.RANSAC, LAYOUT_TOLERANCE, 100, refineIters=0)
        agree = fit[1].ravel() > 0
    return PatchMatch(float(agree.sum()), here[agree], there[agree])
