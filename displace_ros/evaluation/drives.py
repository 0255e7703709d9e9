"""Rendered drives, as keyframes."""

from collections.abc import Iterator, Sequence

import numpy as np

from displace_ros.camera import Camera
from displace_ros.evaluation.scene import CAMERA, DAY, Light, Wall, render
from displace_ros.keyframe import Keyframe


def drive(
    walls: Sequence[Wall],
    poses: Sequence[np.ndarray],
    light: Light = DAY,
    start_s: float = 0.0,
    period_s: float = 1.0,
    camera: Camera = CAMERA,
) -> Iterator[Keyframe]:
    """Yield a keyframe at each pose, with intrinsics, exact depth and exact odometry."""
    for index, pose in enumerate(poses):
        stamp_ns = round((start_s + index * period_s) * 1e9)
        image, depth_m = render(walls, pose, camera, light, seed=stamp_ns)
        yield Keyframe(image, stamp_ns, camera, depth_m, odom_T_camera=pose)
