"""Close loops for a running OpenVINS. See docs/stacks/openvins.md."""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(
        "openvins_bridge",
        "pose_graph",
        image_topic="/cam0/image_raw",
        pictures="raw",
        camera_info_topic="openvins/camera_info",
        odom_topic="openvins/odom",
        landmarks_topic="openvins/landmarks",
    )
