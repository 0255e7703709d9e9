"""A subscription that adapts to its publishers."""

import logging
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

log = logging.getLogger(__name__)


class Listener:
    """Takes whichever of `types` is published, on the topic or else on its /compressed.

    It is reliable unless a publisher is not: a best-effort reader loses large pictures, and a reliable one
    hears nothing from a best-effort publisher.
    """

    def __init__(
        self, node: Node, topic: str, types: Sequence[str], callback: Callable[[Any], None], depth: int = 30
    ) -> None:
        self._node, self._types, self._callback, self._depth = node, types, callback, depth
        self.topic: str = node.resolve_topic_name(topic)
        self._current: tuple[str, str, bool] | None = None
        self._subscription = self._wrong_type = None
        self._subscribe(self.topic, types[-1] if "/compressed" in self.topic else types[0], True)

    def adapt(self) -> None:
        """Call every now and then."""
        suffixes = (
            ("", "/compressedDepth" if "depth" in self.topic else "/compressed") if len(self._types) > 1 else ("",)
        )
        for topic in (self.topic + suffix for suffix in suffixes):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                kind = publishers[0].topic_type
                if kind in self._types:
                    self._subscribe(
                        topic,
                        kind,
                        all(one.qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT for one in publishers),
                    )
                elif kind != self._wrong_type:
                    self._wrong_type = kind
                    log.warning("%s carries %s, not %s", topic, kind, " or ".join(self._types))
                return

    def _subscribe(self, topic: str, kind: str, reliable: bool) -> None:
        if self._current == (topic, kind, reliable):
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._current = topic, kind, reliable
        package, _, name = kind.rpartition("/")
        qos = QoSProfile(
            depth=self._depth, reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        )
        self._subscription = self._node.create_subscription(
            getattr(import_module(package.replace("/", ".")), name), topic, self._callback, qos
        )
