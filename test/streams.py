"""A robot's messages, fed to the inputs with no node."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from displace_ros.evaluation.scene import FORWARD_T_OPTICAL
from displace_ros.geometry import rigid
from displace_ros.inputs.feed import Feed
from displace_ros.inputs.pairing import Topic
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams
from support import header, image, make, tf_static

MS = 10**6
DOT = np.zeros((2, 2), np.uint8)


def pose(x, yaw=0.0):
    return rigid(Rotation.from_euler("z", yaw).as_matrix(), [x, 0, 0])


MOUNT = pose(0.2, 0.4) @ FORWARD_T_OPTICAL


def tf(parent, child, parent_T_child, ms):
    (link,) = tf_static(parent, child, parent_T_child).transforms
    return make("tf2_msgs/TFMessage", [replace(link, header=header(ms * MS, parent))])


def link(parent, child, pose_at, stamps=range(900, 2200, 20), late_ms=0):
    return [(ms + late_ms, "tf", tf(parent, child, pose_at(ms), ms)) for ms in stamps]


def driven(ms):
    return pose(ms / 1000, 0.3)


def frames(arrivals, stamps=range(1010, 2000, 100), camera="camera", source="", **params):
    """Feed pictures of these stamps, and (arrival in ms, topic, message), in the order of their arrival."""
    transforms, found = Transforms(), []
    feed = Feed(RecognizerParams(**params), "image", transforms, source)
    pictures = [(ms, Topic.IMAGE, image(DOT, "mono8", ms * MS, camera)) for ms in stamps]
    for _, topic, message in sorted([*arrivals, *pictures], key=lambda one: one[0]):
        if isinstance(topic, Topic):
            found += feed.push(topic, message)
        else:
            transforms.add(message, topic == "static")
            found += feed.poll()
    return found + feed.flush()


MOUNTED = [(0, "static", tf_static("base_link", "camera", MOUNT))]
