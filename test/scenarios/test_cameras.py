"""Several cameras on one robot."""

from contextlib import closing
from dataclasses import replace

from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import camera_at, route
from displace_ros.geometry import inverse
from displace_ros.params import VerifierParams
from displace_ros.verify.pairs import Pairs
from support import SMALL, WALLS, WAYPOINTS, feed, lap, recognizer, run


def filmed(cameras, mountings):
    """Each camera's keyframes, interleaved."""
    bases = [pose @ inverse(camera_at(0, 0, 0)) for pose in cameras]
    films = [
        [replace(one, source=name) for one in drive(WALLS, [base @ mounting for base in bases], camera=SMALL)]
        for name, mounting in mountings.items()
    ]
    return [keyframe for moment in zip(*films, strict=True) for keyframe in moment]


def test_one_strip_of_wall_seen_from_both_sides_is_neither_a_loop_nor_a_pose():
    stops = [*(camera_at(x, 2.0, 0) for x in range(4, 14)), camera_at(13.5, 2.0, 60)]
    verdict = run(filmed(stops, {"front": camera_at(0.3, 0, 0), "rear": camera_at(-0.3, 0.1, 180)}))[-1]
    strip = max(verdict.judgements, key=lambda judgement: judgement.inliers)
    assert strip.inliers > 50 and verdict.loop is None
    assert Pairs().metric_pose(verdict.query, strip.match, (), VerifierParams()) is None


def test_overlapping_cameras_are_joined_and_still_close_the_real_loop():
    once = route(WAYPOINTS, 1.0)
    keyframes = filmed([*once, *once[:8]], {"front": camera_at(0.3, 0, 0), "left": camera_at(0.2, 0.2, 35)})
    with closing(recognizer()) as places:
        ages = [verdict.loop and (verdict.query.id - verdict.loop.match.id) // 2 for verdict in feed(places, keyframes)]
        assert len({session.map_frame for session in places.map.sessions.values()}) == 1
    assert sum(age is not None and age < 10 for age in ages) < len(ages) / 6
    assert sum(age is not None and age > 35 for age in ages[-16:]) >= 12


def test_a_robot_that_follows_another_closes_loops_all_the_way():
    leader, follower = (
        [replace(one, source=name, odom_frame=f"{name}/odom") for one in keyframes]
        for name, keyframes in (("alpha", lap()[3:23]), ("beta", lap(1.0, 0.3)[:20]))
    )
    verdicts = run([keyframe for moment in zip(leader, follower, strict=True) for keyframe in moment])
    assert sum(verdict.loop is not None for verdict in verdicts[-19::2]) >= 9
