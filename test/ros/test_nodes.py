"""Both nodes, in their own processes, over real DDS."""

import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data

from displace_ros import msg, srv
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import block, route
from displace_ros.geometry import inverse, rigid, to_xyz_quaternion
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.maps.map_file import MapFile
from displace_ros.ros import convert
from displace_ros.ros.rig import Rig
from node_support import AGAIN, BASE_T_CAMERA, host_keyframe, jpeg, set_parameter
from support import SMALL, WAYPOINTS, displace, driver_messages, error, lap, read_rows, run, succeed, without, write_bag


def test_the_nodes_find_the_loops_that_replay_finds(tmp_path):
    keyframes = [*lap(), *AGAIN[:20]]
    assert (
        displace("replay", write_bag(tmp_path / "bag", driver_messages(keyframes)), "--out", tmp_path).returncode == 0
    )
    with Rig.started({}) as rig:
        verdicts = [rig.answer(partial(rig.stream, keyframe)) for keyframe in keyframes]
        rig.idle(0.3)
        assert rig.stop("recognizer") == rig.stop("verifier") == 0 and "describing with" in rig.log("recognizer")
    rows = read_rows(tmp_path / "loops.csv")
    live = [
        (verdict.query.id, one.match.id, one.reason, one.inliers) for verdict in verdicts for one in verdict.judgements
    ]
    assert live == [(int(row["query"]), int(row["match"]), row["reason"], int(row["inliers"])) for row in rows]
    accepted = [row for row in rows if row["accepted"] == "1"]
    assert len(accepted) >= 18
    for loop, row in zip(rig.heard["loop_closures"], accepted, strict=True):
        assert loop.score == pytest.approx(float(row["score"])) and loop.pose_kind == msg.LoopClosure.POSE_METRIC
        assert loop.match_t_query.pose.position.z == pytest.approx(float(row["tz"]), abs=1e-6)


def test_a_hosts_keyframes_come_back_with_its_ids_and_follow_its_path(tmp_path):
    keyframes, shift = [*lap()[:12], *AGAIN[:10]], rigid(np.eye(3), [0, 0, 0.5])
    ids = [*range(500, 524, 2), *range(7, 17)]  # The stack restarts.
    with Rig.started({"map_file": tmp_path / "map.db"}) as rig:
        for index, (keyframe, id_) in enumerate(zip(keyframes, ids, strict=True)):
            rig.answer(partial(rig.publish, "keyframes", host_keyframe(keyframe, id_)))
            if index == 11:
                poses = [
                    PoseStamped(
                        header=convert.header(one.stamp_ns, "map"), pose=convert.pose_message(shift @ one.odom_T_camera)
                    )
                    for one in keyframes[:12]
                ]
                rig.publish("path", Path(poses=poses))
                rig.idle(1.5)
        rig.idle(0.3)
    assert len(rig.heard["loop_closures"]) >= 8
    for loop in rig.heard["loop_closures"]:
        query, match = (keyframes[ids.index(end.id)] for end in (loop.query, loop.match))
        assert (stamp_ns(loop.query), stamp_ns(loop.match), loop.match.header.frame_id) == (
            query.stamp_ns,
            match.stamp_ns,
            "cam0",
        )
        assert (loop.query.session, loop.match.session, loop.query.from_host) == (2, 1, True)
        assert error(decode_pose(loop.match_t_query.pose), inverse(match.odom_T_camera) @ query.odom_T_camera) < (
            0.05,
            1,
        )
    with closing(MapFile(tmp_path / "map.db")) as file:
        for (view, _), keyframe in zip(file.keyframes(), keyframes, strict=True):
            assert error(view.map_T_camera, shift @ keyframe.odom_T_camera) < (0.05, 1)


def test_a_best_effort_flood_of_jpegs_is_heard_and_its_drops_are_counted():
    with Rig.started({"keyframe_shift": 0.0, "keyframe_period_s": 0.0, "queue_size": 2}) as rig:
        for keyframe in lap():
            rig.publish("image/compressed", jpeg(keyframe), qos_profile_sensor_data)
            rig.idle(0)
        rig.wait(
            lambda: rig.heard["verdicts"] and stamp_ns(rig.heard["verdicts"][-1].query) >= lap()[-10].stamp_ns,
            "the newest pictures",
        )
        rig.stop("recognizer")
        keyframes, dropped = map(int, re.findall(r"(\d+) keyframes, (\d+) dropped", rig.log("recognizer"))[0])
    assert dropped > 0 and keyframes + dropped <= len(lap())


