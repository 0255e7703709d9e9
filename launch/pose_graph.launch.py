"""Correct any odometry by our loops, and publish map -> odom. See docs/stacks/pose-graph.md."""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("pose_graph")
