"""TF: where frames are in one another, over the last few seconds."""

import math
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

import numpy as np

from displace_ros.geometry import from_xyz_quaternion, inverse, is_pose
from displace_ros.inputs.messages import Message, frame_of, pose_numbers, stamp_ns
from displace_ros.trajectory import JUMP_BACK_NS, MAX_GAP_NS, SAME_STAMP_NS, interpolate, is_jump

HISTORY_NS = 10_000_000_000
MAX_SAMPLES = 5000
MAX_FRAMES = 2000
SLOW_GAP_NS = 2_000_000_000
"""The longest period of a link that hardly moves, such as a localizer's correction or a repeated fixed mounting."""
_STAMP = attrgetter("stamp_ns")


class _Sample(NamedTuple):
    stamp_ns: int
    numbers: Sequence[float]
    """x y z qx qy qz qw. Most are never looked up, so they are not made a matrix."""

    def jumps_to(self, later: "_Sample") -> bool:
        return is_jump(self.numbers[:3], later.numbers[:3], later.stamp_ns - self.stamp_ns)

    def is_near(self, other: "_Sample", within: float) -> bool:
        """In metres, and in half radians."""
        return math.dist(self.numbers, other.numbers) <= within


class _Link:
    """One frame's poses in its parent."""

    def __init__(self, parent: str, static: bool) -> None:
        self.parent, self.static = parent, static
        self.samples: list[_Sample] = []

    def add(self, sample: _Sample) -> None:
        samples = self.samples
        if self.static or (samples and sample.stamp_ns < samples[-1].stamp_ns - JUMP_BACK_NS):
            samples.clear()
        index = bisect_left(samples, sample.stamp_ns, key=_STAMP)
        repeated = index < len(samples) and samples[index].stamp_ns == sample.stamp_ns
        samples[index : index + repeated] = [sample]
        while len(samples) > MAX_SAMPLES or samples[0].stamp_ns < samples[-1].stamp_ns - HISTORY_NS:
            del samples[0]

    def at(self, now_ns: int) -> np.ndarray | None:
        samples = self.samples
        if self.static:
            return from_xyz_quaternion(samples[0].numbers)
        index = bisect_left(samples, now_ns, key=_STAMP)
        if 0 < index < len(samples):
            start, end = samples[index - 1 : index + 1]
            gap_ns = end.stamp_ns - start.stamp_ns
            if gap_ns <= (SLOW_GAP_NS if start.is_near(end, 0.05) else MAX_GAP_NS) and not start.jumps_to(end):
                poses = from_xyz_quaternion(start.numbers), from_xyz_quaternion(end.numbers)
                return interpolate(*poses, (now_ns - start.stamp_ns) / gap_ns)
        # Never a later pose: beyond a jump it would be in another origin.
        index = bisect_right(samples, now_ns, key=_STAMP)
        last = samples[max(index - 1, 0)]
        holds_ns = SAME_STAMP_NS
        if index == len(samples) > 1 and last.is_near(samples[-2], 0):  # At rest, until its next message is due.
            holds_ns += min(last.stamp_ns - samples[-2].stamp_ns, SLOW_GAP_NS)
        return from_xyz_quaternion(last.numbers) if abs(last.stamp_ns - now_ns) <= holds_ns else None

    def jumped(self, since_ns: int, until_ns: int) -> bool:
        first, last = (bisect_right(self.samples, then_ns, key=_STAMP) for then_ns in (since_ns, until_ns))
        span = self.samples[max(first - 1, 0) : last]
        return any(map(_Sample.jumps_to, span, span[1:]))


def _along(branch: list[_Link], now_ns: int) -> np.ndarray | None:
    top_T_bottom = np.eye(4)
    for link in branch:
        if (parent_T_child := link.at(now_ns)) is None:
            return None
        top_T_bottom = parent_T_child @ top_T_bottom
    return top_T_bottom


class Transforms:
    """Safe to share between threads and cameras. Frame names have no leading slash."""

    def __init__(self) -> None:
        self._links: OrderedDict[str, _Link] = OrderedDict()
        self._lock = Lock()

    def add(self, message: Message, static: bool = False) -> None:
        """Take a TFMessage of /tf, or of /tf_static. A transform that is no pose, or closes a loop, is left out."""
        with self._lock:
            for stamped in message.transforms:
                parent, child = frame_of(stamped), stamped.child_frame_id.lstrip("/")
                numbers = pose_numbers(stamped.transform)
                if parent and child and is_pose(numbers) and child not in self._lineage(parent):
                    self._link(parent, child, static).add(_Sample(stamp_ns(stamped), numbers))

    def lookup(self, a: str, b: str, now_ns: int) -> np.ndarray | None:
        """Return a_T_b, or None if they are not joined, or a link between them is not known at that time."""
        with self._lock:
            if (branches := self._branches(a, b)) is None:
                return None
            fork_T_a, fork_T_b = (_along(branch, now_ns) for branch in branches)
        return None if fork_T_a is None or fork_T_b is None else inverse(fork_T_a) @ fork_T_b

    def joins(self, a: str, b: str) -> bool:
        with self._lock:
            return self._branches(a, b) is not None

    def newest_ns(self, a: str, b: str) -> list[int]:
        """Return the latest stamp of each moving link between two frames."""
        with self._lock:
            return [link.samples[-1].stamp_ns for link in self._moving(a, b)]

    def jumped(self, a: str, b: str, since_ns: int, until_ns: int) -> bool:
        """Whether a link between two frames moved as no robot can, as in an odometry reset."""
        with self._lock:
            return any(link.jumped(since_ns, until_ns) for link in self._moving(a, b))

    def above(self, frame: str, name: str) -> str | None:
        """Return the ancestor of a frame that has this name, with or without a robot's prefix such as `robot1/`."""
        with self._lock:
            return next((one for one in self._lineage(frame) if f"/{one}".endswith(f"/{name}")), None)

    def _link(self, parent: str, child: str, static: bool) -> _Link:
        link = self._links.pop(child, None)
        if link is None or (link.parent, link.static) != (parent, static):
            link = _Link(parent, static)
        if len(self._links) >= MAX_FRAMES:  # Trackers name a frame for each thing they see. A static one is said once.
            moving = (name for name, other in self._links.items() if not other.static)
            del self._links[next(moving, next(iter(self._links)))]
        self._links[child] = link
        return link

    def _lineage(self, frame: str) -> list[str]:
        """The frame and its ancestors."""
        frames = [frame]
        while frames[-1] in self._links:
            frames.append(self._links[frames[-1]].parent)
        return frames

    def _branches(self, a: str, b: str) -> list[list[_Link]] | None:
        """The links from each frame up to the nearest ancestor of both."""
        lineages = self._lineage(a), self._lineage(b)
        fork = next((frame for frame in lineages[0] if frame in lineages[1]), None)
        if not fork:
            return None
        return [[self._links[frame] for frame in lineage[: lineage.index(fork)]] for lineage in lineages]

    def _moving(self, a: str, b: str) -> list[_Link]:
        return [link for branch in self._branches(a, b) or [] for link in branch if not link.static]
