"""`displace replay --optimize`, on a rendered route."""

import os
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from evo.core.metrics import APE, StatisticsType
from evo.tools.file_interface import read_tum_trajectory_file

from displace_ros.errors import InputError
from displace_ros.evaluation.drives import drifting
from displace_ros.evaluation.scene import DUSK
from displace_ros.graph.offline import optimized
from displace_ros.maps.map_file import MapFile
from displace_ros.outputs import tum_line
from displace_ros.stack_params import OdometryNoise
from route_support import ELSEWHERE, worst_m
from support import bare, feed, lap, recognizer, refusal, succeed, write_tum


def optimize(folder, keyframes, map_file, origin=None):
    """Return the true, the driven and the corrected trajectory, as evo reads them."""
    odometry = drifting([(np.eye(4) if origin is None else origin) @ one.odom_T_camera for one in keyframes])
    write_tum(folder, [replace(one, odom_T_camera=pose) for one, pose in zip(keyframes, odometry, strict=True)])
    (folder / "truth.txt").write_text("".join(tum_line(one.stamp_ns, one.odom_T_camera) for one in keyframes))
    inputs = folder, "--camera", folder / "camera.yaml", "--poses", folder / "poses.txt"
    succeed("replay", *inputs, "--map", map_file, "--out", folder / "out", "--optimize")
    return [read_tum_trajectory_file(folder / name) for name in ("truth.txt", "poses.txt", "out/poses.txt")]


def ape_m(truth, estimate):
    estimate.align(truth)
    metric = APE()
    metric.process_data((truth, estimate))
    return metric.get_statistic(StatisticsType.rmse)


def map_poses(path):
    with closing(MapFile(path)) as file:
        return [view.map_T_camera for view, _ in file.keyframes()]


def test_optimize_cuts_the_error_fivefold_saves_it_and_holds_it_when_a_session_is_added(tmp_path):
    again = lap(1.0, 0.3, DUSK, 44)
    truth, driven, corrected = optimize(tmp_path / "first", [*lap(), *again[:20]], tmp_path / "map.db")
    first = map_poses(tmp_path / "map.db")
    assert worst_m(first, corrected.poses_se3) < 1e-4 and np.array_equal(corrected.timestamps, truth.timestamps)
    assert ape_m(truth, corrected) < ape_m(truth, driven) / 5

    truth, _, corrected = optimize(tmp_path / "second", again[20:32], tmp_path / "map.db", ELSEWHERE)
    both = map_poses(tmp_path / "map.db")
    assert np.array_equal(both[: len(first)], first) and worst_m(both[len(first) :], corrected.poses_se3) < 1e-4
    assert worst_m(corrected.poses_se3, truth.poses_se3) < 0.5


def test_a_session_that_no_loop_joins_stays_out_of_poses_txt(tmp_path):
    def verdicts():
        for keyframes in (lap()[:3], lap()[22:24]):
            places.new_session()
            yield from feed(places, keyframes)

    with closing(recognizer()) as places:
        assert len(list(optimized(verdicts(), places, OdometryNoise(), tmp_path))) == 5
        with pytest.raises(InputError, match="no keyframe with a pose"):
            list(optimized(feed(places, bare(lap()[:1])), places, OdometryNoise(), tmp_path))
    lines = [(tmp_path / name).read_text().splitlines() for name in ("poses.txt", "poses_session_2.txt")]
    assert list(map(len, lines)) == [3, 2]


def test_optimize_without_poses_says_what_it_needs(tmp_path):
    assert "--poses" in refusal("replay", write_tum(tmp_path / "in", lap()[:2]), "--out", tmp_path, "--optimize")


def test_optimize_without_gtsam_names_the_extra_and_makes_no_map(tmp_path):
    (tmp_path / "gtsam.py").write_text("raise ImportError")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    folder = write_tum(tmp_path / "in", lap()[:2])
    options = "--poses", folder / "poses.txt", "--map", tmp_path / "map.db", "--out", tmp_path, "--optimize"
    assert "[graph]" in refusal("replay", folder, *options, env=os.environ | {"PYTHONPATH": path})
    assert not (tmp_path / "map.db").exists()
