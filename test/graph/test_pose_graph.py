from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from displace_ros.evaluation.drives import drifting
from displace_ros.geometry import distance_m, inverse, rigid
from displace_ros.graph.noise import spread
from displace_ros.graph.pose_graph import PoseGraph
from displace_ros.maps.map_file import MapFile
from displace_ros.results import UNKNOWN_VARIANCE, Pose, PoseKind
from displace_ros.verify.uncertainty import nudged
from route_support import ELSEWHERE, LAP, ODOMETRY, TRUTH, false_loop, pose, true_loop, view, worst_m
from support import error

FIRST, SECOND = range(LAP), range(LAP, 2 * LAP)
TRUE_LOOPS = [true_loop(query) for query in SECOND]


def drive(graph, ids, loops=(), odometry=ODOMETRY, session=1, origin=None):
    by_query = {loop.query: loop for loop in loops}
    for id_ in ids:
        graph.add(view(id_, odometry[id_] if origin is None else origin @ odometry[id_], session), by_query.get(id_))
        if graph.stale and id_ % 8 == 0:
            graph.optimize()
    graph.optimize()
    return [vertex.map_T_camera for vertex in graph.trajectory()]


def both_laps(loops, odometry=ODOMETRY):
    return drive(PoseGraph(), range(2 * LAP), loops, odometry)


def stored(*sessions):
    """A graph that has taken in a map of these (ids, poses, anchor)."""
    graph = PoseGraph()
    with closing(MapFile(None, "create", "any")) as file:
        for ids, poses, anchor in sessions:
            session = file.add_session("", "", anchor=anchor).id
            for id_ in ids:
                file.add_keyframe(view(id_, poses[id_], session), None, None)
        graph.load(file, before=2 * LAP)
    return graph


@pytest.mark.parametrize("deg_per_m", [0.4, 1.5])
def test_true_loops_are_taken_even_after_66_degrees_of_drift_a_lap(deg_per_m):
    odometry = drifting(TRUTH, deg_per_m)
    assert worst_m(both_laps(TRUE_LOOPS, odometry), TRUTH) < worst_m(odometry, TRUTH) / 10


def test_two_loops_that_agree_close_the_route():
    poses = drive(PoseGraph(), range(LAP + 2), TRUE_LOOPS)
    assert error(ODOMETRY[LAP + 1], TRUTH[LAP + 1]).degrees > 15 and error(poses[-1], TRUTH[LAP + 1]) < (0.05, 1)


@given(st.integers(10, 2 * LAP - 1), st.integers(0, 2 * LAP), st.booleans())
def test_one_false_loop_anywhere_bends_nothing(query, match, among_true_ones):
    assume(match < query and distance_m(inverse(TRUTH[match]) @ TRUTH[query]) > 1)
    loops = [loop for loop in TRUE_LOOPS[::2] if among_true_ones and loop.query != query]
    assert worst_m(both_laps([*loops, false_loop(query, match)]), both_laps(loops)) < 0.02


def test_three_false_loops_that_confirm_each_other_are_outweighed():
    false = [replace(true_loop(60 + step, 16 + step), match=33 + step) for step in range(3)]
    assert worst_m(both_laps([*TRUE_LOOPS, *false]), both_laps(TRUE_LOOPS)) < 0.1


def test_keyframes_without_loops_need_no_solving_and_follow_the_last_correction():
    graph = PoseGraph()
    drive(graph, range(LAP + 5), TRUE_LOOPS)
    map_T_odom = graph.map_T_odom(1)
    graph.add(view(LAP + 5, ODOMETRY[LAP + 5]))
    assert not graph.stale and np.allclose(graph.corrections()[LAP + 5], map_T_odom @ ODOMETRY[LAP + 5])


@pytest.mark.parametrize("kind", [PoseKind.ROTATION, PoseKind.DIRECTION])
def test_loops_without_scale_correct_the_heading_and_claim_no_distance(kind):
    def unscaled(loop):
        matrix, covariance = loop.match_T_query.matrix, spread(0.02, 0.05)
        along = matrix[:3, 3] / distance_m(matrix) * (kind is PoseKind.DIRECTION)
        covariance[:3, :3] += UNKNOWN_VARIANCE * (np.outer(along, along) if along.any() else np.eye(3))
        return replace(loop, match_T_query=Pose(rigid(matrix[:3, :3], along), covariance, kind))

    loops = list(map(unscaled, TRUE_LOOPS))
    assert worst_m(both_laps(loops, TRUTH), TRUTH) < 0.01
    poses = both_laps(loops)
    assert all(
        error(inverse(poses[at - LAP]) @ poses[at], true_loop(at).match_T_query.matrix).degrees < 1 for at in SECOND
    )


