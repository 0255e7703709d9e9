import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from displace_ros.camera import Camera
from displace_ros.geometry import from_xyz_quaternion, inverse, rigid, to_xyz_quaternion
from displace_ros.results import Pose
from displace_ros.trajectory import Trajectory
from displace_ros.verify.uncertainty import between, inverted, nudged, pose_error
from displace_ros.view import Payload, encode_depth

seeds = st.integers(0, 10_000).map(np.random.default_rng)


def any_pose(random):
    return rigid(Rotation.from_rotvec(random.normal(size=3)).as_matrix(), random.normal(size=3))


@given(seeds)
def test_a_pose_survives_its_text_form(random):
    pose = any_pose(random)
    np.testing.assert_allclose(from_xyz_quaternion(to_xyz_quaternion(pose)) @ inverse(pose), np.eye(4), atol=1e-12)


@given(seeds)
def test_a_covariance_moves_as_the_error_that_it_describes(random):
    left, matrix, right, slip = any_pose(random), any_pose(random), any_pose(random), 1e-6 * random.normal(size=6)
    pose = Pose(matrix, np.outer(slip, slip))
    for moved, slipped in (
        (between(left, pose, right), left @ nudged(matrix, slip) @ right),
        (inverted(pose), inverse(nudged(matrix, slip))),
    ):
        seen = pose_error(moved.matrix, slipped)
        np.testing.assert_allclose(moved.covariance, np.outer(seen, seen), atol=1e-15)


@given(seeds, st.sampled_from([("plumb_bob", 5), ("rational_polynomial", 8), ("equidistant", 4)]))
def test_rays_project_back_to_their_pixels_at_any_size(random, lens):
    camera = Camera(640, 480, 500.0, 505.0, 318.0, 243.0, lens[0], tuple(random.uniform(-0.02, 0.02, lens[1])))
    pixels = random.uniform(0, [640, 480], (20, 2))
    np.testing.assert_allclose(
        camera.resized(320, 240).project(3 * camera.rays(pixels)), (pixels + 0.5) / 2 - 0.5, atol=0.01
    )


@given(seeds)
def test_stored_depth_is_good_to_a_thousandth_near_and_far(random):
    depth_m = np.exp(random.uniform(np.log(0.1), np.log(500), (6, 8)))
    depth_m[0, :4] = 0, np.nan, np.inf, -1
    stored = Payload(b"", np.empty(0), encode_depth(depth_m)).depth_m()
    assert not stored[0, :4].any()
    np.testing.assert_allclose(stored[1:], depth_m[1:], rtol=0.0011)


def test_a_trajectory_interpolates_but_bridges_no_gap():
    path = Trajectory((round(seconds * 1e9), rigid(np.eye(3), [seconds, 0, 0])) for seconds in (5, 0, 0.2))
    assert np.isclose(path.at(50_000_000)[0, 3], 0.05) and path.at(5_010_000_000)[0, 3] == 5
    assert path.at(2 * 10**9) is None and path.at(6 * 10**9) is None
