"""The last few seconds of one moving frame: a link of TF, or an odometry topic."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from displace_ros.geometry import from_xyz_quaternion
from displace_ros.trajectory import MAX_GAP_NS, SAME_STAMP_NS, interpolate

HISTORY_NS = 10_000_000_000
MAX_SAMPLES = 5000
JUMP_BACK_NS = 1_000_000_000
"""A stamp that is this much older than the last is no straggler: time has started again."""
SLOW_GAP_NS = 2_000_000_000
"""The longest period of a frame that hardly moves, such as a localizer's correction or a repeated fixed mounting."""
MAX_SPEED_M_S = 50.0
_STAMP = attrgetter("stamp_ns")


class Known(NamedTuple):
    pose: np.ndarray
    resets: int = 0
    """How often the frame has jumped so far. Poses with different counts may not share an origin."""


class _Sample(NamedTuple):
    stamp_ns: int
    numbers: Sequence[float]
    """x y z qx qy qz qw. Most are never looked up, so they are not made a matrix."""
    resets: int = 0
    gap_ns: int = 0
    """Since the sample before."""

    def followed_by(self, stamp_ns: int, numbers: Sequence[float]) -> "_Sample":
        gap_ns = max(stamp_ns - self.stamp_ns, 0)
        moved_m, seconds = math.dist(self.numbers[:3], numbers[:3]), gap_ns / 1e9
        # However long a tracker was lost or off, the robot has not driven to the very origin meanwhile.
        steady_s = min(gap_ns, self.gap_ns or gap_ns) / 1e9
        to_origin = math.hypot(*numbers[:3]) < 0.01 and moved_m > 0.3 + 3 * steady_s
        return _Sample(stamp_ns, numbers, self.resets + (to_origin or moved_m > 1 + MAX_SPEED_M_S * seconds), gap_ns)


class PoseHistory:
    def __init__(self, stamp_ns: int, numbers: Sequence[float]) -> None:
        self._samples = [_Sample(stamp_ns, numbers)]

    @property
    def newest_ns(self) -> int:
        return self._samples[-1].stamp_ns

    def add(self, stamp_ns: int, numbers: Sequence[float]) -> None:
        samples = self._samples
        if stamp_ns < self.newest_ns - JUMP_BACK_NS:
            if stamp_ns:  # Zero is a stamp that was left unset.
                samples[:] = [samples[-1].followed_by(stamp_ns, numbers)]
        elif index := bisect_right(samples, stamp_ns, key=_STAMP):
            before = samples[index - 1]
            samples[index - (before.stamp_ns == stamp_ns) : index] = [before.followed_by(stamp_ns, numbers)]
        while len(samples) > MAX_SAMPLES or samples[0].stamp_ns < self.newest_ns - HISTORY_NS:
            del samples[0]

    def at(self, now_ns: int) -> Known | None:
        """Interpolate, but never across a jump or a silence; else take the pose of about this stamp."""
        samples = self._samples
        index = bisect_right(samples, now_ns, key=_STAMP)
        last, holds_ns = samples[max(index - 1, 0)], SAME_STAMP_NS
        if 0 < index < len(samples):
            end = samples[index]
            gap_ns, slow = end.stamp_ns - last.stamp_ns, math.dist(last.numbers, end.numbers) < 0.05
            if end.resets == last.resets and gap_ns <= (SLOW_GAP_NS if slow else MAX_GAP_NS):
                poses = from_xyz_quaternion(last.numbers), from_xyz_quaternion(end.numbers)
                return Known(interpolate(*poses, (now_ns - last.stamp_ns) / gap_ns), last.resets)
            last = min(last, end, key=lambda sample: abs(sample.stamp_ns - now_ns))
        elif index > 1 and last.numbers == samples[-2].numbers:  # At rest, until its next message is due.
            holds_ns += min(last.gap_ns, SLOW_GAP_NS)
        return (
            Known(from_xyz_quaternion(last.numbers), last.resets) if abs(last.stamp_ns - now_ns) <= holds_ns else None
        )
