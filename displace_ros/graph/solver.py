"""The least-squares problem, on GTSAM."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from displace_ros.errors import DisplaceError
from displace_ros.graph.elements import Edge, Vertex
from displace_ros.graph.noise import local_covariance

try:
    import gtsam
except ImportError as error:
    raise DisplaceError("the pose graph needs GTSAM: pip install 'gtsam>=4.3a1', or the [graph] extra") from error

CAUCHY_SIGMAS = 3.0
"""Beyond this misfit a loop's pull fades but never ends: a few loops cannot force a large bend, and many can."""
MAX_ITERATIONS = 40
_ROTATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])
_HELD = gtsam.noiseModel.Isotropic.Sigma(6, 1e-5)


def solve(steps: Sequence[Edge], loops: Sequence[Edge], held: Collection[Vertex]) -> None:
    """Move the ends of these edges to their likeliest poses, but for those that are held."""
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for edges, robust in ((steps, False), (loops, True)):
        for edge in edges:
            edge.factor = edge.factor or _factor(edge, robust)
            graph.add(edge.factor)
    vertices = dict.fromkeys(end for edge in (*steps, *loops) for end in (edge.older, edge.newer))
    for vertex in vertices:
        values.insert(vertex.id, pose := _pose(vertex.map_T_camera))
        if vertex in held:
            graph.addPriorPose3(vertex.id, pose, _HELD)
    values = _minimize(graph, values)
    for vertex in vertices:
        if vertex not in held:
            vertex.map_T_camera = values.atPose3(vertex.id).matrix()


def _pose(a_T_b: np.ndarray) -> Any:
    """GTSAM takes any matrix for a rotation, and its rounding errors would grow from solve to solve."""
    return gtsam.Pose3(gtsam.Rot3.ClosestTo(a_T_b[:3, :3]), a_T_b[:3, 3])


def _factor(edge: Edge, robust: bool) -> Any:
    noise: Any = gtsam.noiseModel.Gaussian.Covariance(local_covariance(edge.older_T_newer)[_ROTATION_FIRST])
    if robust:
        noise = gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Cauchy.Create(CAUCHY_SIGMAS), noise)
    return gtsam.BetweenFactorPose3(edge.older.id, edge.newer.id, _pose(edge.older_T_newer.matrix), noise)


def _minimize(graph: Any, values: Any) -> Any:
    settings = gtsam.LevenbergMarquardtParams()
    settings.setlambdaInitial(1e-10)  # A long route bends so easily that the usual damping would hold it still.
    optimizer, cost = gtsam.LevenbergMarquardtOptimizer(graph, values, settings), math.inf
    for _ in range(MAX_ITERATIONS):  # One by one, because GTSAM stops every other Python thread meanwhile.
        optimizer.iterate()
        before, cost = cost, optimizer.error()
        if before - cost < 0.01:
            break
    return optimizer.values()
