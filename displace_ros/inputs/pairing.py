"""Give each picture the other topics' messages of its moment. Only stamps and order count, never the clock."""

from collections import defaultdict, deque
from dataclasses import dataclass
from enum import Enum

import numpy as np

from displace_ros.inputs.messages import Message, decode_pose, frame_of, stamp_ns
from displace_ros.trajectory import Trajectory

WAIT_NS = 300_000_000
"""How much later than its picture a companion may arrive."""
MAX_WAITING = 30
JUMP_BACK_NS = 1_000_000_000
MAX_SPEED_M_S = 50.0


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


class Pairer:
    def __init__(self) -> None:
        self._waiting: deque[Message] = deque()
        self._recent: dict[Topic, deque[tuple[int, Message]]] = defaultdict(lambda: deque(maxlen=MAX_WAITING))
        self._recent[Topic.ODOM] = deque(maxlen=2000)
        self._last_picture_ns = 0
        self._epoch, self._starting = 0, True

    def push(self, topic: Topic, message: Message) -> list[Bundle]:
        """Take a message, and return the pictures that need wait no longer."""
        ready, now_ns = [], stamp_ns(message)
        if topic is Topic.IMAGE:
            if now_ns < self._last_picture_ns - JUMP_BACK_NS:
                ready = self._new_epoch(now_ns)
            self._last_picture_ns = now_ns
            self._waiting.append(message)
        elif topic is not Topic.ODOM:
            self._recent[topic].append((now_ns, message))
        else:
            if self._is_reset(message):
                ready = self._new_epoch(now_ns)
                self._recent[topic].clear()
            self._recent[topic].append((now_ns, message))
        while self._waiting and self._is_complete(stamp_ns(self._waiting[0])):
            ready.append(self._release())
        return ready

    def flush(self) -> list[Bundle]:
        """Return every waiting picture, with what it has."""
        return [self._release() for _ in range(len(self._waiting))]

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

    def _is_reset(self, odometry: Message) -> bool:
        if not (recent := self._recent[Topic.ODOM]):
            return False
        at = odometry.pose.pose.position
        then_ns, last = next(
            (item for item in reversed(recent) if np.isfinite(item[1].pose.pose.position.x)), recent[-1]
        )
        before = last.pose.pose.position
        moved_m, from_origin_m = np.linalg.norm(
            [[at.x - before.x, at.y - before.y, at.z - before.z], [at.x, at.y, at.z]], axis=1
        )
        seconds = abs(stamp_ns(odometry) - then_ns) / 1e9
        to_origin = from_origin_m < 0.01 and moved_m > 0.3 + 3 * seconds
        return bool(to_origin or moved_m > 1 + MAX_SPEED_M_S * seconds or frame_of(odometry) != frame_of(last))

    def _is_complete(self, picture_ns: int) -> bool:
        if len(self._waiting) >= MAX_WAITING or stamp_ns(self._waiting[-1]) - picture_ns > WAIT_NS:
            return True
        if self._starting:  # Which topics there are is not known yet.
            return len(self._waiting) > 1
        latest = [(self._recent[topic][-1][0], topic) for topic in _AWAITED if self._recent[topic]]
        # A topic that has fallen silent is not waited for.
        return all(
            not JUMP_BACK_NS * 3 > picture_ns - then_ns > min(_TOLERANCE_NS.get(topic, 0), 15_000_000)
            for then_ns, topic in latest
        )

    def _release(self) -> Bundle:
        self._starting = False
        picture = self._waiting.popleft()
        now_ns, messages = stamp_ns(picture), {Topic.IMAGE: picture}
        for topic, recent in self._recent.items():
            if recent and topic is not Topic.ODOM:
                then_ns, nearest = min(reversed(recent), key=lambda item: abs(item[0] - now_ns))
                if abs(then_ns - now_ns) <= _TOLERANCE_NS.get(topic, np.inf):
                    messages[topic] = nearest
        around = self._odometry_around(now_ns)
        poses = [(then_ns, pose) for then_ns, message in around if (pose := decode_pose(message.pose.pose)) is not None]
        if not poses:
            return Bundle(messages, epoch=self._epoch)
        odometry = around[0][1]
        return Bundle(
            messages, Trajectory(poses).at(now_ns), frame_of(odometry), odometry.child_frame_id.lstrip("/"), self._epoch
        )

    def _odometry_around(self, now_ns: int) -> list[tuple[int, Message]]:
        """The last message at or before a stamp, and the one after it."""
        around: list[tuple[int, Message]] = []
        for item in reversed(self._recent[Topic.ODOM]):
            around = [item, *around[:1]]
            if item[0] <= now_ns:
                break
        return around
