"""The nodes. No other package imports rclpy."""

from displace_ros.cpu import use_one_thread

use_one_thread()
