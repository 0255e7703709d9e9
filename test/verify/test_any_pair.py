from dataclasses import replace

import cv2
import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from displace_ros.params import VerifierParams
from displace_ros.results import Candidate
from displace_ros.verify.pairs import Pairs
from support import lap, recognizer


def some_view(places, random):
    """Any keyframe, often with much of it masked, or shrunk to a few pixels."""
    keyframe = lap()[random.integers(4)]
    size = [(320, 240), (320, 240), (24, 18)][random.integers(3)]
    view = places.query(replace(keyframe, image=cv2.resize(keyframe.image, size, interpolation=cv2.INTER_AREA))).query
    fixed = np.ones((60, 80), bool)
    fixed[: random.choice([0, 2, 10, 60]), random.choice([0, 70]) :] = False
    payload = view.payload and replace(view.payload, depth_png=view.payload.depth_png * int(random.integers(2)))
    return replace(view, fixed=fixed, payload=payload, map_T_camera=keyframe.odom_T_camera)


@given(st.integers(0, 10_000).map(np.random.default_rng))
def test_any_pair_gives_finite_answers(random):
    places, pairs = recognizer(), Pairs()
    query, match, neighbour = views = [some_view(places, random) for _ in range(3)]
    assume(all(view.payload for view in views))
    candidate = Candidate(match, 20.0, 10.0, np.eye(2, 3), (neighbour,))
    assert np.isfinite(pairs.measure(query, candidate).features).all()
    pose = pairs.best_pose(query, candidate, VerifierParams(min_pose_inliers=8))
    assert pose is None or (np.isfinite(pose.matrix).all() and np.linalg.eigvalsh(pose.covariance).min() > 0)
