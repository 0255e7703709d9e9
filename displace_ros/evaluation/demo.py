"""The demo's drive: round a block by day, and again at dusk on another line, with odometry that drifts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from displace_ros.evaluation.drawing import Plan, draw_pair
from displace_ros.evaluation.drives import drifting, drive
from displace_ros.evaluation.scene import DUSK, block, route
from displace_ros.geometry import distance_m, inverse
from displace_ros.graph.noise import spread
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop, Pose, PoseKind
from displace_ros.verifier import GeometricVerifier
from displace_ros.verify.pairs import Pairs
from displace_ros.view import View

SAME_PLACE_M = 3.0


@dataclass(frozen=True)
class Outcome:
    revisited: int
    false: int
    metric: int
    median_error_m: float


class Demo:
    def __init__(self) -> None:
        self.walls, waypoints = block()
        day, dusk = route(waypoints, 0.8, left_m=-0.3), route(waypoints, 0.9, left_m=0.4)
        self.lap, self.truth = len(day), day + dusk
        self.odometry = drifting(self.truth)
        seen = [*drive(self.walls, day), *drive(self.walls, dusk, DUSK, start_s=len(day))]
        self.keyframes = [replace(one, odom_T_camera=pose) for one, pose in zip(seen, self.odometry, strict=True)]
        self.planted = Loop(self.lap * 2 // 3, self.lap // 6, 1.0, 100, Pose(np.eye(4), spread(0.005, 0.05)))
        """A false loop across the block, on the first lap, where no true loop contradicts it yet."""

    def in_process(self, recognizer: PlaceRecognizer, verifier: GeometricVerifier) -> Iterator[Loop | None]:
        for keyframe in self.keyframes:
            verdict = verifier.verify(recognizer.add(keyframe))
            recognizer.feed_back(verdict.query.id, Loop.of(verdict))
            yield Loop.of(verdict)

    def corrected(self, loops: Sequence[Loop]) -> list[np.ndarray]:
        """Return the poses that the pose graph makes of the odometry and these loops. It needs GTSAM."""
        from displace_ros.graph.pose_graph import PoseGraph

        graph, by_query = PoseGraph(), {loop.query: loop for loop in loops}
        for id_, pose in enumerate(self.odometry):
            graph.add(View(id_, 1, id_, 0, odom_T_camera=pose, map_T_camera=pose), by_query.get(id_))
            if graph.stale:
                graph.optimize()
        return [vertex.map_T_camera for vertex in graph.trajectory()]

    def error_m(self, poses: Sequence[np.ndarray]) -> float:
        """The root mean square error of the positions. Both trajectories start at one pose, so none is aligned."""
        return float(np.sqrt(np.mean(np.sum(np.subtract(poses, self.truth)[:, :3, 3] ** 2, axis=1))))

    def outcome(self, loops: Sequence[Loop]) -> Outcome:
        """Hold the loops against the scene's exact poses."""
        truths = [inverse(self.truth[loop.match]) @ self.truth[loop.query] for loop in loops]
        errors = [
            distance_m(inverse(truth) @ loop.match_T_query.matrix)
            for loop, truth in zip(loops, truths, strict=True)
            if loop.match_T_query and loop.match_T_query.kind is PoseKind.METRIC
        ]
        false = sum(distance_m(truth) > SAME_PLACE_M for truth in truths)
        return Outcome(
            sum(loop.query >= self.lap for loop in loops), false, len(errors), float(np.median(errors or [np.nan]))
        )

    def picture(
        self, loops: Sequence[Loop], recognizer: PlaceRecognizer, corrected: Sequence[np.ndarray]
    ) -> np.ndarray:
        """`recognizer` only describes the few keyframes that are drawn. `corrected` may be empty."""
        pairs = []
        for loop in (loops[len(loops) * part // 6] for part in (1, 3, 5) if loops):
            query, match = (recognizer.query(self.keyframes[index]).query for index in (loop.query, loop.match))
            caption = f"keyframe {loop.match} and keyframe {loop.query}: {loop.inliers} inliers, score {loop.score:.4f}"
            pairs.append(draw_pair(Pairs().matches(query, match), caption))
        routes: list[tuple[str, Sequence[np.ndarray], Loop | None]] = [("odometry alone", self.odometry, None)]
        routes += [("after the pose graph", corrected, self.planted)] if corrected else []
        plan, plans = Plan(self.walls, self.odometry, (640, (sum(map(len, pairs)) or 800) // len(routes))), []
        for name, poses, planted in routes:
            title = f"{name}: off by {self.error_m(poses):.2f} m"
            plans.append(plan.draw(title, poses, self.lap, loops, planted))
        return np.hstack([np.vstack(column) for column in (plans, pairs) if column])
