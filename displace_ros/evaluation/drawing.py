"""A picture of a route, its loops, and some matched pairs."""

from collections.abc import Sequence

import cv2
import numpy as np

from displace_ros.evaluation.scene import Wall
from displace_ros.keyframe import Keyframe
from displace_ros.verify.matching import Matches

_INK, _DAY, _DUSK, _LOOP = (50, 50, 50), (30, 150, 240), (170, 80, 60), (70, 180, 40)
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


def draw_route(
    walls: Sequence[Wall],
    keyframes: Sequence[Keyframe],
    lap: int,
    loops: Sequence[tuple[int, int]],
    size: tuple[int, int],
) -> np.ndarray:
    """From above. The second lap starts at keyframe `lap`."""
    canvas = np.full((size[1], size[0], 3), 255, np.uint8)
    corners = np.array([end for wall in walls for end in (wall.start, wall.end)])
    scale = min((np.array(size) - [4 * _MARGIN_PX, 120]) / np.ptp(corners, axis=0))
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2

    def at(point: Sequence[float] | np.ndarray) -> list[int]:
        return [round(value) for value in (point - middle) * [scale, -scale] + np.array(size) / 2]

    spots = [at(keyframe.odom_T_camera[:2, 3]) for keyframe in keyframes if keyframe.odom_T_camera is not None]
    for wall in walls:
        cv2.line(canvas, at(wall.start), at(wall.end), _INK, 3, cv2.LINE_AA)
    for query, match in loops:
        cv2.line(canvas, spots[query], spots[match], _LOOP, 2, cv2.LINE_AA)
    for index, spot in enumerate(spots):
        cv2.circle(canvas, spot, 4, _DAY if index < lap else _DUSK, -1, cv2.LINE_AA)
    for index, (label, colour) in enumerate((("by day", _DAY), ("at dusk", _DUSK), (f"{len(loops)} loops", _LOOP))):
        cv2.circle(canvas, (32 + 120 * index, 26), 6, colour, -1, cv2.LINE_AA)
        _write(canvas, label, 46 + 120 * index, 32)
    return canvas