def test_parameters_are_described_change_live_and_refuse_bad_values():
    with Rig.started({}) as rig:
        request = DescribeParameters.Request(names=["min_score"])
        (described,) = rig.call(DescribeParameters, "geometric_verifier/describe_parameters", request).descriptors
        assert "confidence" in described.description and described.floating_point_range[0].from_value == 0.5
        for node, name, value, said in (
            ("geometric_verifier", "min_score", 2.0, "1.0"),
            ("geometric_verifier", "min_inliers", "many", "valid integer"),
            ("place_recognizer", "device", "cpu", "read-only"),
        ):
            result = set_parameter(rig, node, name, value)
            assert not result.successful and said in result.reason

        def result_of(keyframe, id_):
            return rig.answer(partial(rig.publish, "keyframes", host_keyframe(keyframe, id_))).reason

        for id_, keyframe in enumerate(lap()[::4]):
            result_of(keyframe, id_)
        assert result_of(lap(1.0, 0.2)[43], 20) == "retrieval"
        assert set_parameter(rig, "place_recognizer", "min_loop_gap", 5).successful
        assert result_of(lap(1.0, 0.2)[0], 21) == "accepted"
        assert set_parameter(rig, "geometric_verifier", "min_inliers", 1000).successful
        assert result_of(lap(1.0, 0.2)[4], 22) != "accepted"
        assert "geometry" in [one.reason for one in rig.heard["verdicts"][-1].judgements]


@pytest.mark.parametrize(
    ("node", "setting", "said"),
    [
        ("verifier", "min_scor: 0.9", "did you mean min_score"),
        ("recognizer", "min_loop_gap: -3", "greater than or equal to 0"),
        ("recognizer", "mode: localization", "set map_file"),
    ],
)
def test_a_node_with_a_bad_parameter_says_so_and_exits(tmp_path, node, setting, said):
    (tmp_path / "params.yaml").write_text(f"/**:\n  ros__parameters:\n    {setting}\n")
    for arguments in (["-p", setting.replace(": ", ":=")], ["--params-file", tmp_path / "params.yaml"]):
        done = subprocess.run(
            [sys.executable, "-m", "displace_ros.ros.entry", f"{node}_node", "--ros-args", *arguments],
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 1 and said in done.stderr and "Traceback" not in done.stderr


def test_localization_publishes_the_base_and_answers_for_one_picture(tmp_path):
    path = tmp_path / "map.db"
    run(lap(), map_file=str(path))
    before, keyframes = path.read_bytes(), without(AGAIN[10:14], "depth_m", "odom_T_camera")
    mounting = "[" + ",".join(f"{value:.9f}" for value in to_xyz_quaternion(BASE_T_CAMERA)) + "]"
    with Rig.started({"map_file": path, "mode": "localization", "base_T_camera": mounting}) as rig:
        for keyframe in keyframes:
            rig.answer(partial(rig.stream, keyframe))

        def where(keyframe):
            info = convert.camera_message(keyframe.camera, convert.header(0, "camera"))
            return rig.call(
                srv.Localize, "localize", srv.Localize.Request(compressed_image=jpeg(keyframe), camera_info=info)
            )

        known, unknown = where(AGAIN[30]), where(next(drive(block(1)[0], route(WAYPOINTS, 1.0), camera=SMALL)))
        blank = where(replace(AGAIN[30], image=np.zeros((240, 320), np.uint8)))
        empty = rig.call(srv.Localize, "localize", srv.Localize.Request())
    assert path.read_bytes() == before and not rig.heard["loop_closures"]
    for pose, keyframe in zip(
        [*rig.heard["relocalized_pose"], *known.map_t_base], [*AGAIN[10:14], AGAIN[30]], strict=True
    ):
        assert (stamp_ns(pose), pose.header.frame_id) == (keyframe.stamp_ns, "map")
        assert error(decode_pose(pose.pose.pose), keyframe.odom_T_camera @ inverse(BASE_T_CAMERA)) < (0.05, 1)
        assert np.linalg.eigvalsh(np.reshape(pose.pose.covariance, (6, 6))).min() > 0
    assert [answer.localized for answer in (known, unknown, blank, empty)] == [True, False, False, False]
    assert (
        unknown.reason != "accepted" and blank.reason == "unusable_picture" and empty.reason.startswith("bad picture")
    )


def test_references_are_added_and_deleted_while_the_node_runs(tmp_path):
    cv2.imwrite(str(tmp_path / "dock.png"), lap()[30].image)
    with Rig.started({"map_file": tmp_path / "map.db"}) as rig:

        def best_match():
            verdict = rig.answer(
                partial(rig.publish, "keyframes", host_keyframe(AGAIN[30], len(rig.heard["verdicts"])))
            )
            return verdict.loop[0].match.number if verdict.loop else None

        assert best_match() is None
        added = int(succeed("map", "add-reference", f"node:{rig.namespace}", tmp_path / "dock.png", "--place", "dock"))
        assert best_match() == added
        succeed("map", "delete-reference", f"node:{rig.namespace}", added)
        assert best_match() is None
        again = rig.call(srv.DeleteReference, "delete_reference", srv.DeleteReference.Request(id=added))
        nowhere = rig.call(
            srv.AddReference,
            "add_reference",
            srv.AddReference.Request(compressed_image=jpeg(AGAIN[3]), place_of=99),
        )
    assert (
        not again.success
        and "no reference" in again.message
        and not nowhere.success
        and "no keyframe 99" in nowhere.message
    )
