"""However a route is driven again, its loops are found, and no others."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK, NIGHT, block, camera_at, rectangle, room, route
from displace_ros.keyframe import Fix
from displace_ros.results import Reason
from support import SMALL, WALLS, WAYPOINTS, bare, lap, loops, recall, run


def again(step_m=1.0, **changes):
    return lap(step_m, 0.3, start_s=1000, **changes)


@pytest.mark.parametrize(
    "second",
    [
        pytest.param(lambda: again(light=NIGHT), id="at night"),
        pytest.param(lambda: again(3.0), id="three times as fast"),
        pytest.param(lambda: again(0.33)[:60], id="three times as slowly"),
        pytest.param(lambda: again()[::-1], id="in reverse order"),
        pytest.param(lambda: again(roll_deg=30.0), id="rolled by 30 degrees"),
        pytest.param(lambda: again(camera=SMALL.resized(800, 600))[:20], id="at another resolution"),
        pytest.param(
            lambda: [replace(k, image=cv2.cvtColor(k.image, cv2.COLOR_BGR2GRAY)) for k in again()], id="in grey"
        ),
    ],
)
def test_a_route_is_recognised(second):
    first, second = lap(), second()
    assert recall(run(bare(first), bare(second)), [*first, *second], len(first)) >= 0.85


@pytest.mark.parametrize("hertz", [1, 10])
def test_the_keyframe_rate_does_not_matter(hertz):
    walls, waypoints = block(3, 12, 10)
    poses = route(waypoints, 1 / hertz)
    keyframes = list(
        drive(walls, poses + route(waypoints, 1 / hertz, 0.3)[: 8 * hertz], period_s=1 / hertz, camera=SMALL)
    )
    verdicts = run(bare(keyframes), min_loop_gap=20)
    assert recall(verdicts, keyframes, len(poses)) >= 0.85
    assert all(query - match > 20 * hertz for query, match in loops(verdicts)), "a loop to the recent past"


def test_the_twentieth_lap_is_recalled_as_well_as_the_second():
    walls, waypoints = block(4, 12, 10)
    random = np.random.default_rng(0)
    laps = [route(waypoints, random.uniform(1.3, 1.5), random.uniform(-0.4, 0.4)) for _ in range(20)]
    keyframes = list(drive(walls, [pose for poses in laps for pose in poses], camera=SMALL))
    verdicts = run(bare(keyframes), min_loop_gap=12)
    second = recall(verdicts, keyframes, len(laps[0]), len(laps[0]) + len(laps[1]))
    assert recall(verdicts, keyframes, -len(laps[-1])) >= second >= 0.8


def test_loops_stop_where_the_routes_part():
    joined, elsewhere = (
        again(light=DUSK)[5:18],
        list(drive(block(1)[0], route(WAYPOINTS, 1.0)[18:], DUSK, camera=SMALL)),
    )
    verdicts = run(bare(lap()), bare([*joined, *elsewhere]))[len(lap()) :]
    assert len(loops(verdicts[: len(joined)])) >= len(joined) - 2
    assert loops(verdicts[len(joined) :]) == []


@pytest.mark.parametrize("overlap", [1, 2])
def test_a_brief_crossing_is_found(overlap):
    elsewhere = list(drive(block(1)[0], route(WAYPOINTS, 1.0), camera=SMALL))
    verdicts = run(
        bare(lap()), bare([*elsewhere[:12], *again()[24 : 24 + overlap], *elsewhere[12:20]]), min_loop_gap=50
    )
    assert [query - len(lap()) - 12 for query, _ in loops(verdicts)] == list(range(overlap))
    assert all(abs(match - 24) <= 2 for _, match in loops(verdicts))


def test_a_map_too_small_to_compare_against_gives_no_false_loop():
    elsewhere = list(drive(block(1)[0], route(WAYPOINTS, 1.0), camera=SMALL))
    for size in (1, 3, 8):
        assert loops(run(bare(lap()[:size]), bare(elsewhere[:12]))) == []


def test_a_small_rooms_loops_are_found():
    poses = [camera_at(2.5 + 0.002 * yaw, 2.2, yaw) for yaw in range(0, 720, 33)]
    keyframes = list(drive(room(rectangle(0, 0, 6, 5), 9), poses, camera=SMALL))
    assert recall(run(bare(keyframes), min_loop_gap=5), keyframes, 11) >= 0.9


def test_a_higher_threshold_only_takes_loops_away():
    sessions = bare(lap()), bare(again(light=NIGHT))
    usual, cautious = run(*sessions), run(*sessions, min_score=0.9999999)
    assert set() < set(loops(cautious)) < set(loops(usual))
    assert all(verdict.loop.score >= 0.9999999 for verdict in cautious if verdict.loop)


def with_fixes(keyframes, north_m=0.0, sigma_m=2.0):
    metres = 1 / 111_195
    return [
        replace(one, fix=Fix((k.odom_T_camera[1, 3] + north_m) * metres, k.odom_T_camera[0, 3] * metres, sigma_m))
        for one, k in zip(bare(keyframes), keyframes, strict=True)
    ]


def test_a_fix_narrows_the_search_and_a_poor_or_missing_one_does_not():
    first, second = with_fixes(lap()), again()[:10]
    assert len(loops(run(first, with_fixes(second)))) >= 9
    assert {verdict.reason for verdict in run(first, with_fixes(second, north_m=500))[len(first) :]} == {
        Reason.RETRIEVAL
    }
    assert len(loops(run(first, with_fixes(second, north_m=500, sigma_m=60)))) >= 9
    assert len(loops(run(first, bare(second)))) >= 9


def test_no_loop_reaches_into_the_gap():
    keyframes = list(drive(WALLS, route(WAYPOINTS, 1.0) + route(WAYPOINTS, 1.0, 0.3)[:10], camera=SMALL))
    assert all(query - match > 46 for query, match in loops(run(bare(keyframes), min_loop_gap=46)))
    assert len(loops(run(bare(keyframes), min_loop_gap=40))) >= 9
