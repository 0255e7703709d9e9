"""Tell slam_toolbox, in its localization mode, where the robot is. See docs/stacks/slam-toolbox.md."""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("initial_pose_bridge", mode="localization")
