"""What a user can see of the running nodes, and ask of them."""

from contextlib import closing
from functools import partial
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Pose, Quaternion
from sensor_msgs.msg import CameraInfo, Image
from visualization_msgs.msg import MarkerArray

from displace_ros import msg
from displace_ros.geometry import rigid
from displace_ros.inputs.messages import decode_picture, stamp_ns
from displace_ros.maps.map_file import MapFile
from displace_ros.ros import convert
from displace_ros.ros.chores import OnDemand
from displace_ros.ros.rig import Rig
from node_support import AGAIN, LATCHED, host_keyframe, set_parameter, status, trigger
from support import error, lap


@pytest.fixture(scope="module")
def driven():
    """Nodes that have seen a street by day, and in a second session at dusk."""
    with Rig.started({}) as rig:
        for session in (lap()[:12], AGAIN[:8]):
            trigger(rig, "new_session")
            for keyframe in session:
                rig.answer(partial(rig.stream, keyframe))
        yield rig


def positions(markers, group):
    return np.array([(at.x, at.y, at.z) for one in markers.markers if one.ns == group for at in one.points])


def test_diagnostics_count_what_was_seen_and_say_why_candidates_were_refused(driven):
    verdicts = driven.heard["verdicts"]
    recognizer, camera = status(driven, "place_recognizer"), status(driven, "place_recognizer: camera")
    verifier = status(driven, "geometric_verifier")
    assert f"describing with {recognizer['device']}" in driven.log("recognizer")
    assert int(recognizer["references"]) >= 12 and float(recognizer["map size (MB)"]) > 0.3
    assert recognizer["level"] == verifier["level"] == DiagnosticStatus.OK
    assert int(camera["keyframes"]) == int(verifier["keyframes"]) == len(verdicts) and camera["dropped"] == "0"
    assert 0 < float(camera["latency median (ms)"]) <= float(camera["latency max (ms)"])
    assert int(verifier["accepted"]) == sum(len(verdict.loop) for verdict in verdicts) >= 5
    reasons = [one.reason for verdict in verdicts for one in verdict.judgements or [verdict]]
    refused = {key.removeprefix("refused: "): int(count) for key, count in verifier.items() if "refused" in key}
    assert refused == {reason: reasons.count(reason) for reason in reasons if reason != "accepted"}


def test_a_late_subscriber_gets_the_map_and_the_last_match(driven):
    maps, pictures = driven.listen("map_markers", MarkerArray), driven.listen("last_match", Image)
    driven.wait(lambda: maps and pictures, "markers and a picture")
    truth = np.array([keyframe.odom_T_camera[:3, 3] for keyframe in (*lap()[:12], *AGAIN[:8])])
    assert positions(maps[0], "keyframes")[:20] == pytest.approx(truth, abs=0.1)
    ends = positions(maps[0], "loops").reshape(-1, 4, 3)[:, [0, 3]]
    assert len(ends) >= 3 and np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).max() < 2.5
    assert len({(one.ns, one.id) for one in maps[0].markers}) == len(maps[0].markers)
    assert stamp_ns(pictures[0]) == stamp_ns(driven.heard["loop_closures"][-1].query)
    day, dusk = (half.mean() for half in np.array_split(decode_picture(pictures[0])[30:], 2, axis=1))
    assert day > 1.2 * dusk


def test_pictures_are_ignored_while_paused_and_the_session_then_goes_on(driven):
    last, seen = driven.heard["verdicts"][-1].query, int(status(driven, ": camera")["pictures"])
    trigger(driven, "pause")
    driven.stream(AGAIN[8])
    status(driven, ": camera", lambda values: int(values["pictures"]) > seen and float(values["pictures (Hz)"]) > 0)
    assert status(driven, "place_recognizer")["message"] == "paused"
    trigger(driven, "resume")
    query = driven.answer(partial(driven.stream, AGAIN[9])).query
    assert (stamp_ns(query), query.session) == (AGAIN[9].stamp_ns, last.session)


