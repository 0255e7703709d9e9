"""The pose graph's accuracy, by evo, and its cost: python benchmarks/pose_graph.py [KEYFRAMES...]

The first table is of the demo's rendered route, with the loops that the verifier finds. The second is of long
simulated routes: five laps, a loop with 1 cm and 0.1 degrees of noise at half the keyframes after the first lap,
and one loop in a hundred false.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from common import hardware, heading, row

# isort: split
import numpy as np
from evo.core.metrics import APE, StatisticsType
from evo.core.trajectory import PosePath3D

from displace_ros.evaluation.demo import Demo
from displace_ros.evaluation.drives import drifting
from displace_ros.evaluation.scene import block, route
from displace_ros.geometry import inverse
from displace_ros.graph.noise import spread
from displace_ros.graph.offline import GROWTH
from displace_ros.graph.pose_graph import PoseGraph
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop, Pose
from displace_ros.verifier import GeometricVerifier
from displace_ros.verify.uncertainty import nudged
from displace_ros.view import View

LAPS, STEP_M = 5, 0.5


def error_m(truth: Sequence[np.ndarray], poses: Sequence[np.ndarray]) -> str:
    """As `evo_ape --align` gives it."""
    reference, estimate, metric = PosePath3D(poses_se3=list(truth)), PosePath3D(poses_se3=list(poses)), APE()
    estimate.align(reference)
    metric.process_data((reference, estimate))
    return f"{metric.get_statistic(StatisticsType.rmse):.3f}"


def rendered() -> None:
    demo = Demo()
    with closing(PlaceRecognizer()) as recognizer:
        loops = [loop for loop in demo.in_process(recognizer, GeometricVerifier()) if loop]
    heading("Rendered route", "Error, m")
    row(["odometry", error_m(demo.truth, demo.odometry)])
    row([f"{len(loops)} loops", error_m(demo.truth, demo.corrected(loops))])
    row(["and one false loop", error_m(demo.truth, demo.corrected([*loops, demo.planted]))])


def simulated_loops(truth: Sequence[np.ndarray], lap: int) -> Iterator[Loop | None]:
    random, noise = np.random.default_rng(0), spread(0.01, 0.1)
    for query, pose in enumerate(truth):
        if query < lap or random.random() < 0.5:
            yield None
            continue
        measured = nudged(inverse(truth[query % lap]) @ pose, random.multivariate_normal(np.zeros(6), noise))
        match = int(random.integers(lap)) if random.random() < 0.01 else query % lap
        yield Loop(query, match, 1.0, 100, Pose(measured, noise))


def simulated(keyframes: int) -> None:
    lap_m = keyframes / LAPS * STEP_M
    waypoints = block(0, 0.3 * lap_m + 4, 0.2 * lap_m + 4)[1]
    truth = [pose for lap in range(LAPS) for pose in route(waypoints, STEP_M, 0.2 * lap)]
    odometry = drifting(truth, deg_per_m=15 / lap_m, scale=1.005)
    graph, solved, adding_s, solving_s = PoseGraph(), 0, 0.0, []
    for index, loop in enumerate(simulated_loops(truth, len(truth) // LAPS)):
        start = time.process_time()
        graph.add(View(index, 1, index, 0, odom_T_camera=odometry[index], map_T_camera=odometry[index]), loop)
        added = time.process_time()
        adding_s += added - start
        if graph.stale and (index > GROWTH * solved or index in (len(truth) - 20, len(truth) - 1)):
            graph.optimize()
            solved = index
            solving_s.append(time.process_time() - added)
    errors = (error_m(truth, poses) for poses in (odometry, list(graph.corrections().values())))
    costs = f"{1000 * adding_s / len(truth):.2f}", f"{solving_s[-1]:.2f}", adding_s + sum(solving_s)
    row([len(truth), *errors, *costs])


if __name__ == "__main__":
    print(hardware())
    rendered()
    heading("Keyframes", "Odometry, m", "Corrected, m", "Add, ms", "Last solve, s", "Whole route, s")
    for size in map(int, sys.argv[1:] or (1000, 10000)):
        simulated(size)
