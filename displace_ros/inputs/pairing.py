"""Give each picture the other topics' messages of its moment. Only stamps and order count, never the clock."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from displace_ros.geometry import from_xyz_quaternion, is_pose
from displace_ros.inputs.messages import Message, frame_of, pose_numbers, stamp_ns
from displace_ros.trajectory import JUMP_BACK_NS, Trajectory, is_jump

WAIT_NS = 300_000_000
"""How much later than its picture a companion may arrive."""
MAX_WAITING = 30
SILENT_NS = 3_000_000_000
"""A topic that is this far behind has stopped, and is not waited for."""


class Topic(str, Enum):
    """Each has the parameter `<value>_topic`, and by default that name."""

    IMAGE = "image"
    CAMERA_INFO = "camera_info"
    DEPTH = "depth"
    DEPTH_CAMERA_INFO = "depth_camera_info"
    RIGHT_IMAGE = "right_image"
    RIGHT_CAMERA_INFO = "right_camera_info"
    ODOM = "odom"
    FIX = "fix"
    LANDMARKS = "landmarks"
    PATH = "path"

    @property
    def types(self) -> tuple[str, ...]:
        if self in (Topic.IMAGE, Topic.DEPTH, Topic.RIGHT_IMAGE):
            return "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
        others = {
            "odom": "nav_msgs/msg/Odometry",
            "path": "nav_msgs/msg/Path",
            "fix": "sensor_msgs/msg/NavSatFix",
            "landmarks": "sensor_msgs/msg/PointCloud2",
        }
        return (others.get(self.value, "sensor_msgs/msg/CameraInfo"),)


_TOLERANCE_NS = {
    Topic.DEPTH: 35_000_000,
    Topic.RIGHT_IMAGE: 5_000_000,
    Topic.LANDMARKS: 100_000_000,
    Topic.FIX: 1_000_000_000,
}
"""A topic that is not here holds until its next message."""
_AWAITED = (Topic.DEPTH, Topic.RIGHT_IMAGE, Topic.LANDMARKS, Topic.ODOM)


@dataclass(frozen=True)
class Bundle:
    """One picture with its companions, not yet decoded."""

    CAMERA = "<camera>"
    """The `body_frame` of a pose that is already the optical frame's."""

    messages: dict[Topic, Message]
    odom_T_body: np.ndarray | None = None
    odom_frame: str = ""
    body_frame: str = ""
    epoch: int = 0
    has_odometry: bool = False
    """Whether there is an odometry topic, even if it has no pose for this picture."""

    @property
    def picture(self) -> Message:
        return self.messages[Topic.IMAGE]


class Pairer:
    def __init__(self, awaited_ns: Callable[[Bundle], list[int]] = lambda _: []) -> None:
        """`awaited_ns` gives the latest stamps of whatever else a picture must wait for."""
        self._awaited_ns = awaited_ns
        self._waiting: deque[Message] = deque()
        self._recent: dict[Topic, deque[tuple[int, Message]]] = defaultdict(lambda: deque(maxlen=MAX_WAITING))
        self._recent[Topic.ODOM] = deque(maxlen=2000)
        self._frames: tuple[str, str] | None = None
        self._last_picture_ns = 0
        self._epoch, self._starting = 0, True

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def push(self, topic: Topic, message: Message) -> list[Bundle]:
        """Take a message, and return the pictures that need wait no longer."""
        ready, now_ns = [], stamp_ns(message)
        if topic is Topic.IMAGE:
            if now_ns < self._last_picture_ns - JUMP_BACK_NS:
                ready = self._new_epoch(now_ns)
            self._last_picture_ns = now_ns
            self._waiting.append(message)
        elif topic is Topic.ODOM:
            ready = self._push_odometry(now_ns, message)
        else:
            self._recent[topic].append((now_ns, message))
        return ready + self.poll()

    def poll(self) -> list[Bundle]:
        """Return the pictures that need wait no longer."""
        ready = []
        while self._waiting and self._is_complete(self._waiting[0]):
            ready.append(self._release())
        return ready

    def flush(self) -> list[Bundle]:
        """Return every waiting picture, with what it has."""
        return [self._release() for _ in range(len(self._waiting))]

    def _push_odometry(self, now_ns: int, message: Message) -> list[Bundle]:
        numbers, frames = pose_numbers(message.pose.pose), (frame_of(message), message.child_frame_id.lstrip("/"))
        if not is_pose(numbers):
            self._frames = self._frames or frames
            return []
        ready = []
        if recent := self._recent[Topic.ODOM]:
            then_ns, before = recent[-1]
            if frames != self._frames or is_jump(before[:3], numbers[:3], now_ns - then_ns):
                ready = self._new_epoch(now_ns)
                self._recent[Topic.ODOM].clear()
        self._frames = frames
        self._recent[Topic.ODOM].append((now_ns, numbers))
        return ready

    def _new_epoch(self, now_ns: int) -> list[Bundle]:
        ready = []
        while self._waiting and not 0 <= stamp_ns(self._waiting[0]) - now_ns < WAIT_NS:
            ready.append(self._release())
        self._epoch += 1
        for topic in (*_TOLERANCE_NS, Topic.ODOM):  # When a bag loops, the last round's messages lie in the future.
            self._recent[topic] = deque(
                (item for item in self._recent[topic] if item[0] < now_ns + JUMP_BACK_NS), self._recent[topic].maxlen
            )
        return ready

    def _is_complete(self, picture: Message) -> bool:
        now_ns = stamp_ns(picture)
        if len(self._waiting) >= MAX_WAITING or stamp_ns(self._waiting[-1]) - now_ns > WAIT_NS:
            return True
        if self._starting:  # Which topics there are is not known yet.
            return len(self._waiting) > 1
        for topic in _AWAITED:
            near_enough_ns = min(_TOLERANCE_NS.get(topic, 0), 15_000_000)
            if self._recent[topic] and near_enough_ns < now_ns - self._recent[topic][-1][0] < SILENT_NS:
                return False
        return not any(0 < now_ns - then_ns < SILENT_NS for then_ns in self._awaited_ns(self._bundle(picture)))

    def _bundle(self, picture: Message) -> Bundle:
        odom_frame, body_frame = self._frames or ("", "")
        return Bundle({Topic.IMAGE: picture}, None, odom_frame, body_frame, self._epoch, self._frames is not None)

    def _release(self) -> Bundle:
        self._starting = False
        bundle = self._bundle(self._waiting.popleft())
        now_ns = stamp_ns(bundle.picture)
        for topic, recent in self._recent.items():
            if recent and topic is not Topic.ODOM:
                then_ns, nearest = min(reversed(recent), key=lambda item: abs(item[0] - now_ns))
                if abs(then_ns - now_ns) <= _TOLERANCE_NS.get(topic, np.inf):
                    bundle.messages[topic] = nearest
        poses = ((then_ns, from_xyz_quaternion(numbers)) for then_ns, numbers in self._odometry_around(now_ns))
        return replace(bundle, odom_T_body=Trajectory(poses).at(now_ns))

    def _odometry_around(self, now_ns: int) -> list[tuple[int, Message]]:
        """The last message at or before a stamp, and the one after it."""
        around: list[tuple[int, Message]] = []
        for item in reversed(self._recent[Topic.ODOM]):
            around = [item, *around[:1]]
            if item[0] <= now_ns:
                break
        return around
