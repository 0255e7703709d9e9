"""Match two pictures' keypoints, and keep those that one rigid scene explains."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from displace_ros.retrieve.rerank import mutual_nearest
from displace_ros.verify.keypoints import Keypoints

EPIPOLAR_PX = 1.5
LAYOUT_WEIGHT = 0.03
"""A slight pull towards where the patches put a corner: enough to choose between two equal windows."""
SUPPORT_CELL_PX = 12
REGION_PX = 32


@dataclass(frozen=True)
class Matches:
    """RANSAC's inliers, as indices into the two pictures' keypoints."""

    query: Keypoints
    match: Keypoints
    query_indices: np.ndarray
    match_indices: np.ndarray
    in_view: np.ndarray
    """Which of the query's keypoints the other picture should show."""

    def __len__(self) -> int:
        return len(self.query_indices)

    @property
    def query_points(self) -> np.ndarray:
        return np.asarray(self.query.points[self.query_indices])

    @property
    def match_points(self) -> np.ndarray:
        return np.asarray(self.match.points[self.match_indices])

    def swapped(self) -> "Matches":
        return Matches(self.match, self.query, self.match_indices, self.query_indices, np.ones_like(self.match.firm))

    @property
    def support(self) -> int:
        """Small cells with an inlier on a firm corner. Neighbouring corners share pixels, so they count once."""
        return len(np.unique(_cells(self.query_points[self.query.firm[self.query_indices]], SUPPORT_CELL_PX)))

    @property
    def texture(self) -> int:
        return len(np.unique(_cells(self.query.points[self.query.firm], SUPPORT_CELL_PX)))

    @property
    def partial(self) -> bool:
        """Whether a small part of the picture matches so well that, were this the same place, the rest would too."""
        regions = _cells(self.query.points, REGION_PX)
        corners, inliers = (
            np.bincount(regions),
            np.bincount(regions[self.query_indices], minlength=regions.max(initial=-1) + 1),
        )
        clear = (inliers >= 4) & (inliers >= 0.4 * corners)
        covered = np.sum((inliers >= 2)[regions] & self.in_view) / max(self.in_view.sum(), 1)
        # If nothing matches well, as at night, gaps prove little. But one strip of a wall can be seen from anywhere.
        if inliers[clear].sum() <= 0.6 * len(self):
            return bool(covered < 1 / 3 and len(self) >= 50 and self._is_flat())
        return bool(covered < 0.5 or (covered < 0.7 and self._is_flat()))

    def _is_flat(self) -> bool:
        firm = self.query.firm[self.query_indices]
        if firm.sum() < 8:
            return True
        on_plane = cv2.findHomography(self.query_points[firm], self.match_points[firm], cv2.RANSAC, 3.0, maxIters=100)[
            1
        ]
        return bool(on_plane.mean() > 0.8)


def _cells(points: np.ndarray, size_px: int) -> np.ndarray:
    return np.asarray((points // size_px).astype(int) @ [1, 100])


def match_keypoints(query: Keypoints, match: Keypoints, warp: np.ndarray) -> Matches:
    """`warp` roughly takes the query's patch grid to the match's."""
    expected = ((query.points / query.px_per_patch) @ warp[:, :2].T + warp[:, 2]) * match.px_per_patch
    rows = columns = np.empty(0, int)
    if len(query.points) and len(match.points):
        roll_rad = float(np.arctan2(warp[1, 0], warp[0, 0]))
        theirs = match.describe(roll_rad) if abs(roll_rad) > 0.2 else match.upright
        theirs = theirs[:, : query.upright.shape[1]]  # A query that the network was spared has no tokens.
        rows, columns = mutual_nearest(_placed(query.upright, expected) @ _placed(theirs, match.points).T)
    keep = _moves_with_neighbours(query.points[rows], match.points[columns] - expected[rows])
    rows, columns = rows[keep], columns[keep]
    keep = _epipolar_inliers(query.points[rows], match.points[columns])
    return Matches(query, match, rows[keep], columns[keep], _shown_by(match, expected))


def _shown_by(match: Keypoints, points: np.ndarray) -> np.ndarray:
    """Which points lie inside the picture, and outside its fixed region."""
    fixed = match.view.fixed
    shown = np.asarray(((points >= 0) & (points < match.size)).all(axis=1))
    x, y = (points[shown] / match.size * fixed.shape[::-1]).astype(int).T
    shown[shown] = ~fixed[y, x]
    return shown


def _placed(descriptors: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Append a code whose inner product falls with the distance between two points."""
    phases = (points * (np.pi / 120)).astype(np.float32)
    return np.hstack([descriptors, LAYOUT_WEIGHT**0.5 * np.cos(phases), LAYOUT_WEIGHT**0.5 * np.sin(phases)])


def _moves_with_neighbours(points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """A true match has others around it that moved the same way; one in five false ones lies on an epipolar line."""
    first, second = KDTree(points).query_pairs(40, output_type="ndarray").T
    apart = np.hypot(*(points[first] - points[second]).T)
    agree = (apart > 6) & (np.hypot(*(shifts[first] - shifts[second]).T) < 2 + 0.2 * apart)
    return np.bincount(np.concatenate([first[agree], second[agree]]), minlength=len(points)) >= 3


def _epipolar_inliers(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    if len(here) < 8:
        return np.zeros(len(here), bool)
    try:
        model, inliers = cv2.findFundamentalMat(here, there, cv2.USAC_DEFAULT, EPIPOLAR_PX, 0.99, 300)
    except cv2.error:  # USAC asserts when every sample is degenerate.
        model = None
    if model is None:  # One plane, or no parallax, leaves the fundamental matrix open.
        model, inliers = cv2.findHomography(here, there, cv2.RANSAC, EPIPOLAR_PX, maxIters=300)
    return np.zeros(len(here), bool) if model is None else np.asarray(inliers.ravel() > 0)
