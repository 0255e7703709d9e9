"""Subscriptions that adapt to their publishers, and that can be read in batches."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node, SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

log = logging.getLogger(__name__)


class Gate(ReentrantCallbackGroup):
    """While it is shut, the executor ignores its subscriptions, and their messages wait in the middleware.

    Waking rclpy's executor costs several times as much as reading a small message, and /tf has hundreds a second.
    """

    def __init__(self, is_open: Callable[[], bool] = lambda: False) -> None:
        super().__init__()
        self._is_open = is_open

    def can_execute(self, _: object) -> bool:
        return self._is_open()


class Listener:
    """Takes whichever of `types` is published, on the topic or else on its /compressed.

    It is reliable unless a publisher is not: a best-effort reader loses large pictures, and a reliable one
    hears nothing from a best-effort publisher.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[str],
        callback: Callable[[Any], None],
        depth: int = 30,
        gate: Gate | None = None,
    ) -> None:
        self._node, self.types, self._callback, self._depth, self._gate = node, types, callback, depth, gate
        self.topic: str = node.resolve_topic_name(topic)
        self.published = False
        self.heard_s: float | None = None
        """When the last message was read, on the monotonic clock."""
        self._current: tuple[str, str, bool, bool] | None = None
        self._subscription: Any = None
        self._wrong_type = None
        self.adapt()
        if not self._subscription:
            self._subscribe(self.topic, types[-1] if "/compressed" in self.topic else types[0], True, False)

    def take(self, limit: int | None = None) -> list[Any]:
        """Return the messages that wait, the oldest first."""
        with self._subscription.handle:
            take = partial(self._subscription.handle.take_message, self._subscription.msg_type, False)
            return [message for message, _ in islice(iter(take, None), limit or self._depth)]

    def read(self, limit: int | None = None) -> None:
        """Hand them to the callback."""
        for message in self.take(limit):
            self._on_message(message)

    def adapt(self) -> None:
        """Call every now and then."""
        suffixes = (
            ("", "/compressedDepth" if "depth" in self.topic else "/compressed") if len(self.types) > 1 else ("",)
        )
        self.published = False
        for topic in (self.topic + suffix for suffix in suffixes):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                self.published, kind = True, publishers[0].topic_type
                if kind in self.types:
                    offers = [one.qos_profile for one in publishers]
                    reliable = all(qos.reliability != ReliabilityPolicy.BEST_EFFORT for qos in offers)
                    kept = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
                    # Some drivers send their calibration only once. An old message of another kind is of no use.
                    self._subscribe(topic, kind, reliable, reliable and kept and kind.endswith("/CameraInfo"))
                elif kind != self._wrong_type:
                    self._wrong_type = kind
                    log.warning("%s carries %s, not %s", topic, kind, " or ".join(self.types))
                return

    def _on_message(self, message: Any) -> None:
        self.heard_s = time.monotonic()
        self._callback(message)

    def _subscribe(self, topic: str, kind: str, reliable: bool, latched: bool) -> None:
        if self._current == (topic, kind, reliable, latched):
            return
        if self._subscription:
            self.read()
            self._node.destroy_subscription(self._subscription)
        self._current = topic, kind, reliable, latched
        package, _, name = kind.rpartition("/")
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription = self._node.create_subscription(
            getattr(import_module(package.replace("/", ".")), name),
            topic,
            self._on_message,
            qos,
            callback_group=self._gate,
            # rclpy would warn of a mismatch that `adapt` is about to mend.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )
