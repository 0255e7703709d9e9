"""The rotations that are written out for speed agree with scipy's."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from displace_ros.geometry import from_xyz_quaternion, rigid, to_xyz_quaternion
from displace_ros.trajectory import interpolate

TURNS = st.tuples(*[st.floats(-3, 3)] * 3)


@given(TURNS)
@example((np.pi, 0, 0))
@example((0, np.pi, 0))
@example((0, 0, -np.pi))
def test_a_quaternion_and_its_matrix_are_scipys(turn):
    rotation = Rotation.from_rotvec(turn)
    pose = rigid(rotation.as_matrix(), [1, 2, 3])
    np.testing.assert_allclose(from_xyz_quaternion([1, 2, 3, *1.02 * rotation.as_quat()]), pose, atol=1e-12)
    np.testing.assert_allclose(from_xyz_quaternion(to_xyz_quaternion(pose)), pose, atol=1e-12)


@given(TURNS, TURNS, st.floats(0, 1))
@example((0, 0, 0), (0, 0, -3), 0.3)
def test_interpolation_is_scipys_slerp(first, second, share):
    ends = Rotation.from_rotvec([first, second])
    between = interpolate(rigid(ends[0].as_matrix(), [1, 0, 0]), rigid(ends[1].as_matrix(), [1, 2, 0]), share)
    np.testing.assert_allclose(between, rigid(Slerp([0, 1], ends)(share).as_matrix(), [1, 2 * share, 0]), atol=1e-9)