@pytest.mark.parametrize("axis", range(6))
def test_a_loop_is_free_along_the_match_axis_that_its_covariance_leaves_open(axis):
    turned = [*TRUTH[:LAP], *(one @ pose(0, 0, 0, 70, 40, 20) for one in TRUTH[LAP:])]
    loops, off, covariance = [], 0.05 * np.eye(6)[axis] * (1 + 3 * (axis < 3)), spread(0.005, 0.05)
    covariance[axis, axis] = 100.0
    for loop in TRUE_LOOPS:
        match_T_query = nudged(inverse(turned[loop.match]) @ turned[loop.query], off)
        loops.append(replace(loop, match_T_query=Pose(match_T_query, covariance)))
    assert worst_m(both_laps(loops, turned), turned) < 0.02


def test_a_session_after_an_odometry_reset_is_left_out_until_a_metric_loop_joins_it():
    graph = PoseGraph()
    drive(graph, FIRST, odometry=TRUTH)
    assert len(drive(graph, SECOND[:10], session=2, origin=ELSEWHERE)) == LAP and not graph.is_joined(2)
    poses = drive(graph, SECOND[10:], TRUE_LOOPS, session=2, origin=ELSEWHERE)
    assert graph.is_joined(2) and np.allclose(poses[0], TRUTH[0])
    assert error(graph.map_T_odom(2) @ ELSEWHERE @ ODOMETRY[-1], poses[-1]) < (1e-6, 1e-3)
    assert all(
        error(inverse(poses[at - LAP]) @ poses[at], true_loop(at).match_T_query.matrix) < (0.05, 1)
        for at in SECOND[10:]
    )


def test_true_loops_move_a_session_that_a_false_one_joined():
    graph = stored((FIRST, TRUTH, ""))
    poses = drive(graph, SECOND, [*TRUE_LOOPS[5:], false_loop(LAP + 1, 22)], session=2, origin=ELSEWHERE)
    assert worst_m(poses, TRUTH) < 0.2


def test_two_sources_that_drive_at_once_keep_their_own_odometry():
    graph = PoseGraph()
    for at in FIRST:
        loop = replace(true_loop(LAP + at), query=2 * at + 1, match=2 * at) if at > 20 else None
        graph.add(view(2 * at, TRUTH[at], 1, "one"))
        graph.add(view(2 * at + 1, ELSEWHERE @ TRUTH[LAP + at], 2, "two"), loop)
    graph.optimize()
    assert worst_m([vertex.map_T_camera for vertex in graph.trajectory()], TRUTH) < 1e-3
    assert error(graph.map_T_odom(2), inverse(ELSEWHERE)) < (1e-3, 0.01)


def test_the_first_session_of_a_map_is_held_and_later_ones_bend_to_it():
    graph = stored((FIRST, TRUTH, ""))
    poses = drive(graph, SECOND, TRUE_LOOPS, session=2, origin=ELSEWHERE)
    assert np.array_equal(poses[:LAP], TRUTH[:LAP]) and worst_m(poses, TRUTH) < 0.05
    assert list(graph.corrections()) == list(SECOND)


def test_the_first_session_is_not_held_while_it_is_still_being_driven():
    assert worst_m(drive(stored((FIRST, ODOMETRY, "")), SECOND, TRUE_LOOPS), TRUTH) < 0.5


def test_a_survey_keeps_its_poses_and_draws_an_older_session_into_its_frame():
    graph = stored((FIRST, [ELSEWHERE @ one for one in TRUTH], ""))
    for id_ in SECOND:
        graph.add(replace(view(id_, ODOMETRY[id_], 2), map_T_camera=TRUTH[id_]), true_loop(id_), surveyed=True)
    graph.optimize()
    poses = [vertex.map_T_camera for vertex in graph.trajectory()]
    assert np.array_equal(poses[LAP:], TRUTH[LAP:]) and worst_m(poses, TRUTH) < 1e-3 and not graph.corrections()


def test_keyframes_without_a_pose_and_loops_to_them_are_left_out():
    odometry = [None if id_ % 5 == 2 else one for id_, one in enumerate(ODOMETRY)]
    kept = [one for id_, one in enumerate(TRUTH) if id_ % 5 != 2]
    assert worst_m(both_laps(TRUE_LOOPS, odometry), kept) < 0.5


@pytest.mark.parametrize("covariance", [np.full((6, 6), np.nan), -np.eye(6)])
def test_loops_with_an_impossible_covariance_are_left_out(covariance):
    loops = [replace(loop, match_T_query=replace(loop.match_T_query, covariance=covariance)) for loop in TRUE_LOOPS]
    assert worst_m(both_laps(loops), ODOMETRY) < 1e-6
