"""The pose_graph node in its own process. The tests play the verifier, but for the last."""

from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from nav_msgs.msg import Path

from displace_ros import msg
from displace_ros.evaluation.drives import drifting
from displace_ros.geometry import inverse
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.maps.map_file import MapFile
from displace_ros.ros.rig import Rig
from node_support import LATCHED, tf_message
from route_support import ELSEWHERE, LAP, ODOMETRY, TRUTH, as_verifier, false_loop, true_loop, verdict, view, worst_m
from support import error, lap


@contextmanager
def pose_graph(**params):
    from tf2_msgs.msg import TFMessage

    with Rig.empty() as rig:
        rig.start("pose_graph", params)
        for topic, kind in (("tf", TFMessage), ("corrected_path", Path), ("corrections", msg.Corrections)):
            rig.listen(topic, kind)
        yield rig, as_verifier(rig)
        assert rig.stop("pose_graph") == 0


def path_of(rig, length, holds=lambda _: True):
    def poses():
        return [decode_pose(one.pose) for path in rig.heard["corrected_path"][-1:] for one in path.poses]

    rig.wait(lambda: len(poses()) == length and holds(poses()), f"a path of {length}")
    return poses()


def wait_for_tf(rig, child, odom_T_camera, map_T_camera):
    def is_right():
        links = [link for one in rig.heard["tf"][-1:] for link in one.transforms if link.child_frame_id == child]
        assert all(link.header.frame_id == "map" for link in links)
        return any(error(decode_pose(link.transform) @ odom_T_camera, map_T_camera) < (0.01, 0.1) for link in links)

    rig.wait(is_right, f"map -> {child}")


def wait_for_no_tf(rig):
    def is_silent():
        rig.heard["tf"].clear()
        rig.idle(0.5)
        return not rig.heard["tf"]

    rig.wait(is_silent, "TF to end")


def test_it_corrects_odometry_past_a_false_loop_and_gives_way_to_another_publisher():
    with pose_graph() as (rig, send):
        for id_, odom_T_camera in enumerate(ODOMETRY):
            loop = false_loop(id_, 8) if id_ == 30 else true_loop(id_) if id_ >= LAP else None
            send(verdict(view(id_, odom_T_camera), loop))
        poses = path_of(rig, 2 * LAP, lambda poses: worst_m(poses, TRUTH) < worst_m(ODOMETRY, TRUTH) / 5)
        path = rig.heard["corrected_path"][-1]
        assert path.header.frame_id == "map" and stamp_ns(path.poses[3]) == view(3, None).stamp_ns
        rig.wait(lambda: [len(one.numbers) for one in rig.heard["corrections"][-1:]] == [2 * LAP], "corrections")
        poses = list(map(decode_pose, rig.heard["corrections"][-1].map_t_cameras))
        wait_for_tf(rig, "odom", ODOMETRY[-1], poses[-1])

        send(verdict(view(0, ELSEWHERE)))  # A restarted recognizer, with its map in memory.
        path_of(rig, 1)
        wait_for_tf(rig, "odom", ELSEWHERE, ELSEWHERE)

        rig.publish("tf_static", tf_message("map", "odom", np.eye(4)), LATCHED)
        rig.wait(lambda: "another node publishes map -> odom" in rig.log("pose_graph"), "the warning")
        wait_for_no_tf(rig)


def test_it_places_each_robot_in_a_stored_map_once_a_loop_joins_it_and_not_after_a_reset(tmp_path):
    with closing(MapFile(tmp_path / "map.db", "create", "any")) as file, pose_graph(map_file=file.name) as (rig, send):
        file.add_session("", "")
        for id_ in range(LAP):
            file.add_keyframe(view(id_, TRUTH[id_]), None, None)
        send(verdict(view(LAP, ELSEWHERE @ TRUTH[LAP], 2, "a"), odom_frame="a/odom"))
        path_of(rig, LAP)
        assert not rig.heard["tf"]
        for id_, session, source, origin in ((50, 2, "a", ELSEWHERE), (60, 3, "b", inverse(ELSEWHERE))):
            query = view(id_, origin @ TRUTH[id_], session, source)
            send(verdict(query, true_loop(id_), odom_frame=f"{source}/odom"))
            wait_for_tf(rig, f"{source}/odom", query.odom_T_camera, TRUTH[id_])
        rig.wait(lambda: [list(one.numbers) for one in rig.heard["corrections"][-1:]] == [[LAP, 50, 60]], "corrections")
        for id_, source in ((61, "a"), (62, "b")):
            send(verdict(view(id_, np.eye(4), id_, source), odom_frame=f"{source}/odom"))
        wait_for_no_tf(rig)


def test_without_the_map_file_it_saves_nothing_but_follows_localization_until_a_reset():
    with pose_graph() as (rig, send):
        for id_, odom_T_camera in enumerate(ODOMETRY[: LAP + 5]):
            send(verdict(view(id_, odom_T_camera, 2), true_loop(id_) if id_ >= LAP else None))
        send(verdict(view(0, ODOMETRY[70]), map_T_camera=TRUTH[70]))
        wait_for_tf(rig, "odom", ODOMETRY[70], TRUTH[70])
        rig.idle(0.3)
        assert "set map_file" in rig.log("pose_graph") and not rig.heard["corrections"]
        lost = verdict(view(1, np.eye(4), session=2))
        lost.purpose = "localizing"
        send(lost)
        wait_for_no_tf(rig)


def test_beside_the_two_stages_and_without_tf2_msgs_it_publishes_the_path_and_the_map_keeps_it(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tf2_msgs'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    keyframes, map_file = (
        [*lap(), *(replace(one, stamp_ns=one.stamp_ns + LAP * 10**9) for one in lap()[:7])],
        tmp_path / "map.db",
    )
    with Rig.empty() as rig:
        rig.start("pose_graph", {"map_file": map_file})
        rig.listen("corrected_path", Path)
        rig.wait(lambda: "no tf2_msgs" in rig.log("pose_graph"), "the pose graph")
        rig.start_stages({"map_file": map_file})
        for keyframe, odom_T_camera in zip(keyframes, drifting([one.odom_T_camera for one in keyframes]), strict=True):
            rig.answer(partial(rig.stream, replace(keyframe, odom_T_camera=odom_T_camera)))

        def is_saved():
            with closing(MapFile(map_file)) as file:
                return worst_m([one.map_T_camera for one, _ in file.keyframes()], path_of(rig, len(keyframes))) < 1e-4

        path_of(rig, len(keyframes), lambda poses: worst_m(poses, [one.odom_T_camera for one in keyframes]) < 0.5)
        rig.wait(is_saved, "the map to hold the corrections")
