"""The nodes go on through what real robots do to them."""

import os
import shutil
import signal
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo

from displace_ros import msg
from displace_ros.geometry import inverse
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.maps.map_file import MapFile
from displace_ros.ros import convert
from displace_ros.ros.rig import Rig
from node_support import AGAIN, LATCHED, host_keyframe, status
from support import SMALL, error, lap, succeed, without

FAULTY = "late latched zeros size depth stamps odometry resolution truncated looping".split()  # noqa: SIM905
STREET = lap()[:10]


@pytest.fixture(scope="module")
def rig():
    """One pair of nodes, on a simulated clock that stands still. Each fault has a camera of its own."""
    values = {"cameras": f"[day,{','.join(FAULTY)}]", "use_sim_time": True}
    with Rig.started(values, {"use_sim_time": True}) as rig:
        rig.listen("loop_candidates", msg.LoopCandidates)
        for keyframe in STREET:
            send(rig, "day", keyframe)
        yield rig
        assert rig.stop("recognizer") == rig.stop("verifier") == 0
        assert "Traceback" not in rig.log("recognizer") + rig.log("verifier")


def send(rig, camera, keyframe):
    """Return the keyframe as the recognizer took it."""
    verdict = rig.answer(partial(rig.stream, keyframe, f"{camera}/"))
    sent = rig.heard["loop_candidates"]
    rig.wait(lambda: sent and sent[-1].query.keyframe == verdict.query, "the candidates")
    assert (verdict.query.source, stamp_ns(verdict.query)) == (camera, keyframe.stamp_ns)
    if verdict.loop and verdict.loop[0].pose_kind == msg.LoopClosure.POSE_METRIC:
        assert np.linalg.norm(decode_pose(verdict.loop[0].match_t_query.pose)[:3, 3]) < 7
    return convert.candidates_from(sent[-1]).query


def test_camera_info_that_is_missing_is_used_once_it_comes(rig):
    assert send(rig, "late", replace(AGAIN[0], camera=None)).camera is None
    assert send(rig, "late", AGAIN[1]).camera == SMALL


def test_camera_info_that_was_sent_once_before_anyone_listened_is_used(rig):
    info = rig.node.create_publisher(CameraInfo, "latched/camera_info", LATCHED)
    info.publish(convert.camera_message(SMALL, convert.header(0, "latched/camera")))
    assert any(send(rig, "latched", keyframe).camera == SMALL for keyframe in without(AGAIN, "camera"))


@pytest.mark.parametrize(
    ("camera", "info"),
    [("zeros", CameraInfo()), ("size", convert.camera_message(SMALL.resized(500, 100), convert.header(0, "")))],
)
def test_camera_info_that_is_no_use_is_left_out(rig, camera, info):
    rig.publish(f"{camera}/camera_info", info)
    assert send(rig, camera, replace(AGAIN[0], camera=None)).camera is None
    assert camera == "zeros" or "size: going on without CameraInfo" in rig.log("recognizer")


def test_depth_with_inexact_stamps_is_used_and_depth_that_stops_is_done_without(rig):
    for keyframe, off_ms in zip(AGAIN, (20, -20), strict=False):
        header = convert.header(keyframe.stamp_ns + off_ms * 10**6, "depth/camera")
        rig.publish("depth/depth", convert.image_message(keyframe.depth_m, header))
        assert send(rig, "depth", replace(keyframe, depth_m=None)).content.depth_png
    assert not send(rig, "depth", replace(AGAIN[2], depth_m=None)).content.depth_png


def test_stamps_that_are_zero_repeated_or_out_of_order_stay_in_one_session(rig):
    stamps_ms, pictures = (0, 0, 5000, 5000, 4600, 6000), without(lap()[20::2], "odom_T_camera", "depth_m")
    views = [
        send(rig, "stamps", replace(one, stamp_ns=ms * 10**6)) for one, ms in zip(pictures, stamps_ms, strict=False)
    ]
    assert len({view.session for view in views}) == 1


def test_odometry_that_holds_nan_is_left_out_and_a_reset_starts_a_session(rig):
    first = send(rig, "odometry", AGAIN[0])
    broken = Odometry(header=convert.header(AGAIN[2].stamp_ns, "odometry/odom"), child_frame_id="odometry/camera")
    broken.pose.pose.position.x = float("nan")
    rig.publish("odometry/odom", broken)
    blind = send(rig, "odometry", replace(AGAIN[2], odom_T_camera=None))
    assert blind.odom_T_camera is None and blind.session == first.session
    assert send(rig, "odometry", AGAIN[3]).session == first.session
    assert send(rig, "odometry", replace(AGAIN[4], odom_T_camera=np.eye(4))).session > first.session