def test_the_log_names_a_silent_topic_and_the_likely_ones():
    with Rig.empty() as rig:
        rig.node.create_publisher(Image, "cam/image_raw", 1)
        rig.node.create_publisher(CameraInfo, "cam/camera_info", LATCHED)
        rig.start("recognizer", {"depth_topic": "cam/depth"})

        def said(*parts):
            return any(all(part in line for part in parts) for line in rig.log("recognizer").splitlines())

        rig.wait(partial(said, f"{rig.namespace}/image is silent", "values of image_topic"), "a word on the pictures")
        rig.wait(partial(said, "is geometric_verifier running?"), "a word on the verifier")
        camera = status(rig, ": camera")
        assert camera["level"] == DiagnosticStatus.WARN and "/image is silent" in camera["message"]
        assert rig.log("recognizer").count("/image is silent") == 1 and said("/cam/image_raw")

        rig.publish("image", convert.image_message(lap()[0].image, convert.header(1, "camera")))
        rig.wait(partial(said, "/cam/depth is silent"), "a word on depth")
        rig.wait(partial(said, "values of camera_info_topic", "/cam/camera_info"), "a word on the calibration")
        assert not said("/odom")


def test_a_pose_graphs_last_valid_corrections_are_saved(tmp_path):
    keyframes = lap()[:4]

    def corrections(up_m):
        poses = [convert.pose_message(rigid(np.eye(3), [0, 0, up_m]) @ one.odom_T_camera) for one in keyframes]
        return msg.Corrections(numbers=[0, 1, 2, 3], map_t_cameras=poses)

    with Rig.started({"map_file": tmp_path / "map.db"}) as rig:
        maps = rig.listen("map_markers", MarkerArray)
        for id_, keyframe in enumerate(keyframes):
            rig.answer(partial(rig.publish, "keyframes", host_keyframe(keyframe, id_)))
        rig.publish("corrections", corrections(1.0))
        rig.wait(lambda: maps and (positions(maps[-1], "keyframes").reshape(-1, 3)[:, 2] > 2).any(), "raised markers")
        for spoilt, said in (([], "4 numbers, but 3 poses"), ([Pose(orientation=Quaternion(w=0.0))], "keyframe 3")):
            rig.publish("corrections", msg.Corrections(
                numbers=[0, 1, 2, 3], map_t_cameras=[*corrections(9.0).map_t_cameras[:3], *spoilt]
            ))  # fmt: skip
            rig.wait(lambda said=said: said in rig.log("recognizer"), "a refusal")
        rig.publish("corrections", corrections(2.0))
        rig.delivered("corrections")
        assert rig.stop("recognizer") == 0
    with closing(MapFile(tmp_path / "map.db")) as file:
        for (view, _), keyframe in zip(file.keyframes(), keyframes, strict=True):
            assert error(view.map_T_camera, rigid(np.eye(3), [0, 0, 2]) @ keyframe.odom_T_camera) < (1e-6, 1e-3)


def test_the_gate_is_switched_while_the_nodes_run(driven):
    sent = driven.listen("loop_candidates", msg.LoopCandidates)
    trigger(driven, "new_session")
    route = iter(lap(1.0, 0.1, start_s=100))

    def paths(gate, keyframes):
        assert set_parameter(driven, "place_recognizer", "gate", gate).successful
        verdicts = [driven.answer(partial(driven.stream, keyframe)) for keyframe in islice(route, keyframes)]
        driven.wait(lambda: sent and sent[-1].query.keyframe == verdicts[-1].query, "the candidates")
        assert verdicts[-1].loop
        return {candidate.found_by for message in sent[-keyframes:] for candidate in message.candidates} - {"network"}

    assert [paths("none", 6), paths("cascade", 3), paths("shortlist", 3)] == [set(), {"words"}, {"shortlist"}]
    status(driven, "place_recognizer", lambda values: int(values["spared"]) > 0)


def test_nothing_is_drawn_until_someone_subscribes():
    with Rig.empty() as rig:
        drawn, rig.node.worker = [], SimpleNamespace(insist=lambda job: job())
        picture = OnDemand(rig.node, "picture", Image, lambda: drawn.append(1) or Image())
        picture.tick()
        assert not drawn
        heard = rig.listen("picture", Image)
        rig.wait(lambda: picture.tick() or heard, "the picture")
        picture.tick()
        assert drawn == [1]
