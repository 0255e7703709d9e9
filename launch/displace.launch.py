"""Start both nodes: ros2 launch displace_ros displace.launch.py image_topic:=/camera/image_raw"""

from launch import LaunchDescription

from displace_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe()
