"""Each source of scale, against exact rendered truth."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from displace_ros.camera import Camera
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK, NIGHT, Wall, camera_at, render, route
from displace_ros.geometry import angle_deg, inverse, rigid
from displace_ros.inputs.depth import register
from displace_ros.keyframe import Stereo
from displace_ros.results import PoseKind
from displace_ros.verify.uncertainty import mahalanobis_squared, sigmas
from support import SMALL, WALLS, WAYPOINTS, error, lap, run, truth, without

CHI2_95 = 12.59
EAST = rigid(np.eye(3), [0.2, 0, 0])


def posed_loops(first, second, stored=None, **params):
    """(pose, true match_T_query) of each loop of `second`, whose pictures come with intrinsics alone."""
    verdicts = run(stored or first, without(second, "depth_m", "odom_T_camera"), **params)[len(first) :]
    found = [(v.loop.match_T_query, truth([*first, *second], v.query.id, v.loop.match.id)) for v in verdicts if v.loop]
    assert len(found) >= 0.7 * len(second)
    return found


def assert_metric(found, within_m=0.05, share=0.9):
    errors = np.array([error(pose.matrix, true) for pose, true in found if pose and pose.kind is PoseKind.METRIC])
    assert len(errors) >= share * len(found)
    assert (np.median(errors, axis=0) < [within_m, 0.3]).all()
    assert (errors < [0.25, 2]).all(), "a wrong pose"


def as_stereo(keyframe):
    right = render(WALLS, keyframe.odom_T_camera @ EAST, keyframe.camera)[0]
    return replace(keyframe, depth_m=None, odom_T_camera=None, stereo=Stereo(right, 0.2))


def as_landmarks(keyframe):
    """Another detector's corners, most of which are not ours."""
    corners = cv2.FastFeatureDetector.create(30).detect(cv2.cvtColor(keyframe.image, cv2.COLOR_BGR2GRAY))
    pixels = np.array([corner.pt for corner in corners])[:: max(len(corners) // 120, 1)] + np.array([1, 2])
    depth_m = keyframe.depth_m[pixels[:, 1].astype(int), pixels[:, 0].astype(int)]
    return replace(
        keyframe,
        depth_m=None,
        odom_T_camera=None,
        landmarks=(keyframe.camera.rays(pixels) * depth_m[:, None])[depth_m > 0],
    )


def as_unaligned_depth(keyframe):
    sensor = Camera(212, 120, 110.0, 110.0, 105.5, 59.5)
    depth_m = render(WALLS, keyframe.odom_T_camera @ EAST, sensor)[1]
    return replace(keyframe, odom_T_camera=None, depth_m=register(depth_m, sensor, EAST, keyframe.camera))


SOURCES = {
    "depth": lambda one: replace(one, odom_T_camera=None),
    "coarse depth": lambda one: replace(one, odom_T_camera=None, depth_m=cv2.resize(one.depth_m, (160, 120))),
    "depth in another frame": as_unaligned_depth,
    "stereo": as_stereo,
    "landmarks": as_landmarks,
    "posed neighbours": lambda one: replace(one, depth_m=None),
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_of_scale_gives_a_metric_pose(source):
    first, second = lap()[:20], lap(1.1, 0.3, DUSK, 1000)[2:16]
    assert_metric(posed_loops(first, second, list(map(SOURCES[source], first))))


def test_depth_on_the_query_alone_is_enough():
    first, second = lap()[:20], lap(1.1, 0.3, DUSK, 1000)[2:16]
    verdicts = run(without(first, "depth_m", "odom_T_camera"), second)
    assert_metric(
        [(v.loop.match_T_query, truth([*first, *second], v.query.id, v.loop.match.id)) for v in verdicts if v.loop]
    )


def test_night_loops_carry_a_metric_pose():
    assert_metric(posed_loops(lap(), lap(1.1, 0.3, NIGHT, 1000)), share=0.8)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.25, 0.08, 0.002, -0.001, 0.0)),
        ("rational_polynomial", (0.5, -0.1, 0.001, 0.001, 0.01, 0.8, 0.02, 0.01)),
        ("equidistant", (-0.02, 0.01, -0.003, 0.001)),
    ],
)
def test_distortion_is_undone(model, distortion):
    camera = replace(SMALL, model=model, distortion=distortion)
    first, second = (list(drive(WALLS, route(WAYPOINTS, 1.1, left_m)[:12], camera=camera)) for left_m in (0, 0.4))
    assert_metric(posed_loops(first, second), within_m=0.02)


