"""Loops that confirm each other.

After a long way odometry is so soft that a false loop can bend it, and then fits: no robust loss sees anything wrong
with it. So a loop counts only once another agrees with it.
"""

from collections import defaultdict, deque
from dataclasses import replace

from displace_ros.geometry import inverse
from displace_ros.graph.elements import Edge
from displace_ros.graph.noise import drift
from displace_ros.stack_params import OdometryNoise
from displace_ros.verify.uncertainty import between, mahalanobis_squared

WITNESSES = 8
"""A loop is held against this many of its session's latest."""
AGREEMENT_CHI2 = 22.5
"""99.9% of a six-dimensional error."""


class Runs:
    def __init__(self, noise: OdometryNoise) -> None:
        self._noise = noise
        self._runs: list[list[Edge]] = []
        self._latest: dict[int, deque[tuple[Edge, list[Edge]]]] = defaultdict(lambda: deque(maxlen=WITNESSES))

    def add(self, loop: Edge) -> bool:
        """Return whether an earlier loop confirms this one."""
        latest = self._latest[loop.newer.session]
        run = next((run for earlier, run in reversed(latest) if self._agree(earlier, loop)), [])
        if not run:
            self._runs.append(run)
        run.append(loop)
        latest.append((loop, run))
        return len(run) > 1

    def longest_first(self) -> list[list[Edge]]:
        return sorted(self._runs, key=len, reverse=True)

    def _agree(self, earlier: Edge, loop: Edge) -> bool:
        """Whether the earlier loop, carried along both visits, predicts this one."""
        if earlier.older_T_newer.kind is not loop.older_T_newer.kind:  # A mere rotation cannot vouch for a position.
            return False
        then = inverse(loop.older.map_T_camera) @ earlier.older.map_T_camera
        since = inverse(earlier.newer.odom_T_camera) @ loop.newer.odom_T_camera
        expected = between(then, earlier.older_T_newer, since)
        slack = loop.older_T_newer.covariance + drift(then, self._noise) + drift(since, self._noise)
        expected = replace(expected, covariance=expected.covariance + slack)
        return mahalanobis_squared(expected, loop.older_T_newer.matrix) < AGREEMENT_CHI2
