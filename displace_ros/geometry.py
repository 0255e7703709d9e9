"""Rigid transforms, as 4x4 arrays. `a_T_b` is the pose of b in a: it takes b's coordinates to a's."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation


def rigid(rotation: np.ndarray, translation: Sequence[float] | np.ndarray) -> np.ndarray:
    a_T_b = np.eye(4)
    a_T_b[:3, :3], a_T_b[:3, 3] = rotation, np.ravel(translation)
    return a_T_b


def inverse(a_T_b: np.ndarray) -> np.ndarray:
    return rigid(a_T_b[:3, :3].T, -a_T_b[:3, :3].T @ a_T_b[:3, 3])


def transform(a_T_b: np.ndarray, points_in_b: np.ndarray) -> np.ndarray:
    return np.asarray(points_in_b @ a_T_b[:3, :3].T + a_T_b[:3, 3])


def is_pose(values: Sequence[float] | np.ndarray) -> bool:
    """Whether these are x y z qx qy qz qw, finite, with a quaternion about 1 long."""
    return len(values) == 7 and all(map(math.isfinite, values)) and abs(math.hypot(*values[3:]) - 1) <= 0.05


def from_xyz_quaternion(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """From x y z qx qy qz qw. Raises ValueError unless `is_pose`."""
    numbers = np.array(values, float).ravel().tolist()
    if not is_pose(numbers):
        raise ValueError("a pose is x y z qx qy qz qw, finite, with a quaternion of length 1")
    # Written out, here and below: this runs several times for every picture, and scipy's Rotation costs far more.
    tx, ty, tz, x, y, z, w = numbers
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), tx],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), ty],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


def from_matrix(values: Sequence[float]) -> np.ndarray:
    """From the rows of a 3x4 or 4x4 matrix. Raises ValueError unless it is about rigid."""
    if len(values) in (12, 16) and np.isfinite(values).all():
        rotation, translation = np.hsplit(np.reshape(values[:12], (3, 4)), [3])
        if np.allclose(rotation.T @ rotation, np.eye(3), atol=0.01) and np.linalg.det(rotation) > 0:
            return rigid(Rotation.from_matrix(rotation).as_matrix(), translation)
    raise ValueError("a pose's matrix is a rotation and a translation, in 3 or 4 rows of 4 numbers")


def to_xyz_quaternion(a_T_b: np.ndarray) -> list[float]:
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z) = a_T_b[:3].tolist()
    # Each row is the quaternion times four times one of its parts. That of the largest part is the most exact.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    row = rows[max(range(4), key=lambda index: rows[index][index])]
    length = math.hypot(*row)
    return [x, y, z, *(part / length for part in row)]


def distance_m(a_T_b: np.ndarray) -> float:
    return float(np.linalg.norm(a_T_b[:3, 3]))


def angle_deg(a_T_b: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(a_T_b[:3, :3]) - 1) / 2, -1, 1))))


def skew(vectors: np.ndarray) -> np.ndarray:
    """(..., 3) -> (..., 3, 3), the matrices of the cross product."""
    return np.cross(np.eye(3), np.asarray(vectors)[..., None, :])
