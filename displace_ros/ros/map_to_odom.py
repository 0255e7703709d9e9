"""Publish map -> odom, unless another node does. Importing this needs tf2_msgs."""

import logging
from collections import deque
from collections.abc import Callable, Mapping

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from displace_ros.inputs.messages import frame_of, stamp_ns
from displace_ros.ros import convert
from displace_ros.ros.base import wall_clock
from displace_ros.ros.bridges.shared import subscribe_to_tf, transform_message

log = logging.getLogger(__name__)
PERIOD_S = 0.05
AHEAD_NS = 500_000_000
"""TF does not extrapolate, so a correction is stamped this far ahead, as localizers do."""


class MapToOdom:
    """Two publishers of one link would make the robot jump between their answers, so this one gives way for good."""

    def __init__(self, node: Node, map_frame: str, map_T_odoms: Callable[[], Mapping[str, np.ndarray]]) -> None:
        self._clock, self._map_frame, self._map_T_odoms = node.get_clock(), map_frame.lstrip("/"), map_T_odoms
        self._own_stamps: deque[int] = deque(maxlen=1000)
        self._taken: set[str] = set()
        self._conceded = {"", self._map_frame}
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)
        subscribe_to_tf(node, self._on_tf)
        node.create_timer(PERIOD_S, self._publish, clock=wall_clock())

    def _on_tf(self, message: TFMessage, static: bool) -> None:
        for link in message.transforms:
            if frame_of(link) == self._map_frame and (static or stamp_ns(link) not in self._own_stamps):
                self._taken.add(link.child_frame_id.lstrip("/"))

    def _publish(self) -> None:
        map_T_odoms = self._map_T_odoms()
        for frame in (self._taken & map_T_odoms.keys()) - self._conceded:
            log.warning("another node publishes %s -> %s, so this one does not", self._map_frame, frame)
            self._conceded.add(frame)
        header = convert.header(self._clock.now().nanoseconds + AHEAD_NS, self._map_frame)
        links = [
            TransformStamped(header=header, child_frame_id=frame, transform=transform_message(map_T_odom))
            for frame, map_T_odom in map_T_odoms.items()
            if frame not in self._conceded
        ]
        if links:
            self._own_stamps.appendleft(stamp_ns(links[0]))
            self._publisher.publish(TFMessage(transforms=links))
