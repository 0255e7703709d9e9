"""Rendered drives, as keyframes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from displace_ros.camera import Camera
from displace_ros.evaluation.scene import CAMERA, DAY, Light, Wall, block, render, route
from displace_ros.geometry import distance_m, inverse, rigid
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


def visit(number: int, camera: Camera = CAMERA) -> Iterator[Keyframe]:
    """One of many laps of the same block, each on its own line and in its own light. The first is by day."""
    random = np.random.default_rng(number)
    (walls, waypoints), darkness = block(), random.uniform()
    tint = random.uniform(1 - 0.4 * darkness, 1 + 0.2 * darkness, 3).tolist()
    light = Light(
        1 - 0.8 * darkness,
        (tint[0], tint[1], tint[2]),
        random.uniform(2, 4) * (darkness > 0.5),
        0.8 * darkness,
        1.5 + 3 * darkness,
    )
    poses = route(waypoints, random.uniform(1.1, 1.3), random.uniform(-0.9, 0.9) * bool(number))
    return drive(walls, poses, light if number else DAY, 1000.0 * number, camera=camera)


def drifting(
    poses: Sequence[np.ndarray], deg_per_m: float = 0.4, scale: float = 1.02, seed: int = 0
) -> list[np.ndarray]:
    """What odometry makes of a route of optical frames: it pulls to the left, measures long, and is noisy."""
    random, driven = np.random.default_rng(seed), [poses[0]]
    for before, after in pairwise(poses):
        step = inverse(before) @ after
        metres = distance_m(step)
        turn = random.normal(0, 0.05 * metres**0.5, 3) - [0, deg_per_m * metres, 0]
        slip = rigid(Rotation.from_rotvec(turn, degrees=True).as_matrix(), random.normal(0, 0.005 * metres**0.5, 3))
        driven.append(driven[-1] @ rigid(step[:3, :3], scale * step[:3, 3]) @ slip)
    return driven
