"""The map as RViz markers."""

from collections import defaultdict
from collections.abc import Iterable
from colorsys import hsv_to_rgb

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from displace_ros.maps.map_file import MapFile
from displace_ros.view import View

ENOUGH_KEYFRAMES = 3000
"""Of a larger map only the newest are drawn, because keyframes wait meanwhile."""
ARCH_M = 0.7
"""A loop's ends are often too near each other to see a straight line."""


def map_markers(file: MapFile, main_frame: int, frame_id: str) -> MarkerArray:
    """Keyframes in a colour for each session, and loops in green. A session with an origin of its own is grey."""
    since, views = _newest(file)
    posed = {view.id: (view, view.map_T_camera[:3, 3]) for view in views if view.map_T_camera is not None}
    sessions: dict[tuple[int, bool], list[np.ndarray]] = defaultdict(list)
    for view, position in posed.values():
        sessions[view.session, view.map_frame == main_frame].append(position)
    arches = []
    for loop in file.loops(since):
        if loop.query in posed and loop.match in posed:
            (query, start), (match, end) = posed[loop.query], posed[loop.match]
            if query.map_frame == match.map_frame:
                top = (start + end) / 2 + [0, 0, ARCH_M]
                arches += [start, top, top, end]

    def marker(group: str, id_: int, kind: int, size_m: float, rgb: Iterable[float], at: list[np.ndarray]) -> Marker:
        red, green, blue = rgb
        return Marker(
            header=Header(frame_id=frame_id),
            ns=group,
            id=id_,
            type=kind,
            scale=Vector3(x=size_m, y=size_m, z=size_m),
            color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
            points=[Point(x=x, y=y, z=z) for x, y, z in np.array(at).tolist()],
        )

    markers = [Marker(header=Header(frame_id=frame_id), action=Marker.DELETEALL)]
    for (session, joined), positions in sessions.items():
        hue = (0.5 + 0.7 * (0.618 * session % 1)) % 1  # Neighbours differ, and none is green.
        rgb = hsv_to_rgb(hue, 0.75, 1.0) if joined else (0.5, 0.5, 0.5)
        markers.append(marker("keyframes" if joined else "unjoined", session, Marker.SPHERE_LIST, 0.15, rgb, positions))
    if arches:
        markers.append(marker("loops", 0, Marker.LINE_LIST, 0.04, (0.15, 0.85, 0.25), arches))
    return MarkerArray(markers=markers)


def _newest(file: MapFile) -> tuple[int, list[View]]:
    """Return an id, and the keyframes from it on. Pictures that were no keyframes leave gaps between the ids."""
    last, span = file.last_keyframe(), ENOUGH_KEYFRAMES
    while True:
        since = max(last - span, 0)
        views = [view for view, _ in file.keyframes(since)]
        if not since or len(views) >= ENOUGH_KEYFRAMES:
            return since, views
        span *= 2
