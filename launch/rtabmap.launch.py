"""Give our loops to a running RTAB-Map. See docs/stacks/rtabmap.md."""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("rtabmap_bridge")
