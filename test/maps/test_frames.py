"""Which poses share an origin, and how they are revised."""

from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from displace_ros.evaluation.scene import DUSK, camera_at
from displace_ros.geometry import rigid
from displace_ros.maps.feedback import LAG, Feedback
from displace_ros.maps.map_file import MapFile
from displace_ros.results import Loop, Reason
from displace_ros.trajectory import Trajectory
from support import error, feed, lap, recognizer, run, without

ELSEWHERE = camera_at(50, -20, 70, roll_deg=10)


def from_another_origin(keyframes):
    return [replace(one, odom_T_camera=ELSEWHERE @ one.odom_T_camera) for one in keyframes]


def stored(path):
    with closing(MapFile(path)) as file:
        return [view for view, _ in file.keyframes()]


def test_sessions_share_no_frame_until_a_metric_loop_joins_them(tmp_path):
    path, first, apart, bridge = tmp_path / "map.db", lap()[:10], lap()[22:32], lap(1.0, 0.3, DUSK, 1000)[5:27]
    run(first, from_another_origin(apart), map_file=str(path))
    assert [view.map_frame for view in stored(path)] == [1] * 10 + [2] * 10

    def localize():
        return run(without(lap(1.1, -0.2)[26:27], "odom_T_camera"), map_file=str(path), mode="localization")[0]

    assert localize().reason is Reason.UNJOINED
    run(from_another_origin(from_another_origin(bridge)), map_file=str(path))
    for view, keyframe in zip(stored(path), [*first, *apart, *bridge], strict=True):
        assert view.map_frame == 1 and error(view.map_T_camera, keyframe.odom_T_camera) < (0.15, 1)
    assert error(localize().map_T_camera.matrix, lap(1.1, -0.2)[26].odom_T_camera) < (0.15, 1)


@pytest.mark.parametrize("joined", [False, True])
def test_keyframes_follow_the_hosts_optimised_trajectory(tmp_path, joined):
    true = lap(1.0, 0.3, DUSK, 1000)[:14]
    drifting = [
        replace(one, odom_T_camera=rigid(np.eye(3), [0, 0.04 * i, 0]) @ one.odom_T_camera) for i, one in enumerate(true)
    ]
    host = from_another_origin if joined else list
    with closing(recognizer(map_file=str(tmp_path / "map.db"))) as places:
        if joined:
            feed(places, lap()[:14])
            places.new_session()
        feed(places, host(drifting[:13]))
        places.follow(Trajectory((one.stamp_ns, one.odom_T_camera) for one in host(true[:12])))
        feed(places, host(drifting[13:]))
    views = stored(tmp_path / "map.db")[-14:]
    off_m = [error(view.map_T_camera, one.odom_T_camera)[0] for view, one in zip(views, true, strict=True)]
    assert off_m == pytest.approx([0] * 12 + [0.04, 0.08], abs=0.03)
    assert all(
        np.allclose(view.odom_T_camera, one.odom_T_camera) for view, one in zip(views, host(drifting), strict=True)
    )


def test_a_verdict_applies_after_the_lag_however_early_it_came_and_a_late_one_is_counted():
    closed, counts = [], Counter()
    feedback = Feedback(lambda loop: closed.append(loop.query), counts)
    for id_ in range(10, 20):
        feedback.apply_due()
        assert closed == list(range(11, id_ - LAG + 1))
        feedback.expect(id_)
        if id_ > 10:
            feedback.receive(id_, Loop(id_, 0, 1.0, 50))
    for _ in range(2):
        feedback.receive(10, Loop(10, 0, 1.0, 50))
    assert closed.count(10) == 1 and counts == {"late_verdicts": 1}


def surveyed(keyframes):
    """The lidar map's frame is not the odometry's."""
    return [replace(one, anchor="map", anchor_T_camera=ELSEWHERE @ one.odom_T_camera) for one in keyframes]


def test_a_survey_keeps_its_frame_and_older_sessions_move_into_it(tmp_path):
    path, survey = tmp_path / "map.db", surveyed(lap(1.0, 0.3, DUSK, 1000)[:12])
    for lost in (0, 5):
        survey[lost] = replace(survey[lost], anchor_T_camera=None)
    run(lap()[:12], map_file=str(path))
    with closing(recognizer(map_file=str(path), mode="localization")) as places:
        assert places.query(lap()[3]).anchor == ""
    with closing(recognizer(map_file=str(path))) as places:
        feed(places, survey)
        places.correct({13: np.eye(4)})
        places.follow(Trajectory((one.stamp_ns, np.eye(4)) for one in survey))
        assert places.query(lap()[3]).anchor == "map"
    run(surveyed(lap()[25:27]), map_file=str(path))
    views = stored(path)
    assert {view.map_frame for view in views} == {2} and views[12].map_T_camera is None
    for view, keyframe in zip(views, [*lap()[:12], *survey, *lap()[25:27]], strict=True):
        assert view.id == 12 or error(view.map_T_camera, ELSEWHERE @ keyframe.odom_T_camera) < (0.15, 1)


def test_corrections_are_stored_and_later_keyframes_move_with_the_last(tmp_path):
    with closing(recognizer(map_file=str(tmp_path / "map.db"))) as places:
        feed(places, lap()[:4])
        places.correct({2: ELSEWHERE @ lap()[2].odom_T_camera, 99: np.eye(4)})
        feed(places, lap()[4:5])
    for view, keyframe in zip(stored(tmp_path / "map.db"), lap()[:5], strict=True):
        expected = keyframe.odom_T_camera if view.id < 2 else ELSEWHERE @ keyframe.odom_T_camera
        assert np.allclose(view.map_T_camera, expected)


def test_removing_a_session_gives_later_ones_their_own_places_back(tmp_path):
    run(lap()[:6], lap(1.0, 0.3, DUSK)[:6], map_file=str(tmp_path / "map.db"))
    assert any(view.place != view.spot for view in stored(tmp_path / "map.db"))
    with closing(MapFile(tmp_path / "map.db", "write")) as file:
        file.remove_session(1)
    assert [view.place == view.spot for view in stored(tmp_path / "map.db")] == [True] * 6