def test_a_change_of_resolution_keeps_the_loops_and_their_poses(rig):
    for index, size in ((4, (320, 240)), (5, (480, 360)), (6, (256, 192))):
        keyframe = replace(AGAIN[index], image=cv2.resize(AGAIN[index].image, size), camera=SMALL.resized(*size))
        assert send(rig, "resolution", keyframe).camera.width == size[0]
    (loop,) = rig.heard["verdicts"][-1].loop
    match = next(one for one in (*STREET, *AGAIN) if one.stamp_ns == stamp_ns(loop.match))
    assert error(decode_pose(loop.match_t_query.pose), inverse(match.odom_T_camera) @ AGAIN[6].odom_T_camera) < (0.1, 2)


def test_truncated_pixel_data_is_named_counted_and_skipped(rig):
    picture = convert.image_message(AGAIN[0].image, convert.header(AGAIN[0].stamp_ns, "truncated/camera"))
    picture.data = picture.data[:1000]
    rig.publish("truncated/image", picture)
    status(rig, "place_recognizer", lambda values: values["undecodable"] == "1")
    assert "pixel data is truncated" in rig.log("recognizer") and send(rig, "truncated", AGAIN[1]).payload


def test_each_round_of_a_looping_bag_is_a_session_that_closes_loops_in_simulated_time(rig):
    sessions = []
    for keyframe in 3 * lap()[32:36]:
        rig.publish("clock", Clock(clock=Time(sec=keyframe.stamp_ns // 10**9)))
        view = send(rig, "looping", keyframe)
        assert error(view.odom_T_camera, keyframe.odom_T_camera) < (1e-6, 1e-3) and view.content.depth_png
        sessions.append(view.session)
    assert [len(set(sessions[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1] and len(set(sessions)) == 3
    assert stamp_ns(rig.heard["verdicts"][-1].loop[0].match) == lap()[35].stamp_ns
    status(rig, "geometric_verifier", lambda _: rig.heard["diagnostics"][-1].header.stamp.sec == 35)


def test_either_node_can_be_killed_and_restarted(tmp_path):
    values, ids = {"map_file": tmp_path / "map.db"}, count()

    def drive(keyframes):
        return [rig.answer(partial(rig.publish, "keyframes", host_keyframe(one, next(ids)))) for one in keyframes]

    with Rig.started(values) as rig:
        day = drive(STREET)
        for name, stretch in (("recognizer", AGAIN[:4]), ("verifier", AGAIN[4:8])):
            assert rig.stop(name, signal.SIGKILL) == -signal.SIGKILL
            rig.start(name, values if name == "recognizer" else {})
            rig.wait_for_answers()
            (loop,) = drive(stretch)[-1].loop
            assert loop.match in [verdict.query for verdict in day] and loop.query.session == 2
    assert [verdict.query.number for verdict in rig.heard["verdicts"]] == list(range(18))
    succeed("map", "check", tmp_path / "map.db")


def test_ctrl_c_does_not_wait_for_a_full_queue_and_leaves_the_map_whole(tmp_path):
    flood = [host_keyframe(keyframe, id_) for id_, keyframe in enumerate(5 * lap())]
    with Rig.started({"map_file": tmp_path / "map.db", "queue_size": 100}) as rig:
        for message in flood:
            rig.publish("keyframes", message)
            rig.delivered("keyframes")
        rig.wait(lambda: rig.heard["verdicts"], "a verdict")
        rig.processes["recognizer"].send_signal(signal.SIGINT)  # `ros2 launch` passes Ctrl-C on, so it comes twice.
        assert rig.stop("recognizer") == rig.stop("verifier", signal.SIGTERM) == 0
        assert "Traceback" not in rig.log("recognizer") + rig.log("verifier")
    assert [path.name for path in tmp_path.glob("map.db-*")] == []
    with closing(MapFile(tmp_path / "map.db")) as file:
        assert len(rig.heard["verdicts"]) <= len(list(file.keyframes())) < 100
    succeed("map", "check", tmp_path / "map.db")


@pytest.mark.parametrize("library", ["numpy", "openvino"])
def test_ctrl_c_during_the_start_exits_cleanly(tmp_path, library):
    with Rig.empty() as rig:
        rig.start("recognizer", {"map_file": tmp_path / "map.db", "device": "cpu"})
        loaded = Path(f"/proc/{rig.processes['recognizer'].pid}/maps")
        rig.wait(lambda: library in loaded.read_text(), library)
        assert rig.stop("recognizer") == 0 and "Traceback" not in rig.log("recognizer")


def test_when_cuda_runs_out_of_memory_the_node_goes_on_and_says_where(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("failing_gpu.py"), tmp_path / "sitecustomize.py")
    with Rig.empty() as rig:
        rig.start("verifier", {})
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("GPU_FULL", str(tmp_path / "full"))
        rig.start("recognizer", {"device": "cpu"})
        rig.wait_for_answers()
        rig.answer(partial(rig.publish, "keyframes", host_keyframe(STREET[0], 5)))
        assert "stand-in GPU" in status(rig, "place_recognizer")["device"]
        (tmp_path / "full").touch()
        assert rig.answer(partial(rig.publish, "keyframes", host_keyframe(AGAIN[0], 0))).judgements
        assert "CPU" in status(rig, "place_recognizer")["device"] and "out of memory" in rig.log("recognizer")
