from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from displace_ros.camera import Camera
from displace_ros.evaluation import textures
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK, FORWARD_T_OPTICAL, Wall, block, rectangle, room, route
from displace_ros.geometry import inverse, rigid
from displace_ros.inputs.frames import Frame
from displace_ros.intake import Intake
from displace_ros.results import Reason
from displace_ros.verifier import GeometricVerifier
from support import SMALL, WALLS, WAYPOINTS, error, lap, recognizer, run, without


@pytest.fixture(scope="module")
def map_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.db"
    run(lap(), map_file=str(path))
    return path


def localize(map_file, keyframes):
    return run(without(keyframes, "depth_m", "odom_T_camera"), map_file=str(map_file), mode="localization")


def localized(verdicts, keyframes):
    """Which keyframes were localized. Fails on a wrong pose."""
    for verdict, keyframe in zip(verdicts, keyframes, strict=True):
        assert not verdict.map_T_camera or error(verdict.map_T_camera.matrix, keyframe.odom_T_camera) < (0.1, 1)
    return [verdict.map_T_camera is not None for verdict in verdicts]


def test_another_camera_is_localized_and_the_map_is_not_changed(map_file):
    before = map_file.read_bytes()
    other = Camera(424, 240, 270.0, 270.0, 215.0, 117.0, "plumb_bob", (-0.1, 0.02, 0.0, 0.0, 0.0))
    keyframes = lap(2.3, 0.3, DUSK, camera=other)
    verdicts = localize(map_file, keyframes)
    assert np.mean(localized(verdicts, keyframes)) >= 0.85
    assert [verdict.query.id for verdict in verdicts] == list(range(len(keyframes)))
    assert map_file.read_bytes() == before


def test_the_base_is_placed_by_the_cameras_mounting(map_file):
    base_T_camera = rigid(np.eye(3), [0.3, -0.1, 1.3]) @ FORWARD_T_OPTICAL
    keyframe = replace(lap(2.3, 0.3, DUSK)[4], base_T_camera=base_T_camera)
    (verdict,) = localize(map_file, [keyframe])
    assert error(verdict.map_T_base.matrix, keyframe.odom_T_camera @ inverse(base_T_camera)) < (0.05, 1)


def test_a_place_that_is_not_in_the_map_is_not_localized(map_file):
    keyframes = list(drive(block(1)[0], route(WAYPOINTS, 1.0)[:20], camera=SMALL))
    assert not any(localized(localize(map_file, keyframes), keyframes))


def test_an_empty_map_and_one_without_poses_say_so(tmp_path):
    run(map_file=str(tmp_path / "empty.db"))
    assert localize(tmp_path / "empty.db", lap()[:1])[0].reason is Reason.EMPTY_MAP
    run(without(lap(), "odom_T_camera"), map_file=str(tmp_path / "unposed.db"))
    assert localize(tmp_path / "unposed.db", lap(2.3, 0.3, DUSK)[4:5])[0].reason is Reason.POSE


def test_a_carried_robot_is_found_again_within_three_keyframes(map_file):
    keyframes = [*lap(1.1, 0.3, DUSK, 1000)[2:8], *lap(1.1, 0.3, DUSK, 1000)[25:28]]
    assert localized(localize(map_file, keyframes), keyframes)[-1]


def test_a_robot_at_rest_keeps_trying_and_its_pose_does_not_jitter(map_file):
    resting = without(
        drive(WALLS, [lap(1.1, 0.3)[20].odom_T_camera] * 40, DUSK, period_s=0.25, camera=SMALL), "depth_m"
    )
    resting[:12] = [replace(one, image=np.zeros_like(one.image)) for one in resting[:12]]
    with closing(recognizer(map_file=str(map_file), mode="localization")) as places:
        intake, verifier = Intake(places, ""), GeometricVerifier()
        found = [intake.offer(Frame(one.stamp_ns, lambda one=one: one, chosen=False)) for one in resting]
        poses = [verdict.map_T_camera for verdict in map(verifier.verify, filter(None, found)) if verdict.map_T_camera]
    assert len(poses) >= 6
    assert all(np.array_equal(pose.matrix, poses[0].matrix) for pose in poses)


def test_one_picture_leaves_no_trace(map_file):
    keyframes = lap(1.1, 0.3, DUSK, 1000)
    with closing(recognizer(map_file=str(map_file), mode="localization")) as places:
        verifier = GeometricVerifier()
        alone = verifier.verify(places.query(keyframes[10]))
        for keyframe in keyframes[7:10]:
            verifier.verify(places.add(keyframe))
        assert verifier.verify(places.query(keyframes[10])).loop.score == alone.loop.score
        assert localized([alone], keyframes[10:11]) == [True] and places.next_id == 3


def test_among_twin_aisles_the_answer_is_ambiguous_until_motion_decides(tmp_path):
    """Two aisles are the same for 16 m; a partition hides the halls that they lead to."""

    def aisle(north_m, seed):
        same = [Wall((0, north_m + side), (16, north_m + side), 50 + side) for side in (0, 3)]
        partition = Wall((16, north_m + 3), (16, north_m), 60, textures.mural)
        return [*same, partition, *room(rectangle(16.1, north_m - 1, 28, north_m + 4), seed)]

    walls = aisle(0, 21) + aisle(10, 22)

    def along(north_m, start_m, step_m):
        return list(drive(walls, route([(start_m, north_m + 1.5), (24, north_m + 1.5)], step_m), camera=SMALL))

    run([*along(0, 1, 0.8), *along(10, 1.4, 0.8)], map_file=str(tmp_path / "map.db"), odometry_drift=0.02)
    keyframes = along(10, 1, 1.0)
    verdicts = localize(tmp_path / "map.db", keyframes)
    assert {verdict.reason for verdict in verdicts[:10]} == {Reason.AMBIGUOUS}
    assert all(localized(verdicts, keyframes)[-5:])
