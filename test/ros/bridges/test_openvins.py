"""The bridge and both stages in their own processes, against a stand-in with OpenVINS's topics."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from geometry_msgs.msg import Point32
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, ChannelFloat32, Image, PointCloud, PointCloud2

from displace_ros import msg
from displace_ros.geometry import inverse, transform
from displace_ros.inputs.messages import decode_points, decode_pose
from displace_ros.ros import convert
from displace_ros.ros.rig import Rig
from node_support import AGAIN
from route_support import ELSEWHERE, MOUNTING
from support import error, lap

PRESETS = {f"{topic}_topic": f"openvins/{topic}" for topic in ("camera_info", "odom", "landmarks")}


def publish_as_openvins(rig, keyframe, shrink=1):
    """In its order, and with its empty fields. `shrink` is 2 with `downsample_cameras`."""
    global_T_camera, full = ELSEWHERE @ keyframe.odom_T_camera, keyframe.camera
    camera = full.resized(full.width // shrink, full.height // shrink)
    header = partial(convert.header, keyframe.stamp_ns + 120)  # Its stamps have been through a double.
    for topic, frame, a_T_b in (
        ("pose", "global", global_T_camera @ inverse(MOUNTING)),
        ("extrinsic", "imu", MOUNTING),
    ):
        odometry = Odometry(header=header(frame))
        odometry.pose.pose = convert.pose_message(a_T_b)
        rig.publish(f"vins/loop_{topic}", odometry)
    info = CameraInfo(header=header("cam0"), distortion_model="plumb_bob", d=[0.0] * 4, k=camera.matrix.ravel())
    rig.publish("vins/loop_intrinsics", info)

    pixels = np.random.default_rng(0).integers([5, 5], [full.width - 5, full.height - 5], (300, 2))
    depths = keyframe.depth_m[pixels[:, 1], pixels[:, 0]]
    pixels, depths = pixels[depths > 0], depths[depths > 0]
    points = transform(global_T_camera, full.rays(pixels) * depths[:, None])
    unseen = transform(global_T_camera, np.array([[0, 0, 0.5]]))
    cloud = PointCloud(header=header("global"))
    for id_, ((x, y, z), (u, v)) in enumerate(zip([*points, *unseen], [*pixels / shrink, (0, 0)], strict=True)):
        cloud.points.append(Point32(x=float(x), y=float(y), z=float(z)))
        cloud.channels.append(ChannelFloat32(values=[0.0, 0.0, float(u), float(v), float(id_)]))
    rig.publish("vins/loop_feats", cloud)
    return points


@pytest.mark.parametrize("shrink", [1, 2])
def test_openvins_gives_metric_loops_between_keyframes_of_our_choice(shrink):
    with Rig.empty() as rig:
        rig.start("bridge", {"openvins_namespace": "vins"}, "bridges.openvins")
        rig.start_stages(PRESETS | {"pictures": "raw", "min_loop_gap": 2, "odometry_drift": 1})
        clouds, odometry = rig.listen("openvins/landmarks", PointCloud2), rig.listen("openvins/odom", Odometry)
        if shrink > 1:
            rig.publish("vins/loop_depth", Image(width=160, height=120, encoding="16UC1"))
        rig.wait(lambda: publish_as_openvins(rig, lap()[0], shrink) is rig.idle(0.2) or odometry, "odometry")
        keyframes = [*lap()[:14], *AGAIN[:6]]
        for keyframe in keyframes:
            clouds.clear()
            points = publish_as_openvins(rig, keyframe, shrink)
            rig.wait(lambda: clouds and len(decode_points(clouds[-1])) == len(points), "landmarks")  # noqa: B023
            picture = convert.image_message(keyframe.image, convert.header(keyframe.stamp_ns, "driver_frame"))
            answer = rig.answer(partial(rig.publish, "image", picture))
            assert error(decode_pose(answer.odom_t_camera[0]), ELSEWHERE @ keyframe.odom_T_camera) < (1e-3, 0.01)
            assert answer.odom_frame == "global"
            parked = replace(keyframe, stamp_ns=keyframe.stamp_ns + 5 * 10**8)
            publish_as_openvins(rig, parked, shrink)
            rig.publish("image", convert.image_message(parked.image, convert.header(parked.stamp_ns, "driver_frame")))
    assert len(rig.heard["verdicts"]) == len(keyframes)
    by_stamp = {one.stamp_ns // 10**9: one.odom_T_camera for one in keyframes}
    loops = [loop for loop in rig.heard["loop_closures"] if loop.pose_kind == msg.LoopClosure.POSE_METRIC]
    assert len(loops) >= 3
    for loop in loops:
        truth = inverse(by_stamp[loop.match.header.stamp.sec]) @ by_stamp[loop.query.header.stamp.sec]
        assert error(decode_pose(loop.match_t_query.pose), truth) < (0.05, 1)
