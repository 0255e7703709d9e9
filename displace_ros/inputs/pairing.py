"""Give each picture the other topics' messages of its moment. Only stamps and order count, never the clock."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from displace_ros.inputs.messages import Message, stamp_ns
from displace_ros.inputs.pose_history import JUMP_BACK_NS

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
_AWAITED = (Topic.DEPTH, Topic.RIGHT_IMAGE, Topic.LANDMARKS)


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

    @property
    def picture(self) -> Message:
        return self.messages[Topic.IMAGE]


class Pairer:
    def __init__(self, awaited_ns: Callable[[Bundle], list[int]]) -> None:
        """`awaited_ns` gives the latest stamps of whatever else a picture must wait for."""
        self._awaited_ns = awaited_ns
        self._waiting: deque[Message] = deque()
        self._recent: dict[Topic, deque[tuple[int, Message]]] = defaultdict(lambda: deque(maxlen=MAX_WAITING))
        self._last_picture_ns = self._released_ns = 0
        self._epoch, self._starting = 0, True

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def push(self, topic: Topic, message: Message) -> list[Bundle]:
        """Take a picture or a companion but odometry, and return the pictures that need wait no longer."""
        ready, now_ns = [], stamp_ns(message)
        if topic is Topic.IMAGE:
            if 0 < now_ns < self._last_picture_ns - JUMP_BACK_NS:  # Zero is a stamp that was left unset.
                ready = self._new_epoch(now_ns)
            self._last_picture_ns = now_ns or self._last_picture_ns
            self._waiting.append(message)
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

    def _new_epoch(self, now_ns: int) -> list[Bundle]:
        ready = self.flush()
        self._epoch, self._starting = self._epoch + 1, True
        for topic in _TOLERANCE_NS:  # When a bag loops, the last round's messages lie in the future.
            past = (item for item in self._recent[topic] if item[0] < now_ns + JUMP_BACK_NS)
            self._recent[topic] = deque(past, MAX_WAITING)
        return ready

    def _is_complete(self, picture: Message) -> bool:
        now_ns = stamp_ns(picture)
        if len(self._waiting) >= MAX_WAITING or stamp_ns(self._waiting[-1]) - now_ns > WAIT_NS:
            return True
        if self._starting:  # Which topics there are, in this time, is not known yet.
            return len(self._waiting) > 1
        for topic in _AWAITED:
            near_enough_ns = min(_TOLERANCE_NS[topic], 15_000_000)
            if self._recent[topic] and self._is_due(self._recent[topic][-1][0], now_ns - near_enough_ns):
                return False
        return not any(self._is_due(then_ns, now_ns) for then_ns in self._awaited_ns(Bundle({Topic.IMAGE: picture})))

    def _is_due(self, newest_ns: int, wanted_ns: int) -> bool:
        """A topic has stopped only if the picture before this one had long to do without it, too."""
        return newest_ns < wanted_ns and min(wanted_ns, self._released_ns or wanted_ns) - newest_ns < SILENT_NS

    def _release(self) -> Bundle:
        self._starting = False
        picture = self._waiting.popleft()
        now_ns, messages = stamp_ns(picture), {Topic.IMAGE: picture}
        self._released_ns = now_ns
        for topic, recent in self._recent.items():
            if recent:
                then_ns, nearest = min(reversed(recent), key=lambda item: abs(item[0] - now_ns))
                if abs(then_ns - now_ns) <= _TOLERANCE_NS.get(topic, np.inf):
                    messages[topic] = nearest
        return Bundle(messages, epoch=self._epoch)
