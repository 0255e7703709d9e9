"""The subscriptions to TF."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from displace_ros.inputs.transforms import Transforms
from displace_ros.ros.listener import Gate, Listener

_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class TfInput:
    """Everyone hears /tf. A robot also hears the `tf` in its own namespace, whose frame names others may use too."""

    def __init__(self, node: Node, namespaces: Iterable[str], gate: Gate, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._robots = {robot: Transforms() for robot in ("", *map(_robot, namespaces))}
        self._listeners: list[Listener] = []
        if find_spec("tf2_msgs"):  # The PyPI wheels have none.
            from tf2_msgs.msg import TFMessage

            for robot, own in self._robots.items():
                add = partial(self._add, [own] if robot else list(self._robots.values()))
                node.create_subscription(TFMessage, f"{robot}/tf_static", partial(add, True), _LATCHED)
                self._listeners.append(
                    Listener(node, f"{robot}/tf", ["tf2_msgs/msg/TFMessage"], partial(add, False), 200, gate)
                )

    def transforms_of(self, namespace: str) -> Transforms:
        return self._robots[_robot(namespace)]

    def read(self, limit: int | None = None) -> None:
        for listener in self._listeners:
            listener.read(limit)

    def adapt(self) -> None:
        for listener in self._listeners:
            listener.adapt()

    def _add(self, buffers: list[Transforms], static: bool, message: Any) -> None:
        for buffer in buffers:
            buffer.add(message, static)
        self._on_change()


def _robot(namespace: str) -> str:
    """The first part of a camera's namespace."""
    return "/".join(namespace.split("/")[: 2 if namespace.startswith("/") else 1])
