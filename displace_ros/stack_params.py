"""The parameters of the pose graph and of the bridges to other stacks."""

from pydantic import Field, field_validator

from displace_ros.params import ParamModel

_ROS_NAME = r"^(/?[A-Za-z_]\w*)(/[A-Za-z_]\w*)*$"


class OdometryNoise(ParamModel):
    odometry_sigma_m: float = Field(
        default=0.02, description="Odometry's position error after one metre; it grows with the root", ge=0.0001, le=10
    )
    odometry_sigma_deg: float = Field(default=0.3, description="Its heading error, likewise", ge=0.001, le=90)


class PoseGraphParams(OdometryNoise):
    """Of `pose_graph`."""

    map_file: str = Field(default="", description="The recognizer's map, whose earlier sessions are taken in")
    map_frame: str = Field(
        default="map", description="The frame_id of the corrected path, and the odometry's parent in TF"
    )
    publish_tf: bool = Field(default=True, description="Whether to publish map -> odom")


class _OnRobot(ParamModel):
    base_frame: str = Field(default="base_link", description="The robot's frame, as the other stack has it")
    odom_frame: str = Field(default="odom", description="The odometry's frame; TF must lead from it to the robot's")

    @field_validator("base_frame", "odom_frame")
    @classmethod
    def _as_tf_names_it(cls, frame: str) -> str:
        return frame.lstrip("/")


class RtabmapParams(_OnRobot, OdometryNoise):
    """Of `rtabmap_bridge`."""

    rtabmap_node: str = Field(
        default="/rtabmap/rtabmap", description="RTAB-Map's node, with its namespace", pattern=_ROS_NAME
    )
    max_node_gap_s: float = Field(
        default=2.0, description="The most time between a keyframe and the node that stands in for it", ge=0, le=60
    )


class InitialPoseParams(_OnRobot):
    """Of `initial_pose_bridge`."""

    at_startup: bool = Field(default=True, description="Whether to send a pose at start-up, or only on request")
    attempts: int = Field(default=3, description="How often a pose is sent before giving up", ge=1, le=100)
    retry_period_s: float = Field(
        default=3.0, description="The time that the localizer gets to take one", ge=0.1, le=600
    )


class OpenVinsParams(ParamModel):
    """Of `openvins_bridge`."""

    openvins_namespace: str = Field(
        default="/ov_msckf", description="The namespace of OpenVINS's topics", pattern=f"^/?$|{_ROS_NAME}"
    )


STACK_NODES: dict[str, type[ParamModel]] = {
    "pose_graph": PoseGraphParams,
    "rtabmap_bridge": RtabmapParams,
    "initial_pose_bridge": InitialPoseParams,
    "openvins_bridge": OpenVinsParams,
}
