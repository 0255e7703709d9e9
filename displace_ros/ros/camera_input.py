"""One camera's subscriptions."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.validate_topic_name import validate_topic_name

from displace_ros.errors import ParameterError
from displace_ros.inputs.feed import Feed
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.host_keyframes import HostKeyframes
from displace_ros.inputs.pairing import WAIT_NS, Topic
from displace_ros.params import RecognizerParams
from displace_ros.ros.diagnostics import Latency, Status, Tally
from displace_ros.ros.listener import Gate, Listener
from displace_ros.ros.silence import explain_silence, likely_topics
from displace_ros.ros.stage import SILENT_S, StageNode
from displace_ros.ros.tf_input import TfInput


class CameraInput:
    """The executor wakes for its pictures. Their companions are read then, and as they come only while one waits."""

    def __init__(
        self,
        node: StageNode[RecognizerParams],
        namespace: str,
        tf: TfInput,
        on_frame: Callable[["CameraInput", Frame], None],
    ) -> None:
        self._node, self._namespace, self._tf, self._on_frame = node, namespace, tf, partial(on_frame, self)
        self.source = namespace.strip("/")
        self.tally, self.latency = Tally(), Latency()
        self._pictures = Listener(node, self.topic_name(Topic.IMAGE), Topic.IMAGE.types, self._on_picture)
        self.image_topic = self._pictures.topic
        self.feed = Feed(node.params, self.image_topic, tf.transforms_of(namespace), self.source)
        gate = Gate(lambda: self.feed.waiting)
        self._companions = {
            topic: Listener(
                node,
                self.topic_name(topic),
                topic.types,
                partial(self._push, topic),
                200 if topic is Topic.ODOM else 30,
                gate,
            )
            for topic in Topic
            if topic not in (Topic.IMAGE, Topic.PATH)
        }
        self._host = HostKeyframes(self.feed.assembler)
        self._keyframes = Listener(
            node, self._inside("keyframes"), ["displace_ros/msg/Keyframe"], self._on_keyframe, 100
        )

    def topic_name(self, topic: Topic) -> str:
        name = self._setting(topic) or topic.value
        try:
            validate_topic_name(name)
        except InvalidTopicNameException as error:
            raise ParameterError(f"{topic.value}_topic cannot be {name!r}: it is not a topic name") from error
        return self._inside(name)

    @property
    def active(self) -> bool:
        return min(_quiet_s(self._pictures), _quiet_s(self._keyframes)) < SILENT_S

    def tick(self) -> None:
        for listener in (self._pictures, self._keyframes, *self._companions.values()):
            listener.adapt()
        for listener in self._companions.values():
            listener.read(None if self.active else 1)  # A sample is enough to notice that odometry was reset.
        if _quiet_s(self._pictures) > WAIT_NS / 1e9:
            self.flush()

    def poll(self) -> None:
        self._deliver(self.feed.poll())

    def flush(self) -> None:
        self._deliver(self.feed.flush())

    def status(self) -> Status:
        rates, total = self.tally.rates_hz(), self.tally.total
        values = {f"{event} (Hz)": rates.get(event, 0.0) for event in ("pictures", "keyframes", "dropped")}
        values |= {event: total[event] for event in ("pictures", "keyframes", "dropped")}
        problems = self._silences() if self._node.settled else []
        if rates.get("dropped"):
            problems.append(f"pictures on {self.image_topic} arrive faster than they are handled; some are dropped")
        summary = "receiving" if self.active else "waiting"
        return Status(summary, values | self.latency.values(), problems, self.source or "camera")

    def _silences(self) -> list[str]:
        if self._keyframes.heard_s is not None:  # A host sends none while its robot stands.
            return []
        found = []
        for topic, listener in self._companions.items() if self.active else [(Topic.IMAGE, self._pictures)]:
            # A calibration may be sent only once. It is worth a word even if nobody asked for it.
            if _quiet_s(listener) < SILENT_S or (listener.heard_s and topic.value.endswith("camera_info")):
                continue
            expected = topic is Topic.IMAGE or self._setting(topic) or listener.heard_s
            likely = likely_topics(self._node, listener) if expected or topic is Topic.CAMERA_INFO else []
            if expected or likely:
                found.append(explain_silence(listener, f"{topic.value}_topic", likely))
        return found

    def _setting(self, topic: Topic) -> str:
        return str(getattr(self._node.params, f"{topic.value}_topic"))

    def _inside(self, name: str) -> str:
        return f"{self._namespace}/{name}" if self._namespace and name[0] not in "/~" else name

    def _on_picture(self, message: Any) -> None:
        pictures = [message, *self._pictures.take()]  # Or on a busy computer the companions would run ahead.
        self.tally.total["pictures"] += len(pictures)
        self._tf.read()
        for listener in self._companions.values():
            listener.read()
        for picture in pictures:
            self._push(Topic.IMAGE, picture)

    def _on_keyframe(self, message: Any) -> None:
        self.tally.total["pictures"] += 1
        self._tf.read()
        self._on_frame(self._host.frame(message))

    def _push(self, topic: Topic, message: Any) -> None:
        self._deliver(self.feed.push(topic, message))

    def _deliver(self, frames: list[Frame]) -> None:
        for frame in frames:
            self._on_frame(frame)


def _quiet_s(listener: Listener) -> float:
    return float("inf") if listener.heard_s is None else time.monotonic() - listener.heard_s
