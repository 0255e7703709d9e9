"""Follow any point of one picture into another, to a fraction of a pixel, guided by their keypoint matches."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from displace_ros.verify.matching import Matches

MAX_ROUND_TRIP_PX = 0.7


def follow_into_query(matches: Matches, points: np.ndarray) -> np.ndarray:
    """Return where the query shows these points of the match; NaN where it does not. In stored pixels."""
    here, there = matches.query.to_stored(matches.query_points), matches.match.to_stored(matches.match_points)
    found = np.full((len(points), 2), np.nan)
    to_query = _overall_warp(there, here) if len(points) and len(here) >= 8 else None
    if to_query is None:
        return found
    # Turned and scaled to lie over the match, the query differs from it by little more than parallax.
    source = matches.match.levelled
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    target = cv2.warpPerspective(matches.query.levelled, to_query, source.shape[::-1], flags=flags, borderValue=[128])
    parallax = _apply(np.linalg.inv(to_query), here) - there
    guess = points + np.median(parallax[KDTree(there).query(points, k=3)[1]], axis=1)
    ahead = _flow(source, target, points, guess)
    back = _flow(target, source, np.nan_to_num(ahead), np.nan_to_num(ahead) - guess + points)
    good = np.linalg.norm(back - points, axis=1) < MAX_ROUND_TRIP_PX
    found[good] = _apply(to_query, ahead[good])
    found[~((found >= 2) & (found <= np.subtract(matches.query.stored.shape[::-1], 3))).all(axis=1)] = np.nan
    return found


def _overall_warp(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """A homography where one explains most matches, else an affine map, which cannot fold the picture."""
    homography, inliers = cv2.findHomography(source, target, cv2.RANSAC, 12.0, maxIters=200)
    if homography is not None and inliers.mean() > 0.8:
        return np.asarray(homography)
    affine = cv2.estimateAffine2D(source, target, ransacReprojThreshold=25.0, maxIters=200)[0]
    return None if affine is None or np.linalg.det(affine[:, :2]) < 0.05 else np.vstack([affine, [0, 0, 1]])


def _apply(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[:, :2] / mapped[:, 2:])


def _flow(source: np.ndarray, target: np.ndarray, points: np.ndarray, guess: np.ndarray) -> np.ndarray:
    moved, found, error = cv2.calcOpticalFlowPyrLK(
        source, target, points.astype(np.float32), guess.astype(np.float32),
        winSize=(15, 15), maxLevel=1, flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    return np.where((found.reshape(-1, 1) > 0) & (error.reshape(-1, 1) < 24), moved.reshape(-1, 2), np.nan)
