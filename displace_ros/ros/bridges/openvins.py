"""The openvins_bridge node: OpenVINS's loop topics become the recognizer's odometry, CameraInfo and landmarks."""

import logging
from array import array
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image, PointCloud, PointCloud2, PointField

from displace_ros.inputs.messages import decode_pose
from displace_ros.inputs.pairing import Bundle
from displace_ros.param_files import ALL_FIELDS
from displace_ros.ros import convert
from displace_ros.ros.base import BaseNode, run
from displace_ros.stack_params import OpenVinsParams

log = logging.getLogger("displace_ros")
_XYZ = [PointField(name=name, offset=4 * at, datatype=PointField.FLOAT32, count=1) for at, name in enumerate("xyz")]


class OpenVinsBridge(BaseNode[OpenVinsParams]):
    def __init__(self) -> None:
        super().__init__("openvins_bridge", OpenVinsParams, ALL_FIELDS)
        self._imu_T_camera: np.ndarray | None = None
        self._size = 0, 0
        self._odometry = self.create_publisher(Odometry, "openvins/odom", 30)
        self._camera = self.create_publisher(CameraInfo, "openvins/camera_info", 30)
        self._landmarks = self.create_publisher(PointCloud2, "openvins/landmarks", 30)
        self._listen(Odometry, "loop_extrinsic", self._on_extrinsic)
        self._listen(Odometry, "loop_pose", self._on_pose)
        self._listen(CameraInfo, "loop_intrinsics", self._on_intrinsics)
        self._listen(PointCloud, "loop_feats", self._on_features)
        self._depth = self._listen(Image, "loop_depth", self._on_depth)
        log.info("ready; listening in %s", self.params.openvins_namespace)

    def _listen(self, kind: Any, topic: str, callback: Any) -> Any:
        return self.create_subscription(kind, f"{self.params.openvins_namespace.rstrip('/')}/{topic}", callback, 30)

    def _on_extrinsic(self, message: Odometry) -> None:
        self._imu_T_camera = decode_pose(message.pose.pose)

    def _on_pose(self, message: Odometry) -> None:
        global_T_imu = decode_pose(message.pose.pose)
        if global_T_imu is not None and self._imu_T_camera is not None:
            # OpenVINS does not know what the driver calls the camera's frame.
            odometry = Odometry(header=message.header, child_frame_id=Bundle.CAMERA)
            odometry.pose.pose = convert.pose_message(global_T_imu @ self._imu_T_camera)
            self._odometry.publish(odometry)

    def _on_depth(self, message: Image) -> None:
        """Only this tells the size that the intrinsics are for, which `downsample_cameras` halves."""
        self._size = message.width, message.height
        self.destroy_subscription(self._depth)  # OpenVINS draws it only for a subscriber.

    def _on_intrinsics(self, message: CameraInfo) -> None:
        message.width, message.height = self._size
        self._camera.publish(message)

    def _on_features(self, message: PointCloud) -> None:
        """Each point has a channel of its own. Its third and fourth values are the pixel, or 0 if cam0 misses it."""
        seen = [at for at, one in zip(message.points, message.channels, strict=False) if any(one.values[2:4])]
        cloud = PointCloud2(header=message.header, height=1, width=len(seen), fields=_XYZ, point_step=12)
        cloud.data = array("B", np.array([[at.x, at.y, at.z] for at in seen], "<f4").tobytes())
        cloud.row_step = len(cloud.data)
        self._landmarks.publish(cloud)


def main() -> None:
    run(OpenVinsBridge)
