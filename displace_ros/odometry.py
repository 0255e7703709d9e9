"""What odometry allows, given how far it may have drifted."""

import numpy as np

from displace_ros.geometry import angle_deg, distance_m, inverse
from displace_ros.params import Params
from displace_ros.results import Pose, PoseKind
from displace_ros.view import View

STEPS_APART = 3
"""Two views of one place can be this many steps apart, which is metres for a car and less indoors."""
TURN_SLACK_DEG, DEGREES_PER_M = 20.0, 10.0
"""Heading may be off by this much, and by this much more for each metre that position may have drifted."""


def tolerance_m(query: View, path_m: np.ndarray | float, params: Params) -> np.ndarray | float:
    """How far odometry may put two views of one place from each other, after driving `path_m` between them."""
    step_m = query.travelled_m / max(query.step, 1)
    return params.odometry_slack_m + STEPS_APART * step_m + params.odometry_drift * np.abs(path_m)


def contradicts(query: View, match: View, last_loop: tuple[View, View] | None, params: Params) -> bool:
    """Whether odometry rules out that these two keyframes show one place."""
    if query.odom_T_camera is None or match.odom_T_camera is None or params.odometry_drift >= 1:
        return False
    if query.session == match.session and _apart_m(query, match) > tolerance_m(query, _path_m(query, match), params):
        return True
    if last_loop is None or last_loop[1].session != match.session:
        return False
    # The last loop wiped out the drift before it: both visits must since have got equally far from it.
    then, then_match = last_loop
    path_m = _path_m(query, then) + _path_m(match, then_match)
    return bool(
        abs(_apart_m(query, then) - _apart_m(match, then_match))
        > tolerance_m(query, path_m, params) + params.odometry_slack_m
    )


def contradicts_pose(query: View, match: View, match_T_query: Pose, params: Params) -> bool:
    """The same within one session, but sharper, for a measured pose."""
    if (
        query.odom_T_camera is None
        or match.odom_T_camera is None
        or query.session != match.session
        or params.odometry_drift >= 1
    ):
        return False
    driven, drift = inverse(match.odom_T_camera) @ query.odom_T_camera, params.odometry_drift * _path_m(query, match)
    # Angles are compared by size alone, which does not depend on how the camera is mounted.
    if abs(angle_deg(driven) - angle_deg(match_T_query.matrix)) > TURN_SLACK_DEG + DEGREES_PER_M * drift:
        return True
    mounted = query.map_T_camera is not None and match_T_query.kind is PoseKind.METRIC
    return mounted and distance_m(inverse(driven) @ match_T_query.matrix) > params.odometry_slack_m + drift


def _apart_m(one: View, other: View) -> float:
    if one.odom_T_camera is None or other.odom_T_camera is None:
        return float("nan")
    return distance_m(inverse(one.odom_T_camera) @ other.odom_T_camera)


def _path_m(one: View, other: View) -> float:
    return abs(one.travelled_m - other.travelled_m)
