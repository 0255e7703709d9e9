"""On the recordings that DISPLACE_DATA names; docs/results.md lists them."""

import numpy as np
import pytest

from displace_ros.inputs.files import read_camera, read_trajectory
from displace_ros.inputs.folders import Folder
from displace_ros.replay import Supplied
from displace_ros.results import PoseKind
from displace_ros.verify.uncertainty import mahalanobis_squared, sigmas
from support import error, loops, run
from support import truth as relative


def load(folder, supplied=None):
    return [(supplied or Supplied()).onto(frame).load() for frame in Folder(folder)]


@pytest.mark.parametrize(
    ("first", "second", "percent"),
    [
        ("gardens-point/day_left", "gardens-point/day_right", 95),
        ("gardens-point/day_right", "gardens-point/night_right", 97),
        ("gardens-point/day_left", "gardens-point/night_right", 75),
        ("corridor/first", "corridor/second", 50),
    ],
)
def test_a_second_walk_is_recalled_with_no_false_loop(data, first, second, percent):
    walks = load(data / first), load(data / second)
    offsets = np.array([abs(query - len(walks[0]) - match) for query, match in loops(run(*walks))])
    assert offsets.max() <= 13 and 100 * (offsets <= 3).sum() >= percent * len(walks[1])


def test_a_corridors_twin_is_no_loop_even_where_the_true_place_is_missing(data):
    first, second = load(data / "corridor/first")[:60], load(data / "corridor/second")[75:]
    assert loops(run(first, second)) == []


@pytest.mark.parametrize(
    ("name", "within", "percent"), [("tum-fr1-rpy", (0.05, 5), 92), ("herz-jesus", (0.05, 0.5), 100)]
)
def test_queries_are_localized_with_an_honest_covariance(data, tmp_path, name, within, percent):
    folder, path = data / name, str(tmp_path / "map.db")
    camera, truth = read_camera(folder / "camera.yaml"), read_trajectory(folder / "query_poses.txt")
    keyframes = load(folder / "map", Supplied(camera, read_trajectory(folder / "map_poses.txt")))
    for query, loop in ((one.query, one.loop) for one in run(keyframes, map_file=path) if one.loop):
        pose, true = loop.match_T_query, relative(keyframes, query.id, loop.match.id)
        if pose and pose.kind is PoseKind.DIRECTION:
            assert pose.matrix[:3, 3] @ true[:3, 3] > 0.9 * np.linalg.norm(true[:3, 3])
        elif pose:
            assert error(pose.matrix, true) < (0.2, 6)
    verdicts = run(load(folder / "query", Supplied(camera)), map_file=path, mode="localization")
    found = [(one.map_T_camera, truth.at(one.query.stamp_ns)) for one in verdicts if one.map_T_camera]
    errors = np.array([error(pose.matrix, true) for pose, true in found])
    assert (errors < (0.5, 10)).all() and 100 * (errors <= within).all(axis=1).sum() >= percent * len(verdicts)
    assert np.mean([mahalanobis_squared(pose, true) < 12.59 for pose, true in found]) >= 0.9
    if name == "tum-fr1-rpy":
        ratio = np.median([sigmas(pose) for pose, _ in found], axis=0) / np.median(errors, axis=0)
        assert (ratio > 1 / 3).all() and (ratio < 3).all()
