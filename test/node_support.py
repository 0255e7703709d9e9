"""Messages and questions that the tests of the nodes share."""

from array import array

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Transform, TransformStamped, Vector3
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage
from std_srvs.srv import Trigger

import stack_messages
from displace_ros import msg
from displace_ros.evaluation.scene import DUSK, FORWARD_T_OPTICAL
from displace_ros.geometry import distance_m, inverse, rigid
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.ros import convert
from support import error, lap

stack_messages.provide("tf2_msgs")

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
AGAIN = lap(1.0, 0.3, DUSK, 44)
BASE_T_CAMERA = rigid(cv2.Rodrigues(np.array([0, 0.2, 0.1]))[0], [0.3, -0.1, 1.3]) @ FORWARD_T_OPTICAL


def set_parameter(rig, node, name, value):
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    return rig.call(SetParameters, f"{node}/set_parameters", request).results[0]


def jpeg(keyframe):
    message = CompressedImage(header=convert.header(keyframe.stamp_ns, "camera"), format="jpeg")
    message.data = array("B", cv2.imencode(".jpg", keyframe.image)[1].tobytes())
    return message


def host_keyframe(keyframe, id_, source=""):
    header = convert.header(keyframe.stamp_ns, "cam0")
    return msg.Keyframe(
        header=header,
        id=id_,
        source=source,
        image=convert.image_message(keyframe.image, header),
        depth=convert.image_message(keyframe.depth_m, header),
        camera_info=convert.camera_message(keyframe.camera, header),
        odom_t_camera=[convert.pose_message(keyframe.odom_T_camera)],
    )


def tf_message(parent, child, parent_T_child, stamp_ns=0):
    from tf2_msgs.msg import TFMessage

    pose = convert.pose_message(parent_T_child)
    shift = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
    link = Transform(translation=shift, rotation=pose.orientation)
    header = convert.header(stamp_ns, parent)
    return TFMessage(transforms=[TransformStamped(header=header, child_frame_id=child, transform=link)])


def metric_loops(loops, truth):
    """Fails on a false loop or a wrong pose. `truth` holds the cameras' poses by source and stamp."""
    metric = []
    for loop in loops:
        query, match = (truth[end.source, stamp_ns(end)] for end in (loop.query, loop.match))
        match_T_query = inverse(match) @ query
        assert distance_m(match_T_query) < 7 and match_T_query[2, 2] > 0.3, "a false loop"
        if loop.pose_kind == msg.LoopClosure.POSE_METRIC:
            assert error(decode_pose(loop.match_t_query.pose), match_T_query) < (0.2, 2)
            metric.append(loop)
    return metric


def trigger(rig, service):
    assert rig.call(Trigger, service, Trigger.Request()).success


def status(rig, name, holds=lambda _: True):
    """Wait for a new diagnostic status that satisfies `holds`, and return its values, level and message."""
    if "diagnostics" not in rig.heard:
        rig.listen("diagnostics", DiagnosticArray)
    rig.idle(0.1)
    rig.heard["diagnostics"].clear()

    def found():
        for one in (one for all_ in rig.heard["diagnostics"] for one in all_.status if one.name.endswith(name)):
            values = {pair.key: pair.value for pair in one.values} | {"level": one.level, "message": one.message}
            if holds(values):
                return values
        return None

    rig.wait(found, f"a status of {name}")
    return found()
