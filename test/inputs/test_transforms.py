"""TF gives the mounting, odometry and surveyed poses, however late or odd its messages are."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from displace_ros.geometry import inverse, to_xyz_quaternion
from displace_ros.inputs.pairing import Topic
from displace_ros.inputs.transforms import MAX_FRAMES, Transforms
from streams import MOUNT, MOUNTED, MS, driven, frames, link, pose, tf
from support import odometry, tf_static


@given(st.integers(-50, 190), st.integers(-50, 190))
def test_a_turning_head_on_tf_odometry_is_placed_at_the_pictures_stamp(base_late_ms, head_late_ms):
    def head(ms):
        return pose(0.1, ms / 1000)

    arrivals = link("/odom", "/base_link", driven, late_ms=base_late_ms)
    arrivals += link("base_link", "head", head, late_ms=head_late_ms)
    found = frames([*arrivals, (0, "static", tf_static("head", "camera", MOUNT))], range(1010, 2000, 250))
    for frame in found:
        got, ms = frame.load(), frame.stamp_ns / MS
        np.testing.assert_allclose(got.base_T_camera, head(ms) @ MOUNT, atol=1e-9)
        np.testing.assert_allclose(got.odom_T_camera, driven(ms) @ head(ms) @ MOUNT, atol=1e-9)
        assert (got.odom_frame, got.mounted, frame.epoch) == ("odom", True, 0)
    assert len(found) == 4


def test_a_frame_keeps_its_pose_after_tf_has_forgotten_it():
    (frame,) = frames(MOUNTED + link("odom", "base_link", driven, range(900, 15000, 100)), [1010, 1110])[:1]
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_allclose(pool.submit(frame.load).result().odom_T_camera, driven(1010) @ MOUNT, atol=1e-9)


def test_the_mounting_parameter_is_in_the_base_frame_whatever_the_odometrys_body():
    arrivals = [(0, "static", tf_static("footprint", "base_link", pose(1)))]
    arrivals += [(1000, Topic.ODOM, odometry(pose(5), 1010 * MS, "footprint"))]
    (frame,) = frames(arrivals, [1010], base_T_camera=to_xyz_quaternion(MOUNT))
    np.testing.assert_allclose(frame.load().odom_T_camera, pose(6) @ MOUNT, atol=1e-9)


def test_an_odometry_topic_goes_before_tf_and_the_change_starts_a_session():
    topic = [(ms, Topic.ODOM, odometry(pose(7), ms * MS, "base_link")) for ms in range(1450, 2200, 50)]
    found = frames(MOUNTED + link("odom", "base_link", driven) + topic)
    assert [frame.epoch for frame in found] == [0] * 5 + [1] * 5
    np.testing.assert_allclose(found[5].load().odom_T_camera, pose(7) @ MOUNT, atol=1e-9)


@pytest.mark.parametrize("reset_ms", [1500, 1520, 1540])
def test_a_reset_of_tf_odometry_starts_a_session_and_no_pose_lies_between(reset_ms):
    arrivals = link("odom", "base_link", lambda ms: pose(9 + ms / 1000 if ms < reset_ms else (ms - reset_ms) / 1000))
    found = frames(MOUNTED + arrivals)
    for frame in found:
        x = frame.load().odom_T_camera[0, 3]
        assert (frame.epoch, x < 1, x > 10) == (
            (1, True, False) if frame.stamp_ns > reset_ms * MS else (0, False, True)
        )


def test_tf_tells_whether_a_reset_lies_between_two_stamps():
    transforms = Transforms()
    for ms, x in ((1000, 9), (1100, 9.1), (1200, 0), (1300, 0.1)):
        transforms.add(tf("odom", "base_link", pose(x), ms))
    spans = (1000, 1100), (1050, 1250), (1200, 1300)
    assert [transforms.jumped("odom", "base_link", a * MS, b * MS) for a, b in spans] == [False, True, False]


def test_each_robot_has_its_own_frames_in_one_tree():
    arrivals = []
    for prefix, x in (("", 0), ("two/", 50)):
        arrivals += [(0, "static", tf_static(f"{prefix}base_link", f"{prefix}camera", MOUNT))]
        arrivals += [(0, "static", tf_static("map", f"{prefix}odom", pose(x)))]
        arrivals += link(f"{prefix}odom", f"{prefix}base_link", driven)
    frame = frames(arrivals, camera="two/camera", source="two", cameras=["one", "two"])[0]
    got = frame.load()
    assert (frame.source, got.source, got.odom_frame) == ("two", "two", "two/odom")
    np.testing.assert_allclose([got.base_T_camera, got.odom_T_camera], [MOUNT, driven(1010) @ MOUNT], atol=1e-9)


@pytest.mark.parametrize("by_parameter", [False, True])
def test_a_survey_has_poses_only_while_the_localizer_runs(by_parameter, caplog):
    arrivals = link("odom", "base_link", driven, range(900, 6000, 50))
    arrivals += link("map", "odom", lambda _: pose(3, 1), range(2000, 4001, 100), late_ms=-1000)  # As AMCL dates it.
    params = {"base_T_camera": to_xyz_quaternion(MOUNT)} if by_parameter else {}
    found = frames(arrivals + MOUNTED * (not by_parameter), range(1500, 6000, 1000), survey_frame="map", **params)
    found = [frame.load() for frame in found]
    assert [got.anchor_T_camera is not None for got in found] == [False, True, True, False, False]
    np.testing.assert_allclose(found[1].anchor_T_camera, pose(3, 1) @ driven(2500) @ MOUNT, atol=1e-9)
    assert {got.anchor for got in found} == {"map"} and "is the robot localized?" in caplog.text


def test_a_fixed_mounting_repeated_slowly_on_tf_serves():
    found = frames(link("base_link", "camera", lambda _: MOUNT, range(0, 3000, 1000)))
    np.testing.assert_allclose([frame.load().base_T_camera for frame in found], [MOUNT] * 10, atol=1e-9)


def test_tf_survives_time_going_back_loops_nan_and_endless_frames():
    transforms = Transforms()
    transforms.add(tf_static("b", "fixed", MOUNT), static=True)
    for index in range(MAX_FRAMES + 1):
        transforms.add(tf("b", f"tag{index}", np.eye(4), 0))
    broken = tf("a", "b", pose(9), 1050)
    broken.transforms[0].transform.translation.x = float("nan")
    for ms in (90_000, 1000, 1100):
        transforms.add(tf("a", "b", driven(ms), ms))
    for message in (broken, tf("b", "a", pose(9), 0), tf("b", "b", pose(9), 1050)):
        transforms.add(message)
    np.testing.assert_allclose(transforms.lookup("fixed", "a", 1050 * MS), inverse(driven(1050) @ MOUNT), atol=1e-9)
    assert transforms.lookup("a", "b", 90_000 * MS) is None and transforms.lookup("a", "elsewhere", 0) is None
    assert not transforms.joins("b", "tag0") and transforms.joins("b", f"tag{MAX_FRAMES}")
