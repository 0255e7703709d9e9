"""The demo's drive: round a block by day, and again at dusk on another line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from displace_ros.evaluation.drawing import draw_pair, draw_route
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK, block, route
from displace_ros.geometry import distance_m, inverse
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop, PoseKind
from displace_ros.verify.pairs import Pairs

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
        self.lap, self._poses = len(day), day + dusk
        self.keyframes = [*drive(self.walls, day), *drive(self.walls, dusk, DUSK, start_s=len(day))]

    def outcome(self, loops: Sequence[Loop]) -> Outcome:
        """Hold the loops against the scene's exact poses."""
        truths = [inverse(self._poses[loop.match]) @ self._poses[loop.query] for loop in loops]
        errors = [
            distance_m(inverse(truth) @ loop.match_T_query.matrix)
            for loop, truth in zip(loops, truths, strict=True)
            if loop.match_T_query and loop.match_T_query.kind is PoseKind.METRIC
        ]
        false = sum(distance_m(truth) > SAME_PLACE_M for truth in truths)
        return Outcome(
            sum(loop.query >= self.lap for loop in loops), false, len(errors), float(np.median(errors or [np.nan]))
        )

    def picture(self, loops: Sequence[Loop], recognizer: PlaceRecognizer) -> np.ndarray:
        """`recognizer` only describes the few keyframes that are drawn."""
        pairs = []
        for loop in (loops[len(loops) * part // 6] for part in (1, 3, 5) if loops):
            query, match = (recognizer.query(self.keyframes[index]).query for index in (loop.query, loop.match))
            caption = f"keyframe {loop.match} and keyframe {loop.query}: {loop.inliers} inliers, score {loop.score:.4f}"
            pairs.append(draw_pair(Pairs().matches(query, match), caption))
        height = sum(map(len, pairs)) or 800
        plan = draw_route(
            self.walls, self.keyframes, self.lap, [(loop.query, loop.match) for loop in loops], (960, height)
        )
        return np.hstack([plan, np.vstack(pairs)]) if pairs else plan
