"""Several cameras and robots on one recognizer."""

from functools import partial

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry

from displace_ros.errors import ParameterError
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import FORWARD_T_OPTICAL, camera_at
from displace_ros.geometry import inverse, rigid
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.params import RecognizerParams
from displace_ros.ros import convert
from displace_ros.ros.cameras import namespaces_of
from displace_ros.ros.rig import Rig
from node_support import AGAIN, BASE_T_CAMERA, LATCHED, host_keyframe, metric_loops, status, tf_message
from support import SMALL, WALLS, error, lap, run, without

MOUNTINGS = {"front": camera_at(0.3, 0, 0), "rear": camera_at(-0.3, 0.1, 180)}


def test_a_rear_camera_closes_loops_against_the_front_one_on_the_way_back():
    out = [(x, 2.0, 0) for x in range(4, 14)]
    stops = [*out, (13.5, 2.0, 60), (13.5, 2.2, 120), *((x, 2.3, 180) for x, _, _ in out[::-1])]
    bases = [camera_at(*stop, height_m=0) @ inverse(FORWARD_T_OPTICAL) for stop in stops]
    seen = {
        name: list(drive(WALLS, [base @ mounting for base in bases], start_s=1, camera=SMALL))
        for name, mounting in MOUNTINGS.items()
    }
    with Rig.empty() as rig:
        rig.start_stages({"cameras": "[front,rear]", "odom_topic": f"{rig.namespace}/wheels"})
        for name, mounting in MOUNTINGS.items():
            rig.publish("tf_static", tf_message("base_link", f"{name}/camera", mounting), LATCHED)
        for base, *pair in zip(bases, *seen.values(), strict=True):
            odometry = Odometry(header=convert.header(pair[0].stamp_ns, "odom"), child_frame_id="base_link")
            odometry.pose.pose = convert.pose_message(base)
            rig.publish("wheels", odometry)
            for name, keyframe in zip(seen, without(pair, "odom_T_camera"), strict=True):
                verdict = rig.answer(partial(rig.stream, keyframe, f"{name}/"))
                assert error(decode_pose(verdict.odom_t_camera[0]), base @ MOUNTINGS[name]) < (1e-6, 1e-3)
    truth = {(name, one.stamp_ns): one.odom_T_camera for name in seen for one in seen[name]}
    loops = [loop for verdict in rig.heard["verdicts"] for loop in verdict.loop]
    assert all(loop.query.source != loop.match.source and stamp_ns(loop.query) > stamp_ns(loop.match) for loop in loops)
    metric = [loop.query.source for loop in metric_loops(loops, truth)]
    assert metric.count("rear") >= 7 and metric.count("front") >= 7


def test_a_busy_source_does_not_starve_a_quiet_one():
    busy = [host_keyframe(keyframe, id_, "busy") for id_, keyframe in enumerate(lap())]
    with Rig.started({"queue_size": 2}) as rig:
        for id_, message in enumerate(busy):
            rig.publish("keyframes", message)
            if id_ in (5, 20):
                rig.publish("keyframes", host_keyframe(AGAIN[id_], id_, "quiet"))
            rig.delivered("keyframes")

        def ids(source):
            return [verdict.query.id for verdict in rig.heard["verdicts"] if verdict.query.source == source]

        rig.wait(lambda: busy[-1].id in ids("busy") and ids("quiet") == [5, 20], "both sources' last keyframes")
        camera = status(rig, ": camera")
    assert int(camera["dropped"]) == len(busy) - len(ids("busy")) > 0


def test_robots_with_the_same_frame_names_each_get_their_own_pose(tmp_path):
    run(lap(), map_file=str(tmp_path / "map.db"))
    mountings = {"one": BASE_T_CAMERA, "two": rigid(np.eye(3), [-0.5, 0, 0.2]) @ BASE_T_CAMERA}
    routes = {"one": AGAIN[10:13], "two": AGAIN[30:33]}
    with Rig.started({"cameras": "[one/cam,two/cam]", "mode": "localization", "map_file": tmp_path / "map.db"}) as rig:
        for robot in routes:
            rig.listen(f"{robot}/cam/relocalized_pose", PoseWithCovarianceStamped)
            rig.publish(f"{robot}/tf_static", tf_message("base_link", "camera", mountings[robot]), LATCHED)
        for pair in zip(*routes.values(), strict=True):
            for robot, keyframe in zip(routes, pair, strict=True):
                odom_T_base = keyframe.odom_T_camera @ inverse(mountings[robot])
                header = convert.header(keyframe.stamp_ns, "camera")
                rig.publish(f"{robot}/tf", tf_message("odom", "base_link", odom_T_base, keyframe.stamp_ns))
                rig.publish(f"{robot}/cam/camera_info", convert.camera_message(SMALL, header))
                verdict = rig.answer(
                    partial(rig.publish, f"{robot}/cam/image", convert.image_message(keyframe.image, header))
                )
                assert error(decode_pose(verdict.odom_t_camera[0]), keyframe.odom_T_camera) < (1e-6, 1e-3)
        for robot, route in routes.items():
            poses = rig.heard[f"{robot}/cam/relocalized_pose"]
            rig.wait(lambda poses=poses, route=route: poses and stamp_ns(poses[-1]) == route[-1].stamp_ns, "a pose")
            assert error(decode_pose(poses[-1].pose.pose), route[-1].odom_T_camera @ inverse(mountings[robot])) < (
                0.05,
                1,
            )
    assert not rig.heard["relocalized_pose"]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"cameras": ["front", "/front/"]}, "'front' twice"),
        ({"cameras": ["front camera"]}, "not a namespace"),
        ({"cameras": ["front", "rear"], "image_topic": "/image"}, "must be relative"),
    ],
)
def test_cameras_that_cannot_be_told_apart_are_refused(values, said):
    with pytest.raises(ParameterError, match=said):
        namespaces_of(RecognizerParams(**values))
