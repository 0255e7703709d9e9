"""Work whose cost grows with the map, and of which only the latest matters. It must not hold up keyframes."""

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from displace_ros.errors import InputError
from displace_ros.ros.listener import Gate, Listener
from displace_ros.ros.stage import StageNode
from displace_ros.ros.worker import Job, Worker

log = logging.getLogger(__name__)
SHARE = 0.1
"""Of the worker's time, for each chore."""


class Chore:
    """A job that is `due` again only after a rest, which grows with the time that it took."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._next_s = worker, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() > self._next_s

    def start(self, job: Job) -> None:
        def timed() -> None:
            start_s = time.monotonic()
            job()
            self._next_s = start_s + (time.monotonic() - start_s) / SHARE

        self._next_s = math.inf
        self._worker.insist(timed)


class Latest(Chore):
    """Applies a topic's latest message on the worker. The ones before it are not even decoded."""

    def __init__(self, node: StageNode[Any], topic: str, kind: str, apply: Callable[[Any], None]) -> None:
        super().__init__(node.worker)
        self._apply = apply
        self.listener = Listener(node, topic, [kind], lambda one: self.start(partial(self._take, one)), 1, Gate())

    def tick(self) -> None:
        self.listener.adapt()
        if self.due:
            self.listener.read()

    def _take(self, message: Any) -> None:
        try:
            self._apply(message)
        except InputError as error:
            log.warning("ignoring a message on %s: %s", self.listener.topic, error)


class OnDemand(Chore):
    """Publishes what `make` returns, if anything, but calls it only while someone subscribes."""

    def __init__(self, node: Node, topic: str, kind: Any, make: Callable[[], Any]) -> None:
        """The node must have a `worker`."""
        super().__init__(node.worker)
        self.outdated = True
        self._make, self._publisher, self._subscribers = make, node.create_publisher(kind, topic, 1), 0

    def tick(self) -> None:
        before, self._subscribers = self._subscribers, self._publisher.get_subscription_count()
        if self._subscribers > before:
            self.outdated = True
        if self._subscribers and self.outdated and self.due:
            self.start(self._publish)

    def _publish(self) -> None:
        self.outdated = False
        if (message := self._make()) is not None:
            self._publisher.publish(message)
