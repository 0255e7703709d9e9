"""What the graph is made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from displace_ros.geometry import inverse
from displace_ros.results import Pose


@dataclass(eq=False)
class Vertex:
    """A keyframe."""

    id: int
    session: int
    stamp_ns: int
    map_T_camera: np.ndarray
    odom_T_camera: np.ndarray
    pinned: bool
    """Its pose was given, by a survey or by a host, and no loop changes it."""


@dataclass(eq=False)
class Edge:
    """A loop, or the odometry between two keyframes."""

    older: Vertex
    newer: Vertex
    older_T_newer: Pose
    factor: Any = None
    """The solver's form of it, made once."""

    @property
    def misfit(self) -> np.ndarray:
        """The motion, in the map, that would take the newer keyframe to where this edge puts it."""
        return np.asarray(self.older.map_T_camera @ self.older_T_newer.matrix @ inverse(self.newer.map_T_camera))
