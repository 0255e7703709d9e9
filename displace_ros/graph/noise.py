"""How much loops and odometry are trusted. Covariances follow `Pose.covariance`."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from displace_ros.geometry import angle_deg, distance_m, rigid
from displace_ros.results import Pose, PoseKind
from displace_ros.stack_params import OdometryNoise

LOOP_SIGMA_M, LOOP_SIGMA_DEG = 0.02, 0.3
"""What a loop's own covariance cannot know: errors of the mounting, and of the stamps that tie it to odometry."""
MIN_PATH_M = 0.05
"""Odometry also wanders while the robot stands or turns."""
TURN_ERROR = 0.01


def spread(sigma_m: float, sigma_deg: float) -> np.ndarray:
    return np.diag(np.repeat([sigma_m, np.radians(sigma_deg)], 3) ** 2)


def drift(motion: np.ndarray, noise: OdometryNoise) -> np.ndarray:
    """The covariance of a short motion that odometry has measured. It is the same along any axes."""
    root = max(distance_m(motion), MIN_PATH_M) ** 0.5
    return spread(noise.odometry_sigma_m * root, noise.odometry_sigma_deg * root + TURN_ERROR * angle_deg(motion))


def is_usable(pose: Pose) -> bool:
    """A user's own verifier may send any covariance, and optimizers abort on one that is not positive."""
    finite = np.isfinite(pose.covariance).all()
    return bool(finite and np.linalg.eigvalsh(as_constraint(pose).covariance)[0] > 0)


def as_constraint(pose: Pose, baseline_m: float = 1.0) -> Pose:
    """A loop's pose in metres. A direction becomes a line, which is known as well as at `baseline_m` along it."""
    scale = baseline_m if pose.kind is PoseKind.DIRECTION else 1.0
    scales = np.repeat([scale, 1.0], 3)
    covariance = pose.covariance * np.outer(scales, scales) + spread(LOOP_SIGMA_M, LOOP_SIGMA_DEG)
    return replace(pose, matrix=rigid(pose.matrix[:3, :3], scale * pose.matrix[:3, 3]), covariance=covariance)


def local_covariance(a_T_b: Pose) -> np.ndarray:
    """The covariance along b's own axes, as optimizers define a constraint's error. Position is still first."""
    turn = block_diag(a_T_b.matrix[:3, :3], a_T_b.matrix[:3, :3])
    return np.asarray(turn.T @ a_T_b.covariance @ turn)
