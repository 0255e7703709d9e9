"""Covariances of poses, in the convention of `Pose.covariance`."""

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from displace_ros.geometry import inverse, rigid, skew
from displace_ros.results import Pose

INDEPENDENT_POINTS = 60
"""Neighbouring points share pixels, so beyond this many further ones make a pose no surer."""
MIN_NOISE_PX = 0.1
SHARP_NOISE_PX = 0.45
"""Residuals beyond this mean motion blur, and a moving camera's picture is not of one instant."""
HIDDEN_PER_VISIBLE = 27
"""A pose fit swallows most of a rolling shutter's or a bad calibration's error: this much for each part left over."""


def fit_covariance(jacobian: np.ndarray, residuals_px: np.ndarray, points: int) -> np.ndarray:
    """The covariance of a least-squares fit's parameters; huge along what the points leave open."""
    variance = max(float(np.mean(residuals_px**2)), MIN_NOISE_PX**2) * max(points / INDEPENDENT_POINTS, 1)
    return np.asarray(variance * np.linalg.inv(jacobian.T @ jacobian + 1e-6 * np.eye(jacobian.shape[1])))


def hidden_error_px(rays: np.ndarray, residuals_px: np.ndarray) -> float:
    """How far the whole picture may be off, judged by a smooth pattern in the (n, 2) residuals, and by blur."""
    x, y = rays[:, 0], rays[:, 1]
    smooth = np.column_stack([x**i * y**j for i in range(4) for j in range(4 - i)])
    pattern = smooth @ np.linalg.lstsq(smooth, residuals_px, rcond=None)[0]
    count, terms = smooth.shape
    noise = np.mean((residuals_px - pattern) ** 2)
    warped = max(np.mean(pattern**2) - 1.5 * noise * terms / max(count - terms, 1) - MIN_NOISE_PX**2, 0)
    blurred = max(noise**0.5 - SHARP_NOISE_PX, 0) ** 2
    return HIDDEN_PER_VISIBLE * float(warped + blurred / 2) ** 0.5


def nudged(a_T_b: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Move b by error[:3] and turn it by error[3:], both along a's axes."""
    return rigid(Rotation.from_rotvec(error[3:]).as_matrix() @ a_T_b[:3, :3], a_T_b[:3, 3] + error[:3])


def pose_error(a_T_b: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The nudge that takes `a_T_b` to `other`."""
    turn = Rotation.from_matrix(other[:3, :3] @ a_T_b[:3, :3].T).as_rotvec()
    return np.concatenate([other[:3, 3] - a_T_b[:3, 3], turn])


def mahalanobis_squared(pose: Pose, other: np.ndarray) -> float:
    error = pose_error(pose.matrix, other)
    return float(error @ np.linalg.solve(pose.covariance, error))


def sigmas(pose: Pose) -> tuple[float, float]:
    """The root mean square error that a pose states: of position, and of rotation in degrees."""
    variances = np.diag(pose.covariance)
    return float(variances[:3].sum() ** 0.5), float(np.degrees(variances[3:].sum() ** 0.5))


def between(left: np.ndarray, pose: Pose, right: np.ndarray) -> Pose:
    """Return left @ pose @ right, where `left` and `right` are exact."""
    jacobian = block_diag(left[:3, :3], left[:3, :3])
    jacobian[:3, 3:] = -left[:3, :3] @ skew(pose.matrix[:3, :3] @ right[:3, 3])
    return Pose(left @ pose.matrix @ right, jacobian @ pose.covariance @ jacobian.T, pose.kind, pose.inliers)


def inverted(pose: Pose) -> Pose:
    back = pose.matrix[:3, :3].T
    jacobian = -block_diag(back, back)
    jacobian[:3, 3:] = -back @ skew(pose.matrix[:3, 3])
    return Pose(inverse(pose.matrix), jacobian @ pose.covariance @ jacobian.T, pose.kind, pose.inliers)
