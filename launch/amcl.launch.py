"""Tell a running AMCL where the robot is. See docs/stacks/amcl.md."""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("initial_pose_bridge", mode="localization")
