"""Rotation and direction from two sets of rays, where nothing gives a scale."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.linalg import null_space
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from displace_ros.geometry import angle_deg, inverse, rigid, skew, transform
from displace_ros.params import VerifierParams
from displace_ros.results import UNKNOWN_VARIANCE, Pose, PoseKind
from displace_ros.verify.metric_pose import MAX_SIGMA_DEG, MIN_INLIER_SHARE
from displace_ros.verify.structure import triangulate
from displace_ros.verify.uncertainty import fit_covariance, hidden_error_px, nudged, sigmas

MAX_DIRECTION_SIGMA = 0.15
NO_PARALLAX_PX = 1.2
EPIPOLAR_PX = 1.0
MISFIT_PER_PARALLAX, TRACKING_NOISE_PX = 7.0, 0.2


def unscaled_pose(
    match_rays: np.ndarray, query_rays: np.ndarray, focal_px: float, params: VerifierParams
) -> Pose | None:
    """Return match_T_query, or None where the rays allow more than one."""
    needed = max(params.min_pose_inliers, MIN_INLIER_SHARE * len(match_rays))
    if len(match_rays) < needed:
        return None
    if turned := _pure_rotation(match_rays, query_rays, focal_px):
        return turned
    fits = [_refine(start, match_rays, query_rays, focal_px) for start in _hypotheses(match_rays, query_rays, focal_px)]
    best = max(fits, key=lambda fit: fit.inliers, default=None)
    if best is None or best.inliers < needed:
        return None
    # A plane seen twice has two explanations, unless one puts points behind a camera.
    for other in fits:
        differs = angle_deg(inverse(best.matrix) @ other.matrix) > 2 or best.matrix[:3, 3] @ other.matrix[:3, 3] < 0.95
        if differs and other.inliers > 0.9 * best.inliers:
            return None
    sigma, sigma_deg = sigmas(best)
    if sigma > MAX_DIRECTION_SIGMA or sigma_deg > MAX_SIGMA_DEG:
        return None
    best.covariance[:3, :3] += UNKNOWN_VARIANCE * np.outer(best.matrix[:3, 3], best.matrix[:3, 3])
    return best


def _best_turn(match_rays: np.ndarray, query_rays: np.ndarray, focal_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation that best explains the rays by itself, and its (n, 3) residuals in pixels."""
    there, here = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (match_rays, query_rays))
    weights = np.ones(len(here))
    for _ in range(4):
        rotation = Rotation.align_vectors(there, here, weights)[0].as_matrix()
        residuals = focal_px * (here @ rotation.T - there)
        weights = 1 / (1 + (residuals**2).sum(axis=1))
    return rotation, residuals


def _pure_rotation(match_rays: np.ndarray, query_rays: np.ndarray, focal_px: float) -> Pose | None:
    rotation, residuals = _best_turn(match_rays, query_rays, focal_px)
    there, errors_px = match_rays / np.linalg.norm(match_rays, axis=1, keepdims=True), np.linalg.norm(residuals, axis=1)
    agree = errors_px < NO_PARALLAX_PX
    if agree.mean() < 0.85:
        return None
    covariance = UNKNOWN_VARIANCE * np.eye(6)
    covariance[3:, 3:] = fit_covariance(
        focal_px * skew(there[agree]).reshape(-1, 3), residuals[agree], int(agree.sum())
    )
    # A small step sideways passes for a turn: it hides behind the parallax that the points' spread would show.
    covariance[3:, 3:] += np.eye(3) * (np.median(errors_px) / (focal_px * there[agree].var(axis=0).sum())) ** 2
    covariance[3:, 3:] += np.eye(3) * (hidden_error_px(match_rays[agree], residuals[agree, :2]) / focal_px) ** 2
    pose = Pose(rigid(rotation, [0, 0, 0]), covariance, PoseKind.ROTATION, int(agree.sum()))
    return pose if sigmas(pose)[1] < MAX_SIGMA_DEG else None


def _hypotheses(match_rays: np.ndarray, query_rays: np.ndarray, focal_px: float) -> Iterator[np.ndarray]:
    there, here, threshold = match_rays[:, :2], query_rays[:, :2], EPIPOLAR_PX / focal_px
    essential = cv2.findEssentialMat(here, there, np.eye(3), cv2.RANSAC, 0.999, threshold, 200)[0]
    if essential is not None:
        yield rigid(*cv2.recoverPose(essential[:3], here, there, np.eye(3), distanceThresh=1e4)[1:3])
    homography, inliers = cv2.findHomography(here, there, cv2.RANSAC, 2 * threshold, maxIters=200)
    if homography is not None and inliers.mean() > 0.5:
        for rotation, shift, normal in zip(*cv2.decomposeHomographyMat(homography, np.eye(3))[1:], strict=True):
            if np.mean(query_rays @ normal > 0) > 0.5 and np.linalg.norm(shift) > 1e-6:
                yield rigid(rotation, shift / np.linalg.norm(shift))


def _refine(start: np.ndarray, match_rays: np.ndarray, query_rays: np.ndarray, focal_px: float) -> Pose:
    basis = np.zeros((6, 5))
    basis[:3, :2], basis[3:, 2:] = null_space(start[None, :3, 3]), np.eye(3)

    def sampson_px(change: np.ndarray) -> np.ndarray:
        pose = nudged(start, basis @ change)
        essential = skew(pose[:3, 3]) @ pose[:3, :3]
        lines, back = query_rays @ essential.T, match_rays @ essential
        return np.asarray(
            focal_px
            * (match_rays * lines).sum(axis=1)
            / np.sqrt((lines[:, :2] ** 2 + back[:, :2] ** 2).sum(axis=1) + 1e-18)
        )

    fit = least_squares(sampson_px, np.zeros(5), loss="cauchy", f_scale=EPIPOLAR_PX, max_nfev=12)
    pose = nudged(start, basis @ fit.x)
    pose[:3, 3] /= np.linalg.norm(pose[:3, 3])
    depths, parallax = triangulate(pose, query_rays, match_rays)
    in_front = (depths > 0) & (transform(pose, query_rays * depths[:, None])[:, 2] > 0)
    agree = (abs(fit.fun) < EPIPOLAR_PX) & (in_front | (parallax * focal_px < EPIPOLAR_PX))
    if not agree.any():
        return Pose(pose, np.eye(6), PoseKind.DIRECTION)
    covariance = fit_covariance(fit.jac[agree], fit.fun[agree], int(agree.sum()))
    # A rolling shutter passes for parallax, so the direction rests on what no turn explains, over the misfit.
    unexplained_px = np.median(np.linalg.norm(_best_turn(match_rays, query_rays, focal_px)[1], axis=1))
    misfit_px = max(float(np.median(abs(fit.fun))) - TRACKING_NOISE_PX, 0)
    slip = (TRACKING_NOISE_PX + MISFIT_PER_PARALLAX * misfit_px) / (unexplained_px + 1e-9)
    hidden_rad = hidden_error_px(query_rays[agree], fit.fun[agree, None]) / focal_px
    covariance += np.diag(np.repeat([slip, hidden_rad], [2, 3]) ** 2)
    return Pose(pose, basis @ covariance @ basis.T, PoseKind.DIRECTION, int(agree.sum()))
