"""The place_recognizer node."""

import logging
import time
from collections import deque
from datetime import datetime
from functools import partial
from importlib.util import find_spec
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.validate_topic_name import validate_topic_name

from displace_ros import msg
from displace_ros.errors import ParameterError
from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.host_keyframes import HostKeyframes
from displace_ros.inputs.pairing import WAIT_NS, Bundle, Pairer, Topic
from displace_ros.intake import Intake
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Purpose
from displace_ros.ros import convert
from displace_ros.ros.base import run, wall_clock
from displace_ros.ros.listener import Listener
from displace_ros.ros.localize_service import LocalizeService
from displace_ros.ros.reference_services import ReferenceServices
from displace_ros.ros.stage import StageNode

log = logging.getLogger("displace_ros")


class RecognizerNode(StageNode[RecognizerParams]):
    """Only the worker touches the recognizer."""

    def __init__(self) -> None:
        super().__init__("place_recognizer", RecognizerParams)
        self._recognizer = PlaceRecognizer(self.params)
        self._recognizer.describer.warm_up()
        self._intake = Intake(self._recognizer, datetime.now().isoformat(" ", "seconds"))
        self._pairer, self._last_picture_s = Pairer(), 0.0
        self._paths: deque[Any] = deque(maxlen=1)
        self._next_path_s = 0.0

        self._publisher = self.create_publisher(msg.LoopCandidates, "loop_candidates", self.params.queue_size)
        self.create_subscription(msg.Verdict, "verdicts", self._on_verdict, 100)
        self._listeners = [self._listen(topic) for topic in Topic]
        self._assembler = Assembler(self.params, self._listeners[0].topic)
        host = HostKeyframes(self._assembler)
        self._listeners.append(
            Listener(self, "keyframes", ["displace_ros/msg/Keyframe"], lambda message: self._queue(host.frame(message)))
        )
        if find_spec("tf2_msgs"):  # The PyPI wheels have none.
            from tf2_msgs.msg import TFMessage

            self.create_subscription(
                TFMessage,
                "/tf_static",
                self._assembler.static.add,
                QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
            )
        self._service = LocalizeService(self, self._recognizer, self._assembler, self._publisher)
        ReferenceServices(self, self._recognizer, self._assembler)
        self.create_timer(0.5, self._tidy, clock=wall_clock())
        log.info(
            "ready in %s mode, with %d references; listening on %s",
            self.params.mode,
            len(self._recognizer.map.catalogue.rows),
            self._listeners[0].topic,
        )

    def _listen(self, topic: Topic) -> Listener:
        name = getattr(self.params, f"{topic.value}_topic") or topic.value
        try:
            validate_topic_name(name)
        except InvalidTopicNameException as error:
            raise ParameterError(f"{topic.value}_topic cannot be {name!r}: it is not a topic name") from error
        return Listener(self, name, topic.types, partial(self._on_message, topic), 200 if topic is Topic.ODOM else 30)

    def _on_message(self, topic: Topic, message: Any) -> None:
        if topic is Topic.IMAGE:
            self._last_picture_s = time.monotonic()
        if topic is Topic.PATH:
            self._paths.append(message)
        else:
            self._queue_all(self._pairer.push(topic, message))

    def _tidy(self) -> None:
        for listener in self._listeners:
            listener.adapt()
        if time.monotonic() - self._last_picture_s > WAIT_NS / 1e9:
            self._queue_all(self._pairer.flush())
        self._service.expire()
        self._follow_latest_path()

    def _queue_all(self, bundles: list[Bundle]) -> None:
        for bundle in bundles:
            self._queue(self._assembler.frame(bundle))

    def _queue(self, frame: Frame) -> None:
        self.worker.offer(partial(self._recognize, frame))

    def _recognize(self, frame: Frame) -> None:
        self._recognizer.params = self.params
        if found := self._intake.offer(frame):
            self._publisher.publish(convert.candidates_message(found))

    def _follow_latest_path(self) -> None:
        """A long path takes time to apply, so only the latest is, in at most a tenth of the worker's time."""
        if self._paths and time.monotonic() > self._next_path_s:
            self._next_path_s = float("inf")
            self.worker.insist(partial(self._follow, self._paths.pop()))

    def _follow(self, path: Any) -> None:
        start_s = time.monotonic()
        self._recognizer.follow(self._assembler.camera_path(path))
        self._next_path_s = start_s + 10 * (time.monotonic() - start_s)

    def _on_verdict(self, verdict: msg.Verdict) -> None:
        if verdict.purpose == Purpose.ONE_PICTURE.value:
            self._service.answer(verdict)
        else:
            loop = convert.loop_from(verdict.loop[0]) if verdict.loop else None
            self.worker.insist(partial(self._recognizer.feed_back, verdict.query.number, loop))

    def finish(self) -> None:
        try:
            super().finish()
            if self._paths:
                self._follow(self._paths.pop())
        finally:
            self._recognizer.close()
        counts = self._recognizer.counts
        log.info(
            "%d frames, %d keyframes, %d dropped, %d undecodable, %d late verdicts",
            counts["frames"], counts["keyframes"], self.worker.dropped.total(),
            counts["undecodable"], counts["late_verdicts"],
        )  # fmt: skip


def main() -> None:
    run(RecognizerNode)


if __name__ == "__main__":
    main()
