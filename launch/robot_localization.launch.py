"""Publish poses for robot_localization to fuse. See docs/stacks/robot-localization.md."""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(mode="localization")
