"""A camera's pose from 3D points and the rays on which it sees them."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from displace_ros.geometry import angle_deg, distance_m, inverse, rigid, skew, transform
from displace_ros.params import VerifierParams
from displace_ros.results import Pose, PoseKind
from displace_ros.verify.structure import Structure
from displace_ros.verify.uncertainty import fit_covariance, hidden_error_px, nudged, sigmas

NOISE_PX = 0.7
MIN_INLIER_SHARE, AMBIGUOUS_SHARE = 0.5, 0.8
FLAT = 0.1
SETTLED = 1e-4
MAX_SIGMA_M, MAX_SIGMA_SHARE, MAX_SIGMA_DEG = 0.1, 0.05, 2.0
"""A pose that is less sure than this, in metres plus a share of its length, or in degrees, is withheld."""


def metric_pose(structure: Structure, rays: np.ndarray, focal_px: float, params: VerifierParams) -> Pose | None:
    """Return the camera's pose in the structure's frame, or None unless it is sure."""
    if len(rays) < params.min_pose_inliers:
        return None
    found, turn, shift, inliers = cv2.solvePnPRansac(
        structure.points, focal_px * rays[:, :2], np.diag([focal_px, focal_px, 1]), np.zeros(4),
        iterationsCount=300, reprojectionError=params.max_error_px, confidence=0.999, flags=cv2.SOLVEPNP_AP3P,
    )  # fmt: skip
    if not found or inliers is None or not np.isfinite([turn, shift]).all():
        return None
    start, drawn = _camera_pose(turn, shift), np.isin(np.arange(len(rays)), inliers)
    own_T_camera, agree, residuals, jacobian = _refine(start, drawn, structure, rays, focal_px, params)
    count = int(agree.sum())
    if count < max(params.min_pose_inliers, MIN_INLIER_SHARE * len(rays)):
        return None
    for mirrored in _mirrored_poses(own_T_camera, structure.points[agree], rays[agree]):
        other, also, *_ = _refine(mirrored, agree, structure, rays, focal_px, params)
        if _differ(own_T_camera, other) and also.sum() >= AMBIGUOUS_SHARE * count:
            return None
    covariance = fit_covariance(jacobian[agree].reshape(-1, 6), residuals[agree], count)
    covariance[:3, :3] += structure.scale_sigma**2 * np.outer(own_T_camera[:3, 3], own_T_camera[:3, 3])
    pose = Pose(own_T_camera, covariance, PoseKind.METRIC, count)
    sigma_m, sigma_deg = sigmas(pose)
    if not (sigma_m < MAX_SIGMA_M + MAX_SIGMA_SHARE * distance_m(own_T_camera) and sigma_deg < MAX_SIGMA_DEG):
        return None
    hidden_rad = hidden_error_px(rays[agree], residuals[agree]) / focal_px
    hidden = np.repeat([hidden_rad * np.median(structure.points[agree, 2]), hidden_rad], 3)
    return replace(pose, covariance=covariance + np.diag(hidden**2))


def _camera_pose(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return inverse(rigid(Rotation.from_rotvec(turn.ravel()).as_matrix(), shift))


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    return angle_deg(inverse(one) @ other) > 5 * MAX_SIGMA_DEG


def _mirrored_poses(own_T_camera: np.ndarray, points: np.ndarray, rays: np.ndarray) -> list[np.ndarray]:
    """A small piece of a plane looks the same from its left as from its right. Return that other pose, if flat."""
    centre = points.mean(axis=0)
    _, extents, axes = np.linalg.svd(points - centre, full_matrices=False)
    if extents[2] > FLAT * extents[1]:
        return []
    plane_T_own = inverse(rigid(np.column_stack([axes[0], axes[1], np.cross(axes[0], axes[1])]), centre))
    flat = transform(plane_T_own, points) * [1, 1, 0]
    _, turns, shifts, _ = cv2.solvePnPGeneric(flat, rays[:, :2].copy(), np.eye(3), None, flags=cv2.SOLVEPNP_IPPE)
    solutions = (pair for pair in zip(turns, shifts, strict=True) if np.isfinite(pair).all())
    poses = (inverse(plane_T_own) @ _camera_pose(*pair) for pair in solutions)
    return [pose for pose in poses if _differ(own_T_camera, pose)]


def _refine(
    own_T_camera: np.ndarray,
    agree: np.ndarray,
    structure: Structure,
    rays: np.ndarray,
    focal_px: float,
    params: VerifierParams,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the pose, which points agree with it, and `_linearise`'s results."""
    for iteration in range(10):
        residuals, jacobian = _linearise(own_T_camera, structure, rays, focal_px)
        errors_px = np.linalg.norm(residuals, axis=1)
        if iteration >= 3:
            agree = errors_px < params.max_error_px
        weights = agree / (1 + errors_px**2) ** 0.5
        rows, targets = (jacobian * weights[:, None, None]).reshape(-1, 6), (residuals * weights[:, None]).ravel()
        step = -np.linalg.lstsq(rows, targets, rcond=None)[0]
        own_T_camera = nudged(own_T_camera, step)
        if iteration >= 3 and np.abs(step).max() < SETTLED:
            break
    return own_T_camera, agree, residuals, jacobian


def _linearise(
    own_T_camera: np.ndarray, structure: Structure, rays: np.ndarray, focal_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the reprojection errors (n, 2) and their derivatives by a nudge (n, 2, 6).

    Both are shrunk along the direction in which an error of a point's depth would move it.
    """
    seen, back = transform(inverse(own_T_camera), structure.points), own_T_camera[:3, :3].T
    depth = np.maximum(seen[:, 2], 1e-3)[:, None]
    flat = seen[:, :2] / depth
    by_point = np.dstack([np.broadcast_to(np.eye(2), (len(flat), 2, 2)), -flat]) * (focal_px / depth[..., None]) @ back
    jacobian = np.dstack([-by_point, by_point @ skew(structure.points - own_T_camera[:3, 3])])
    slide = by_point @ (structure.points * structure.depth_sigma[:, None] / NOISE_PX)[..., None]
    stretch = np.sqrt(1 + (slide**2).sum(axis=1, keepdims=True))
    whiten = np.eye(2) - slide @ slide.transpose(0, 2, 1) / (stretch * (1 + stretch))
    return (whiten @ (focal_px * (flat - rays[:, :2]))[..., None])[..., 0], whiten @ jacobian
