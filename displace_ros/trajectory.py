"""Poses over time."""

import math
from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from displace_ros.geometry import from_xyz_quaternion, inverse, to_xyz_quaternion

SAME_STAMP_NS = 20_000_000
MAX_GAP_NS = 500_000_000


class Trajectory:
    def __init__(self, stamped_poses: Iterable[tuple[int, np.ndarray]], source: str = "") -> None:
        self.source = source
        ordered = sorted(stamped_poses, key=lambda pair: pair[0])
        self.stamps_ns, self.poses = [pair[0] for pair in ordered], [pair[1] for pair in ordered]

    def at(self, stamp_ns: int, max_gap_ns: int = MAX_GAP_NS) -> np.ndarray | None:
        """Interpolate between poses that are near in time, else take one of about this stamp, else None."""
        after = bisect_left(self.stamps_ns, stamp_ns)
        around = range(max(after - 1, 0), min(after + 1, len(self.poses)))
        if len(around) == 2 and self.stamps_ns[after] != stamp_ns:
            start, end = self.stamps_ns[after - 1 : after + 1]
            if end - start <= max_gap_ns:
                return interpolate(self.poses[after - 1], self.poses[after], (stamp_ns - start) / (end - start))
        nearest = min(around, key=lambda index: abs(self.stamps_ns[index] - stamp_ns), default=None)
        if nearest is None or abs(self.stamps_ns[nearest] - stamp_ns) > SAME_STAMP_NS:
            return None
        return self.poses[nearest]


def interpolate(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    """Along a straight line, turning evenly the shorter way."""
    x, y, z, *axis, w = to_xyz_quaternion(inverse(start) @ end)
    sine = math.hypot(*axis)
    half = share * math.copysign(math.atan2(sine, abs(w)), w)
    turn = [part * math.sin(half) / (sine or 1) for part in axis]
    return np.asarray(start @ from_xyz_quaternion([share * x, share * y, share * z, *turn, math.cos(half)]))
