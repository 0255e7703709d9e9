"""A map's poses and loops in other tools' formats."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from displace_ros.errors import MapError
from displace_ros.geometry import distance_m, inverse
from displace_ros.maps.map_file import MapFile
from displace_ros.outputs import pose_fields, tum_line
from displace_ros.results import Pose, PoseKind
from displace_ros.view import View

ODOMETRY_SIGMA = np.repeat([0.02, 0.005], 3)
"""What the g2o file assumes of odometry, in metres and radians after 1 m; the map does not know it."""


def posed_keyframes(file: MapFile, session: int | None) -> list[tuple[View, np.ndarray]]:
    """The keyframes of one session, or else all in the main frame, each with its map pose."""
    posed = [(view, view.map_T_camera) for view, _ in file.keyframes() if view.map_T_camera is not None]
    main_frame = min((view.map_frame for view, _ in posed), default=0)
    chosen = [
        pair for pair in posed if (pair[0].map_frame == main_frame if session is None else pair[0].session == session)
    ]
    if not chosen:
        raise MapError(
            f"{file.name} has no keyframe with a pose" + ("" if session is None else f" in session {session}")
        )
    return chosen


def tum_lines(keyframes: list[tuple[View, np.ndarray]]) -> Iterator[str]:
    return (tum_line(view.stamp_ns, pose) for view, pose in keyframes)


def g2o_lines(file: MapFile, keyframes: list[tuple[View, np.ndarray]]) -> Iterator[str]:
    """Vertices, odometry edges and metric loops."""
    for view, pose in keyframes:
        yield f"VERTEX_SE3:QUAT {view.id} {' '.join(pose_fields(pose))}\n"
    for one, other in pairwise(sorted((view for view, _ in keyframes), key=lambda view: view.session)):
        if one.session == other.session and one.odom_T_camera is not None and other.odom_T_camera is not None:
            motion = inverse(one.odom_T_camera) @ other.odom_T_camera
            yield _edge(one.id, other.id, Pose(motion, np.diag(ODOMETRY_SIGMA**2) * max(distance_m(motion), 0.05)))
    ids = {view.id for view, _ in keyframes}
    for loop in file.loops():
        if loop.match_T_query and loop.match_T_query.kind is PoseKind.METRIC and {loop.match, loop.query} <= ids:
            yield _edge(loop.match, loop.query, loop.match_T_query)


def _edge(start: int, end: int, pose: Pose) -> str:
    # g2o's error is along the end's axes, and its rotation is a quaternion's vector part: half the angle.
    back = pose.matrix[:3, :3].T
    to_g2o = block_diag(back, back / 2)
    information = np.linalg.inv(to_g2o @ pose.covariance @ to_g2o.T)[np.triu_indices(6)]
    fields = [*pose_fields(pose.matrix), *(f"{value:.9g}" for value in information)]
    return f"EDGE_SE3:QUAT {start} {end} {' '.join(fields)}\n"
