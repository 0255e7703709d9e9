import numpy as np
import pytest

from displace_ros.geometry import rigid
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.retrieve.catalogue import ROW
from displace_ros.retrieve.source import Source
from displace_ros.view import spot


@pytest.mark.parametrize(
    ("gaps", "has_odometry", "newest"),
    [
        ({}, True, 93),
        ({"min_loop_gap_s": 10.0}, True, 78),
        ({"min_loop_gap_m": 60.0}, True, 68),
        ({"min_loop_gap_s": 1.0, "min_loop_gap_m": 1.0}, True, 93),
        ({"min_loop_gap_m": 60.0}, False, 93),
    ],
)
def test_the_longest_of_the_gaps_in_keyframes_seconds_and_metres_holds(gaps, has_odometry, newest):
    source, rows = Source(1, None), np.zeros(100, ROW)
    for id_ in range(100):
        source.step = id_
        pose = rigid(np.eye(3), np.array([2.0 * id_, 0, 0])) if has_odometry else None
        source.drive(id_, Keyframe(np.zeros((1, 1), np.uint8), id_ * 500_000_000, odom_T_camera=pose))
    rows["id"], rows["session"], rows["spot"] = range(100), 1, spot(1, 0) + np.arange(100)
    older = source.older(RecognizerParams(min_loop_gap=5, **gaps))(rows)
    assert np.flatnonzero(older).tolist() == list(range(newest + 1))
