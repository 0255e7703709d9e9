"""TF, other messages that may not be installed, and warnings that would repeat."""

import logging
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from geometry_msgs.msg import Transform, Vector3
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from displace_ros.errors import DisplaceError
from displace_ros.ros.convert import pose_message


def require(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise DisplaceError(f"this node needs the ROS package {package}; install it, and source ROS 2") from error


def subscribe_to_tf(node: Node, take: Callable[[Any, bool], None]) -> None:
    """`take` gets each message, and whether it is static."""
    kind = require("tf2_msgs.msg").TFMessage
    moving = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
    static = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(kind, "/tf", lambda message: take(message, False), moving)
    node.create_subscription(kind, "/tf_static", lambda message: take(message, True), static)


def transform_message(a_T_b: np.ndarray) -> Transform:
    pose = pose_message(a_T_b)
    at = pose.position
    return Transform(translation=Vector3(x=at.x, y=at.y, z=at.z), rotation=pose.orientation)


@cache
def warn_once(text: str) -> None:
    logging.getLogger("displace_ros").warning("%s", text)
