"""A picture of a route, its loops, and some matched pairs."""

from collections.abc import Sequence

import cv2
import numpy as np

from displace_ros.evaluation.scene import Wall
from displace_ros.results import Loop
from displace_ros.verify.matching import Matches

_INK, _DAY, _DUSK, _LOOP = (50, 50, 50), (30, 150, 240), (170, 80, 60), (70, 180, 40)
_FALSE = 40, 40, 220
_PAIR_PX, _MARGIN_PX = (320, 240), 12


def _write(canvas: np.ndarray, text: str, x: int, y: int, colour: tuple[int, int, int] = _INK) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)


def draw_pair(matches: Matches, caption: str) -> np.ndarray:
    """The match on the left and the query on the right, with a sample of their inliers."""
    sides = ((matches.match, matches.match_points), (matches.query, matches.query_points))
    canvas = np.hstack(
        [cv2.resize(keypoints.view.content.picture(), _PAIR_PX, interpolation=cv2.INTER_AREA) for keypoints, _ in sides]
    )
    left, right = (points * _PAIR_PX / keypoints.size for keypoints, points in sides)
    for index in range(0, len(matches), max(len(matches) // 14, 1)):
        ends = left[index].astype(int).tolist(), np.add(right[index], [_PAIR_PX[0], 0]).astype(int).tolist()
        cv2.line(canvas, *ends, (255, 255, 255), 1, cv2.LINE_AA)
        for end in ends:
            cv2.circle(canvas, end, 3, _LOOP, -1, cv2.LINE_AA)
    canvas = cv2.copyMakeBorder(canvas, 28, 0, 0, _MARGIN_PX, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    _write(canvas, caption, 0, 21)
    return canvas


class Plan:
    """The scene from above, with room for the walls and for the poses of `extent`."""

    def __init__(self, walls: Sequence[Wall], extent: Sequence[np.ndarray], size: tuple[int, int]) -> None:
        corners = np.array([end for wall in walls for end in (wall.start, wall.end)] + [one[:2, 3] for one in extent])
        self._walls, self._size = walls, size
        self._scale = min((np.array(size) - [2 * _MARGIN_PX, 44]) / np.ptp(corners, axis=0))
        self._middle = (corners.min(axis=0) + corners.max(axis=0)) / 2

    def draw(
        self, title: str, poses: Sequence[np.ndarray], lap: int, loops: Sequence[Loop], planted: Loop | None
    ) -> np.ndarray:
        """The second lap starts at pose `lap`."""
        canvas = np.full((self._size[1], self._size[0], 3), 255, np.uint8)
        spots = [self._at(pose[:2, 3]) for pose in poses]
        for wall in self._walls:
            cv2.line(canvas, self._at(wall.start), self._at(wall.end), _INK, 2, cv2.LINE_AA)
        for loop in loops:
            cv2.line(canvas, spots[loop.query], spots[loop.match], _LOOP, 1, cv2.LINE_AA)
        if planted:
            cv2.line(canvas, spots[planted.query], spots[planted.match], _FALSE, 2, cv2.LINE_AA)
            x, y = np.add(spots[planted.query], spots[planted.match]) // 2
            _write(canvas, "planted false loop", x - 125, y + 38, _FALSE)
        for index, spot in enumerate(spots):
            cv2.circle(canvas, spot, 3, _DAY if index < lap else _DUSK, -1, cv2.LINE_AA)
        _write(canvas, title, _MARGIN_PX, 21)
        for index, (label, colour) in enumerate((("day", _DAY), ("dusk", _DUSK), (f"{len(loops)} loops", _LOOP))):
            cv2.circle(canvas, (380 + 75 * index, 16), 5, colour, -1, cv2.LINE_AA)
            _write(canvas, label, 390 + 75 * index, 21)
        return canvas

    def _at(self, point: Sequence[float] | np.ndarray) -> list[int]:
        centre = np.array(self._size) / 2 + [0, 12]
        return [round(value) for value in (point - self._middle) * [self._scale, -self._scale] + centre]