def test_the_covariance_is_honest_on_a_noisy_scene():
    random = np.random.default_rng(0)
    first = lap()
    noisy = [replace(one, depth_m=one.depth_m * random.normal(1, 0.01, one.depth_m.shape)) for one in first]
    found = [pair for pair in posed_loops(first, lap(1.1, 0.3, NIGHT, 1000), noisy) if pair[0]]
    assert np.mean([mahalanobis_squared(pose, true) < CHI2_95 for pose, true in found]) >= 0.9
    stated = np.median([sigmas(pose) for pose, _ in found], axis=0)
    real = np.median([error(pose.matrix, true) for pose, true in found], axis=0)
    assert (real / 3 < stated).all() and (stated < 3 * real).all()


def assert_unscaled(pose, true):
    assert pose.kind is not PoseKind.METRIC and angle_deg(inverse(pose.matrix) @ true) < 2
    if pose.kind is PoseKind.DIRECTION:
        assert np.linalg.norm(pose.matrix[:3, 3]) == pytest.approx(1)
        assert pose.matrix[:3, 3] @ true[:3, 3] > 0.97 * np.linalg.norm(true[:3, 3])


def test_without_scale_a_loop_has_rotation_and_direction():
    first = lap()
    found = posed_loops(first, lap(1.1, 0.3, DUSK, 1000), without(first, "depth_m", "odom_T_camera"))
    for pose, true in found:
        if pose:
            assert_unscaled(pose, true)
    # Half of these views show little but one flat wall, which has two explanations, and others too little parallax.
    assert np.mean([bool(pose) and pose.kind is PoseKind.DIRECTION for pose, _ in found]) >= 0.25


def test_a_pure_rotation_is_called_one():
    first, second = (list(drive(WALLS, [camera_at(x, 2, yaw) for x in (9, 12, 15)], camera=SMALL)) for yaw in (10, 20))
    for pose, true in posed_loops(first, second, without(first, "depth_m", "odom_T_camera")):
        assert pose.kind is PoseKind.ROTATION and error(pose.matrix, true)[1] < 0.2


def test_a_flat_wall_gives_the_right_pose_or_none():
    wall, places = [Wall((-4, 2), (24, 2), 3, height_m=4)], range(0, 20, 2)
    first = list(drive(wall, [camera_at(x, 0, 90, height_m=2) for x in places], camera=SMALL))
    second = list(drive(wall, [camera_at(x + 0.3, x / 40, 90 + x, height_m=2) for x in places], camera=SMALL))
    assert_metric(posed_loops(first, second))
    unscaled = [pair for pair in posed_loops(first, second, without(first, "depth_m", "odom_T_camera")) if pair[0]]
    assert unscaled
    for pose, true in unscaled:
        assert_unscaled(pose, true)


def test_useless_depth_gives_a_loop_without_a_metric_pose():
    random = np.random.default_rng(0)
    first = lap()[:20]
    junk = [replace(one, odom_T_camera=None, depth_m=random.uniform(0.3, 9, (240, 320))) for one in first]
    for pose, _ in posed_loops(first, lap(1.1, 0.3, DUSK, 1000)[2:16], junk):
        assert pose is None or pose.kind is not PoseKind.METRIC


def test_without_intrinsics_a_loop_has_no_pose():
    first = lap()[:20]
    assert {pose for pose, _ in posed_loops(first, lap(1.1, 0.3, DUSK, 1000)[2:16], without(first, "camera"))} == {None}
