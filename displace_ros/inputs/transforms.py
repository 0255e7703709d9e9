"""TF: where frames are in one another, over the last few seconds."""

from threading import Lock
from typing import NamedTuple

import numpy as np

from displace_ros.geometry import from_xyz_quaternion, inverse, is_pose
from displace_ros.inputs.messages import Message, child_frame_of, frame_of, pose_numbers, stamp_ns
from displace_ros.inputs.pose_history import Known, PoseHistory

MAX_FRAMES = 2000


class _Link(NamedTuple):
    parent: str
    poses: PoseHistory | Known
    """Of the child in the parent; one pose if the link is static."""


class Transforms:
    """Safe to share between threads and cameras. Frame names have no leading slash."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        """By child, the one longest unheard of first."""
        self._lock = Lock()

    def add(self, message: Message, static: bool = False) -> None:
        """Take a TFMessage of /tf, or of /tf_static. A transform that is no pose, or closes a loop, is left out."""
        with self._lock:
            for stamped in message.transforms:
                self._add(stamped, static)

    def lookup(self, a: str, b: str, now_ns: int) -> np.ndarray | None:
        """Return a_T_b, or None if they are not joined, or a link between them is not known at that time."""
        known = self.known(a, b, now_ns)
        return known.pose if known else None

    def known(self, a: str, b: str, now_ns: int) -> Known | None:
        """The same, with how often the links between them have jumped."""
        with self._lock:
            if (branches := self._branches(a, b)) is None:
                return None
            to_a, to_b = (_along(branch, now_ns) for branch in branches)
        return Known(inverse(to_a.pose) @ to_b.pose, to_a.resets + to_b.resets) if to_a and to_b else None

    def jumped(self, a: str, b: str, since_ns: int, until_ns: int) -> bool:
        """Whether a link between two frames was reset between two times, or is not known at both."""
        then, now = self.known(a, b, since_ns), self.known(a, b, until_ns)
        return then is None or now is None or then.resets != now.resets

    def joins(self, a: str, b: str) -> bool:
        with self._lock:
            return self._branches(a, b) is not None

    def newest_ns(self, a: str, b: str) -> list[int]:
        """Return the latest stamp of each moving link between two frames."""
        with self._lock:
            links = (link for branch in self._branches(a, b) or [] for link in branch)
            return [link.poses.newest_ns for link in links if isinstance(link.poses, PoseHistory)]

    def above(self, frame: str, name: str) -> str | None:
        """Return the ancestor of a frame that has this name, with or without a robot's prefix such as `robot1/`."""
        with self._lock:
            return next((one for one in self._lineage(frame) if f"/{one}".endswith(f"/{name}")), None)

    def _add(self, stamped: Message, static: bool) -> None:
        parent, child, numbers = frame_of(stamped), child_frame_of(stamped), pose_numbers(stamped.transform)
        if not (parent and child and is_pose(numbers)) or child in self._lineage(parent):
            return
        link = self._links.pop(child, None)
        if static:
            link = _Link(parent, Known(from_xyz_quaternion(numbers)))
        elif link and link.parent == parent and isinstance(link.poses, PoseHistory):
            link.poses.add(stamp_ns(stamped), numbers)
        else:
            link = _Link(parent, PoseHistory(stamp_ns(stamped), numbers))
        if len(self._links) >= MAX_FRAMES:  # Trackers name a frame for each thing they see. A static one is said once.
            moving = (name for name, other in self._links.items() if isinstance(other.poses, PoseHistory))
            del self._links[next(moving, next(iter(self._links)))]
        self._links[child] = link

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


def _along(branch: list[_Link], now_ns: int) -> Known | None:
    top_T_bottom, resets = np.eye(4), 0
    for _, poses in branch:
        if (step := poses.at(now_ns) if isinstance(poses, PoseHistory) else poses) is None:
            return None
        top_T_bottom, resets = step.pose @ top_T_bottom, resets + step.resets
    return Known(top_T_bottom, resets)
